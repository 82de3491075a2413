"""How `--help` arranges the commands and their options: by job, the most used first."""

from typing import Any

from typer.core import TyperCommand, TyperGroup, TyperOption

COMMANDS = {
    "Start here": "train classify web check demo",
    "Label photos, and learn from the labels": "inbox review add rename labels additions",
    "Measure a model": "evaluate report compare",
    "Search and ship": "find prototypes embed export",
    "Manage runs and schedules": "runs promote prune serve run extract",
    "Research": "reproduce",
}
# An option that is not listed is the command's own, and comes first.
OPTIONS = {
    "Surveys": "boxes box_threshold inbox_boxes event events camtrap_dp deployments report sort link",
    "Reading DATA and sheets": "labels_from data_column group column missing encoding",
    "Models": "backbone vlm prompt quality encoder seed",
    "Hardware": "device precision workers scheduler",
    "Workspace and output": "workspace run as_json",
}


def _places(groups: dict[str, str]) -> dict[str, tuple[int, str]]:
    """Each name's place in the whole order, and its group."""
    pairs = ((name, group) for group, names in groups.items() for name in names.split())
    return {name: (place, group) for place, (name, group) in enumerate(pairs)}


def _arranged(parameters: list[Any]) -> list[Any]:
    places = _places(OPTIONS)
    for option in (each for each in parameters if isinstance(each, TyperOption)):
        option.rich_help_panel = places.get(option.name or "", (0, None))[1]
        if option.is_flag:
            option.metavar = ""  # Typer would show "<bool>", as if it took a value.
    return sorted(parameters, key=lambda each: places.get(each.name, (-1,))[0] if isinstance(each, TyperOption) else -1)


class Command(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        return _arranged(super().get_params(ctx))


class Commands(TyperGroup):
    def get_params(self, ctx: Any) -> list[Any]:
        return _arranged(super().get_params(ctx))

    def list_commands(self, ctx: Any) -> list[str]:
        places = _places(COMMANDS)
        for name, command in self.commands.items():
            command.rich_help_panel = places[name][1]  # type: ignore[attr-defined]
        return sorted(self.commands, key=places.__getitem__)

"""Which vision-language model serves a catalogue, if any."""

from features.backbones import Backbone, find_vlm
from features.errors import ZslError
from zsl.data.source import Source
from zsl.data.splits import is_published
from zsl.options import AUTO, AUTO_VLM, NO_VLM, ExtractOptions, VlmOptions
from zsl.registry import FAST, VLM
from zsl.storage.workspace import Workspace, with_absolute_paths


def chosen_vlm(source: Source | None, options: VlmOptions) -> tuple[str | None, str]:
    """The model's name or None, and why, if the options do not say. Nothing is downloaded or stored."""
    choice, workspace = _choice(options), Workspace(getattr(options, "workspace", None))
    if source is None and choice == NO_VLM and not _has_labelled_photos(workspace):
        if options.vlm:
            raise ZslError(
                "Without photos, classes are known through a vision-language model alone. Leave out `--vlm none`."
            )
        choice = AUTO
    if source and (source.texts or (source.features and VLM not in source.features.views)):
        if options.vlm and choice not in (AUTO, NO_VLM):
            lacks = "holds texts" if source.texts else f"has no column {VLM}"
            raise ZslError(f'{source.path} {lacks}, so "{choice}" has nothing to work on. Use `--vlm none`.')
        return None, "" if source.texts or choice == NO_VLM else f"Names are not used: the table has no column {VLM}."
    if choice == NO_VLM:
        return (
            None,
            ""
            if options.vlm
            else "Names are not used: this workspace's last --vlm was none. Give --vlm auto to use them.",
        )
    if choice != AUTO:
        return choice, "" if options.vlm else f'Names are read by "{choice}", this workspace\'s last --vlm.'
    if is_published(getattr(options, "split", None)):
        return (
            None,
            "Names are not used: this split's protocol gives attributes alone. Name a model with --vlm to use them.",
        )
    if source and source.photos and source.photos.is_relative_to(workspace.demo):
        return None, "Names are not used in the demo, which spares a large download."
    return AUTO_VLM, ""


def _has_labelled_photos(workspace: Workspace) -> bool:
    """Whether the published run has no DATA, and has learnt from photos that the log brought."""
    return bool((run := workspace.published()) and run.record.has_photos and not run.record.settings["data"])


def open_vlm(source: Source | None, options: ExtractOptions) -> tuple[Backbone | None, str]:
    """As `chosen_vlm`, but find the model, downloading it if need be, and keep the choice in the workspace."""
    name, why = chosen_vlm(source, options)
    try:
        vlm = find_vlm(name, options.quality == "best", options.precision == FAST) if name else None
    except ZslError as error:
        without = " To do without the classes' names, use `--vlm none`." if source and name == AUTO_VLM else ""
        raise type(error)(f"{error.args[0]}{without}") from error
    Workspace(options.workspace).keep_vlm_choice(_choice(with_absolute_paths(options)) if options.vlm else None)
    return vlm, why


def _choice(options: VlmOptions) -> str:
    if not options.vlm:
        return Workspace(options.workspace).vlm_choice() if isinstance(options, ExtractOptions) else AUTO
    return options.vlm.lower() if options.vlm.lower() in (AUTO, NO_VLM) else options.vlm

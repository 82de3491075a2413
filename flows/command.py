"""What all commands share: options from their declarations, `--json`, logs and errors."""

import inspect
import io
import json
import logging
import platform
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import redirect_stdout
from dataclasses import MISSING, Field
from typing import Annotated, Any

import typer

from flows.display import printable, program
from flows.help import Command, Commands
from flows.options import declared, parameter, set_signature
from zsl import Model, ZslError, __version__, load
from zsl.data.choices import Doubt
from zsl.options import Options, WorkspaceOptions

Result = dict[str, Any]
# A command that goes on after it has something to say yields its result instead of returning it.
Action = Callable[..., Result | Iterator[Result]]

app = typer.Typer(
    help="Recognise classes of which you have few photos, or none.",
    no_args_is_help=True,
    cls=Commands,
    pretty_exceptions_enable=False,
)


def _show_version(is_asked: bool) -> None:
    if is_asked:
        print(f"zsl {__version__}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Print the version.")] = False,
) -> None:
    pass


def command(
    *classes: type[Options], show: Callable[[Result], None], without: Iterable[str] = ()
) -> Callable[[Action], Action]:
    """Register a command. It gets its own parameters and the classes' options, and returns its JSON."""

    def register(action: Action) -> Action:
        def run(as_json: bool, **values: Any) -> None:
            _check_platform(action.__name__)
            with redirect_stdout(sys.stderr):  # Whatever a library prints must not spoil the JSON.
                outcome = action(**values)
            for result in [outcome] if isinstance(outcome, dict) else outcome:
                if as_json:
                    print(json.dumps(result), flush=True)
                else:
                    show(result)

        own = [
            each.replace(kind=each.KEYWORD_ONLY)
            for each in inspect.signature(action).parameters.values()
            if each.kind is not each.VAR_KEYWORD
        ]
        options = declared(*classes, WorkspaceOptions, without=[*without, *(each.name for each in own)])
        as_json = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]
        json_flag = inspect.Parameter("as_json", inspect.Parameter.KEYWORD_ONLY, default=False, annotation=as_json)
        set_signature(run, [*own, *map(_flag, options), json_flag])
        app.command(action.__name__, help=action.__doc__, cls=Command)(run)
        return action

    return register


def load_model(options: dict[str, Any]) -> Model:
    """Open the run that the options name, and take those two out of them."""
    return load(options.pop("workspace"), run=options.pop("run"))


def typed(context: typer.Context, options: dict[str, Any]) -> dict[str, Any]:
    """The options that stand on the command line, even at their default values."""
    sources = {name: context.get_parameter_source(name) for name in options}
    return {name: options[name] for name, source in sources.items() if source and source.name == "COMMANDLINE"}


def _check_platform(name: str) -> None:
    if platform.system() != "Windows":
        return
    remedy = "Install zsl inside WSL 2 (`wsl --install`), where it runs as on Linux."
    if name in ("demo", "run", "serve"):  # They stop their servers by POSIX process groups.
        raise ZslError(f"`zsl {name}` does not work on Windows. {remedy}")
    logging.getLogger("zsl").warning("zsl is not tested on Windows. %s", remedy)


def _flag(each: Field[Any]) -> inspect.Parameter:
    choices = each.metadata["choices"]
    text = each.metadata["help"] + (f" One of: {', '.join(choices)}." if choices else "")
    flag = f"--{each.name.replace('_', '-')}"
    kind = typer.Argument(help=text) if each.default is MISSING else typer.Option(flag, help=text)
    return parameter(each, Annotated[each.type, kind])


class _Printable(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return ("Warning: " if record.levelno > logging.INFO else "") + printable(record.getMessage())


def run_app() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for names that the terminal's encoding lacks
    handler = logging.StreamHandler()
    handler.setFormatter(_Printable())
    log = logging.getLogger("zsl")
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        app()
    except Doubt as doubt:
        sys.exit(f"Error: {printable(doubt.with_flags([program('zsl'), *sys.argv[1:]]))}")
    except ZslError as error:
        sys.exit(f"Error: {printable(error.with_flags())}")
    except OSError as error:
        problem = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        sys.exit(f"Error: {printable(problem)}. Check the path, its rights and the free space.")

"""Whether a pile is at hand, and whether the inbox is worth a training. Asking needs no torch."""

from features.errors import ZslError
from zsl.options import NO_PILE, Input, absolute
from zsl.storage.inbox import Predictions
from zsl.storage.workspace import Workspace

IN_MEMORY = "a table in memory"  # as `Options.settings` has it
GROWTH = 1.5
FEWEST_WORTH_TRAINING = 50


def check_pile(given: Input | None, workspace: Workspace) -> None:
    """Find a mistyped path before any long work. The published run keeps a sample of its own pile."""
    if isinstance(given, str) and given.lower() != NO_PILE and not absolute(given).exists():
        published = workspace.published()
        if not published or published.record.settings.get("unlabelled") not in (given, str(absolute(given))):
            raise missing_pile(given)


def missing_pile(path: str) -> ZslError:
    return ZslError(f'`--unlabelled`: {path} does not exist. Give a folder of photos, a feature table, or "none".')


def inbox_size(workspace: Workspace) -> int:
    """The photos that the last scan answered."""
    predictions = Predictions(workspace)
    return len(predictions.scored(state[0])) if (state := predictions.state()) else 0


def is_worth_training(workspace: Workspace) -> bool:
    """Whether the inbox has grown by half since the published run, or a later one that was held back, was made."""
    from zsl.data.splits import is_published

    if not (published := workspace.published()):
        return False
    settings = published.record.settings
    if settings.get("unlabelled") or is_published(settings["split"]):
        return False
    later = [run.record for run in workspace.readable_runs() if run.id >= published.id]
    n_before = max(record.unlabelled.get("n_found", 0) for record in [published.record, *later])
    return inbox_size(workspace) >= max(GROWTH * n_before, FEWEST_WORTH_TRAINING)

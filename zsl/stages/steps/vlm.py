"""Which vision-language model serves a catalogue, if any. No torch."""

import logging

from features.backbones import Backbone, find_vlm
from features.errors import ZslError
from zsl.data.readers.feature_table import column_names
from zsl.data.source import Source
from zsl.data.splits import is_published
from zsl.names import name_key
from zsl.options import AUTO, AUTO_VLM, NO_VLM, ExtractOptions, VlmOptions
from zsl.registry import FAST
from zsl.storage.workspace import Workspace, with_absolute_paths

log = logging.getLogger("zsl")

VLM_COLUMN = "vlm_embedding"


def has_vlm_column(source: Source) -> bool:
    return name_key(VLM_COLUMN) in column_names(source.path)


def chosen_vlm(source: Source, options: VlmOptions) -> str | None:
    """`AUTO`, a model's name, or None. Nothing is downloaded or stored."""
    choice = _choice(options)
    if choice == NO_VLM:
        return None
    if source.texts or (source.vectors and not has_vlm_column(source)):
        if choice != AUTO and options.vlm:
            lacks = "holds texts" if source.texts else f"has no column {VLM_COLUMN}"
            raise ZslError(f'{source.path} {lacks}, so "{choice}" has nothing to work on. Use `--vlm none`.')
        return None
    # The published splits' protocol gives attributes alone.
    if choice == AUTO and (getattr(options, "backbone", None) or is_published(getattr(options, "split", None))):
        return None
    return choice


def open_vlm(source: Source, options: ExtractOptions) -> Backbone | None:
    """Find the chosen model, downloading it if need be, and keep the choice in the workspace."""
    choice, vlm = chosen_vlm(source, options), None
    if choice:
        try:
            vlm = _find(choice, options)
        except ZslError as error:
            if choice != AUTO:
                raise
            log.warning("Going on without the classes' names and prose. %s", error.with_flags())
    elif options.vlm and _choice(options) == AUTO:
        log.info("--vlm auto means none with this DATA, --backbone or --split. To use names, give --vlm a model.")
    _keep_choice(options)
    return vlm


def vlm_for_sheet(options: ExtractOptions) -> Backbone:
    """For a run without photos, which cannot do without the model."""
    choice = _choice(options)
    if choice == NO_VLM and options.vlm:
        raise ZslError(
            "Without photos, classes are known through a vision-language model alone. Leave out `--vlm none`."
        )
    vlm = _find(AUTO if choice == NO_VLM else choice, options)
    _keep_choice(options)
    return vlm


def _find(choice: str, options: ExtractOptions) -> Backbone:
    return find_vlm(AUTO_VLM if choice == AUTO else choice, options.quality == "best", options.precision == FAST)


def _keep_choice(options: ExtractOptions) -> None:
    Workspace(options.workspace).keep_vlm_choice(_choice(with_absolute_paths(options)) if options.vlm else None)


def _choice(options: VlmOptions) -> str:
    if not options.vlm:
        return Workspace(options.workspace).vlm_choice() if isinstance(options, ExtractOptions) else AUTO
    return options.vlm.lower() if options.vlm.lower() in (AUTO, NO_VLM) else options.vlm

"""The option of `run` that publishes a first model early."""

from dataclasses import dataclass

from zsl.options import Options, option

PREVIEW_PHOTOS = 5  # per class


@dataclass(frozen=True, kw_only=True)
class PreviewOptions(Options):
    """While `preview` is set, extraction and training see only a few photos of each class."""

    preview: bool = option(
        False, f"Publish a first model from {PREVIEW_PHOTOS} photos of each class, and then the full one."
    )

"""Backbones by name or folder. Finding one reads its files; only `load` imports torch.

A family of backbones is a module with `load(backbone) -> Network` and a line in `FAMILIES`.
"""

import hashlib
import importlib
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from features.backbones.files import CONFIG, fetch, is_text_model
from features.errors import ZslError
from features.photos import digest

if TYPE_CHECKING:
    from PIL.Image import Image
    from torch import Tensor, nn

# The first family whose test accepts the model's config.json loads it.
FAMILIES: dict[str, Callable[[dict[str, Any]], bool]] = {
    "sentence": is_text_model,  # reads texts, not photos, and has an embedder of its own
    "dinov2": lambda config: config.get("model_type") == "dinov2" and not config.get("use_swiglu_ffn"),
    "torchvision": lambda config: "torchvision" in config,
    "timm": lambda config: "pretrained_cfg" in config,
    "transformers": lambda config: "model_type" in config,
}

# Raise this when a change to decoding or preprocessing changes vectors, so that stores do not mix them.
PREPROCESSING_VERSION = 1


class Network(NamedTuple):
    prepare: "Callable[[Image], Tensor]"  # one picture to (3, height, width)
    module: "nn.Module"  # (batch, 3, height, width) to (batch, dim)
    enough_side: int | None = None  # a picture may be shrunk to this short side beforehand, at no cost in accuracy


@dataclass(frozen=True)
class Backbone:
    name: str
    folder: Path
    family: str
    key: str  # a digest of the weights, the architecture and the preprocessing
    mirrored: bool = False  # whether a vector is the mean over the photo and its mirror image
    fast: bool = False  # whether it sees a smaller picture, for vectors that only resemble the exact ones

    @property
    def reads_text(self) -> bool:
        return self.family == "sentence"

    def settings(self, file: str = CONFIG) -> dict[str, Any]:
        return json.loads((self.folder / file).read_bytes())

    def load(self) -> Network:
        family = importlib.import_module(f"{__name__}.{self.family}")
        with self.loading():
            return family.load(self)

    @contextmanager
    def loading(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Each library has errors of its own for files that do not fit.
            reason = str(error).strip().split("\n")[0][:200]
            kind = "a text" if self.reads_text else "an image"
            raise ZslError(
                f'The backbone "{self.name}" in {self.folder} cannot be loaded as {kind} model: {reason} '
                "Download it again, or choose another with `--backbone`."
            ) from error


def find_backbone(name: str, mirrored: bool = False, fast: bool = False) -> Backbone:
    """Find a backbone's files, downloading them unless they are on this machine."""
    if Path(name).expanduser().is_dir():
        name = str(Path(name).expanduser().resolve())
    config, files = fetch(name)
    family = next((family for family, accepts in FAMILIES.items() if accepts(config)), None)
    if family is None:
        raise ZslError(f"{files[0]} describes no transformers, timm or torchvision model. Choose another.")
    if fast and family != "dinov2":
        raise ZslError(f'`--precision fast` is for DINOv2, and the backbone is "{name}". Leave it out.')
    identity = " ".join([str(PREPROCESSING_VERSION), *map(digest, files), *["mirrored"] * mirrored, *["fast"] * fast])
    key = hashlib.sha256(identity.encode()).hexdigest()[:16]
    return Backbone(name, files[0].parent, family, key, mirrored, fast)

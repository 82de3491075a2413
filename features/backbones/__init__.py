"""Backbones and vision-language models by name or folder. Finding one reads its files; only `load` imports torch.

A family of backbones is a module with `load(backbone) -> Network` and a line in `FAMILIES`. A family of
vision-language models also has `load_text(backbone) -> nn.Module`, and its line is in `VLM_FAMILIES`.
"""

import hashlib
import importlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

from features.backbones import files
from features.backbones.digests import remembered_digest
from features.backbones.files import BACKBONE, VLM, Checkpoint, Role, is_text_model, read_json
from features.errors import ZslError

if TYPE_CHECKING:
    from PIL.Image import Image
    from torch import Tensor, nn

# The first family whose test accepts the model's config.json loads it.
FAMILIES: dict[str, Callable[[dict[str, Any]], bool]] = {
    "sentence": is_text_model,  # reads texts, not photos, and has an embedder of its own
    "dinov2": lambda config: config.get("model_type") == "dinov2" and not config.get("use_swiglu_ffn"),
    "siglip": lambda config: config.get("model_type") == "siglip",
    "towers": lambda config: config.get("model_type") == "siglip2",
    "torchvision": lambda config: "torchvision" in config,
    "timm": lambda config: "pretrained_cfg" in config,
    "transformers": lambda config: "model_type" in config,
}
# By `model_type`. SigLIP 2 at a fixed size is of type "siglip"; type "siglip2" keeps a photo's aspect ratio.
VLM_FAMILIES = {"siglip": "siglip", "siglip2": "towers", "clip": "towers"}
WITH_FAST_FORM = ("dinov2", "siglip")
WITHOUT_CROP = ("siglip", "siglip2")  # by `model_type`

# The makers of these models of transformers, and of those with two towers, advise a pooling of their own.
OWN_POOLING = {"cvt", "data2vec-vision", "ijepa", "vit_mae"}
# The second is within 0.0005 of the first, and three times as slow on a CPU, so the first stands in for it.
GELUS = ("gelu", "gelu_pytorch_tanh")

# Raise this when a change to preprocessing changes most vectors, so that stores do not mix them.
PREPROCESSING_VERSION = 1
# A large JPEG is decoded to no less than this many times the size that the model sees.
ENOUGH_DETAIL = 2


class Network(NamedTuple):
    prepare: "Callable[[Image], Tensor]"  # one picture to (3, height, width)
    module: "nn.Module"  # (batch, 3, height, width) to (batch, dim)
    enough_side: int | None = None  # a picture may be shrunk to this short side beforehand, at no cost in accuracy
    mirror_axis: int = -1  # flipping a prepared batch along this gives its mirror images


@dataclass(frozen=True)
class Backbone:
    name: str
    folder: Path
    family: str
    key: str  # a digest of the weights, the architecture and the preprocessing
    mirrored: bool = False  # whether a vector is the mean over the photo and its mirror image
    fast: bool = False  # whether it computes in int8 where it can
    role: Role = BACKBONE
    plain_pooling: bool = False  # whether it gives the pooler's output or the first token, whatever its makers advise
    shrunk: bool = False  # whether its fast form sees a smaller picture, in place of computing in int8
    paths: tuple[Path, ...] = ()  # the files that make up the model
    keeps_ends: bool = False  # whether a picture far from square is squeezed, so that a centre crop leaves it whole
    oblong: bool = False  # whether DINOv2's crop has a width of its own, and is not a square of its height
    middle: bool = False  # whether it stands for a middle block's vector, which its network gives after its own

    @property
    def store_key(self) -> str:
        variants = {"keeps_ends": self.keeps_ends, "oblong": self.oblong, "middle": self.middle}
        return _key([self.key], **variants) if any(variants.values()) else self.key

    @property
    def has_middle(self) -> bool:
        return self.family == "siglip" and is_plain_siglip(
            self.settings().get("vision_config", {}), self.preprocessing()
        )

    @property
    def reads_text(self) -> bool:
        return self.family == "sentence"

    def settings(self, file: str = files.CONFIG) -> dict[str, Any]:
        return read_json(self.folder / file)

    def preprocessing(self) -> dict[str, Any]:
        own = self.folder / files.PREPROCESSOR
        return _preprocessing(own if own.exists() else self.folder / files.PROCESSOR)

    def weights(self) -> "dict[str, Tensor]":
        """The tensors are mapped from their files, so those that are never used take no memory."""
        from safetensors.torch import load_file

        is_whole = (self.folder / files.WEIGHTS).exists()
        shards = [files.WEIGHTS] if is_whole else files.shards_named_in(self.folder / files.WEIGHTS_INDEX)
        return {name: tensor for shard in shards for name, tensor in load_file(self.folder / shard).items()}

    def load(self) -> Network:
        from features.strips import with_ends

        with self.loading("an image"):
            network = self._family().load(self)
        return network._replace(prepare=lambda each: network.prepare(with_ends(each))) if self.keeps_ends else network

    def load_text(self) -> "nn.Module":
        """A vision-language model's text tower, from tokens (batch, n_token) to (batch, dim)."""
        with self.loading("a text"):
            return self._family().load_text(self)

    def _family(self) -> ModuleType:
        return importlib.import_module(f"{__name__}.{self.family}")

    @contextmanager
    def loading(self, kind: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Each library has errors of its own for files that do not fit.
            reason = f"It lacks {error}." if isinstance(error, KeyError) else str(error).strip().split("\n")[0][:200]
            raise ZslError(
                f'The {self.role.noun} "{self.name}" in {self.folder} cannot be loaded as {kind} model: {reason} '
                f"Download it again, or choose another with {self.role.option}."
            ) from error


def find_backbone(
    name: str, mirrored: bool = False, fast: bool = False, plain_pooling: bool = False, shrunk: bool = False
) -> Backbone:
    """Find a backbone's files, downloading them unless they are on this machine."""
    checkpoint = Checkpoint(name := _resolved(name), BACKBONE)
    config = checkpoint.config
    family = next((family for family, accepts in FAMILIES.items() if accepts(config)), None)
    if family is None:
        checkpoint.refuse_open_clip()
        raise ZslError(
            f"{checkpoint.config_file} describes no transformers, timm or torchvision model. Choose another."
        )
    if fast and family not in WITH_FAST_FORM:
        raise ZslError(f'`--precision fast` is for DINOv2 and SigLIP, and the backbone is "{name}". Leave it out.')
    if family == "sentence":
        inputs = checkpoint.tokenizer()
    else:
        inputs = [checkpoint.preprocessor()] if "model_type" in config else []
    paths = (checkpoint.config_file, *inputs, *checkpoint.weights())
    digests = list(map(remembered_digest, paths))
    repooled = family == "transformers" and _has_own_pooling(config) and not plain_pooling
    oblong = family == "dinov2" and len(set(files.crop_size(_preprocessing(inputs[0])))) > 1
    key = _key(digests, mirrored=mirrored, fast=fast, int8_at_full_size=fast and not shrunk, repooled=repooled)
    folder = checkpoint.config_file.parent
    crops = family != "sentence" and config.get("model_type") not in WITHOUT_CROP
    return Backbone(name, folder, family, key, mirrored, fast, BACKBONE, plain_pooling, shrunk, paths, crops, oblong)


def is_plain_siglip(vision_config: dict[str, Any], preprocessing: dict[str, Any]) -> bool:
    """Whether its vision tower can be computed without `transformers`."""
    side = vision_config.get("image_size", 224)
    return (
        all(map(preprocessing.get, ("do_resize", "do_rescale", "do_normalize")))
        and not preprocessing.get("do_center_crop")
        and preprocessing["size"] == {"height": side, "width": side}
        and vision_config.get("hidden_act", "gelu") in GELUS
    )


def _preprocessing(file: Path) -> dict[str, Any]:
    settings = read_json(file)
    return settings.get("image_processor", settings)


def _has_own_pooling(config: dict[str, Any]) -> bool:
    return config["model_type"] in OWN_POOLING or "vision_config" in config or is_projected_clip_tower(config)


def is_projected_clip_tower(config: dict[str, Any]) -> bool:
    return config.get("architectures") == ["CLIPVisionModelWithProjection"]


def find_vlm(name: str, mirrored: bool = False, fast: bool = False) -> Backbone:
    """Find a SigLIP or CLIP model's files, downloading them unless they are on this machine.

    Its key is never that of the same model as a backbone, so the two never share a store. A model without a
    fast form gives its exact vectors.
    """
    checkpoint = Checkpoint(name := _resolved(name), VLM)
    family = VLM_FAMILIES.get(str(checkpoint.config.get("model_type")))
    if family is None:
        checkpoint.refuse_open_clip()
        raise ZslError(
            f'"{name}" is not a SigLIP or CLIP model with both its towers, saved by transformers. Give `--vlm` one, '
            "such as google/siglip2-base-patch16-224, or use `--vlm none`."
        )
    paths = (checkpoint.config_file, checkpoint.preprocessor(), *checkpoint.tokenizer(), *checkpoint.weights())
    fast = fast and family in WITH_FAST_FORM
    key = _key(list(map(remembered_digest, paths)), mirrored=mirrored, fast=fast)
    folder, crops = checkpoint.config_file.parent, checkpoint.config["model_type"] not in WITHOUT_CROP
    return Backbone(name, folder, family, key, mirrored, fast, VLM, paths=paths, keeps_ends=crops)


def _resolved(name: str) -> str:
    folder = Path(name).expanduser()
    return str(folder.resolve()) if folder.is_dir() else name


def _key(digests: Sequence[str], **variants: bool) -> str:
    chosen = [variant for variant, is_chosen in variants.items() if is_chosen]
    identity = " ".join([str(PREPROCESSING_VERSION), *digests, *chosen])
    return hashlib.sha256(identity.encode()).hexdigest()[:16]

"""Getting a model's files: from a folder, from the Hugging Face cache, or from the hub."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from features.backbones.hub import HubModel
from features.errors import ZslError

CONFIG = "config.json"
PREPROCESSOR, PROCESSOR = "preprocessor_config.json", "processor_config.json"
TOKENIZER, TOKENIZER_CONFIG = "tokenizer.json", "tokenizer_config.json"
WEIGHTS, WEIGHTS_INDEX = "model.safetensors", "model.safetensors.index.json"
PICKLE = "pytorch_model.bin"
OPEN_CLIP = ("open_clip_config.json", "open_clip_model.safetensors", "open_clip_pytorch_model.bin")
DEFAULT_CROP = 224

# torchvision publishes pickles only, which zsl never opens. timm republishes these weights as safetensors.
TORCHVISION_ON_HUB = {f"resnet{depth}": f"timm/resnet{depth}.tv_in1k" for depth in (18, 34, 50, 101, 152)}


@dataclass(frozen=True)
class Role:
    """How messages speak of a model."""

    noun: str
    option: str


BACKBONE, VLM = Role("backbone", "`--backbone`"), Role("vision-language model", "`--vlm`")


class Checkpoint:
    """A model in a folder or on the hub. Only its configuration is fetched at once."""

    def __init__(self, name: str, role: Role) -> None:
        self.role, self.name = role, name
        self.hub = None if Path(name).is_dir() else HubModel(_hub_name(name, role), (WEIGHTS, WEIGHTS_INDEX))
        self.config_file = self.file(CONFIG)
        self.config = read_json(self.config_file)

    def weights(self) -> list[Path]:
        file = self.file(WEIGHTS, WEIGHTS_INDEX)
        return [file] if file.name == WEIGHTS else [file, *map(self.file, shards_named_in(file))]

    def preprocessor(self) -> Path:
        return self.file(PREPROCESSOR, PROCESSOR)

    def tokenizer(self) -> list[Path]:
        vocabulary = self.file(TOKENIZER, "vocab.json", "spiece.model", "tokenizer.model", "vocab.txt")
        merges = [self.file("merges.txt")] if vocabulary.name == "vocab.json" else []
        # `transformers`, which reads the other vocabularies, knows each model's usual settings.
        settings = (self.file if vocabulary.name == TOKENIZER else self._find)(TOKENIZER_CONFIG)
        return [vocabulary, *merges, *([settings] if settings else [])]

    def file(self, *names: str) -> Path:
        """The first of these files that the model has."""
        if path := self._find(*names):
            return path
        self.refuse_open_clip()
        noun, other = self.role.noun, f"or choose another with {self.role.option}."
        if names[0] == WEIGHTS and self._has(PICKLE):
            raise ZslError(
                f'The {noun} "{self.name}" has no {WEIGHTS}. It has its weights only as a pickle, which zsl never '
                f"opens. Save it as safetensors, {other}"
            )
        if self.hub:
            raise ZslError(f"{self._problem} the hub has no {names[0]} under that name. Check the name, {self._remedy}")
        raise ZslError(f"The {noun} folder {self.name} has no {names[0]}. Save the whole model there, {other}")

    def refuse_open_clip(self) -> None:
        if any(map(self._has, OPEN_CLIP)):
            raise ZslError(
                f'The {self.role.noun} "{self.name}" is saved for the library open_clip, whose files zsl does not '
                f"read. Give {self.role.option} a copy that is saved for transformers, such as "
                "google/siglip2-base-patch16-224."
            )

    def _find(self, *names: str) -> Path | None:
        if not self.hub:
            return next(filter(Path.is_file, (Path(self.name, name) for name in names)), None)
        try:
            return self.hub.fetch(names)
        except ZslError as error:
            raise type(error)(f"{self._problem} {error.args[0]}, {self._remedy}") from error

    def _has(self, name: str) -> bool:
        return self.hub.has(name) if self.hub else Path(self.name, name).is_file()

    @property
    def _problem(self) -> str:
        return f'The {self.role.noun} "{self.name}" cannot be downloaded:'

    @property
    def _remedy(self) -> str:
        return f"or pass {self.role.option} a folder that holds the model."


def crop_size(preprocessing: dict[str, Any]) -> tuple[int, int]:
    """Height and width, however `transformers` lets them be written."""
    size = preprocessing.get("crop_size") or DEFAULT_CROP
    if isinstance(size, dict):
        return size.get("height", DEFAULT_CROP), size.get("width", DEFAULT_CROP)
    return (size[0], size[-1]) if isinstance(size, list) else (size, size)


def read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise ZslError(f"{path} is not a JSON object. Download or save the model again.") from error


def shards_named_in(index: Path) -> list[str]:
    names = sorted({str(name) for name in read_json(index).get("weight_map", {}).values()})
    if not names or not all(re.fullmatch(r"[\w.-]+\.safetensors", name) for name in names):
        raise ZslError(f"{index} does not name safetensors files in its folder. Download or save the model again.")
    return names


def is_text_model(config: dict[str, Any]) -> bool:
    return "vocab_size" in config and not config.keys() & {"image_size", "vision_config"}


def _hub_name(name: str, role: Role) -> str:
    architecture = name.lower().removeprefix("torchvision/")
    if "/" in architecture and re.fullmatch(r"\w[\w.-]*/[\w.-]+", name):
        return name
    if role == VLM:
        raise ZslError(
            f'Unknown vision-language model "{name}". Give `--vlm` the Hugging Face name of a SigLIP or CLIP model '
            "(google/siglip2-base-patch16-224) or a folder that holds one."
        )
    if architecture in TORCHVISION_ON_HUB:
        return TORCHVISION_ON_HUB[architecture]
    if "/" not in architecture:
        from torchvision import models

        if architecture in models.list_models(models):
            raise ZslError(
                f'torchvision publishes "{architecture}" only as a pickle, which zsl never opens. Convert it '
                f"once, then pass `--backbone ./{architecture}`:\n{_conversion_command(architecture)}"
            )
    raise ZslError(
        f'Unknown backbone "{name}". Give a Hugging Face name (facebook/dinov2-small, '
        "timm/resnet50.a1_in1k), a torchvision name (resnet101) or a folder that holds a model."
    )


def _conversion_command(architecture: str) -> str:
    return (
        f'mkdir {architecture} && echo \'{{"torchvision": "{architecture}"}}\' > {architecture}/{CONFIG} && '
        'python -c "import safetensors.torch as s, torchvision.models as m; '
        f"s.save_model(m.get_model('{architecture}', weights='IMAGENET1K_V1'), '{architecture}/{WEIGHTS}')\""
    )

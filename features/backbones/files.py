"""Getting a model's files: from a folder, from the Hugging Face cache, or from the hub."""

import errno
import json
import logging
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from features.errors import TransientError, ZslError
from features.progress import DownloadBar

log = logging.getLogger("zsl")

CONFIG = "config.json"
PREPROCESSOR, PROCESSOR = "preprocessor_config.json", "processor_config.json"
TOKENIZER, TOKENIZER_CONFIG = "tokenizer.json", "tokenizer_config.json"
WEIGHTS, WEIGHTS_INDEX = "model.safetensors", "model.safetensors.index.json"

MIN_BYTES_ANNOUNCED = 10**7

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
        self.role, self.is_local = role, Path(name).is_dir()
        self.source = name if self.is_local else _hub_name(name, role)
        self.revision: str | None = None
        self.config_file = self.file(CONFIG)
        self.config = read_json(self.config_file)
        # A hub snapshot's folder is named after its commit: take all files from the same one.
        self.revision = self.config_file.parent.name

    def weights(self) -> list[Path]:
        file = self.file(WEIGHTS, WEIGHTS_INDEX)
        return [file] if file.name == WEIGHTS else [file, *map(self.file, shards_named_in(file))]

    def preprocessor(self) -> Path:
        return self.file(PREPROCESSOR, PROCESSOR)

    def tokenizer(self) -> list[Path]:
        vocabulary = self.file(TOKENIZER, "vocab.json", "spiece.model", "tokenizer.model")
        merges = [self.file("merges.txt")] if vocabulary.name == "vocab.json" else []
        return [vocabulary, *merges, self.file(TOKENIZER_CONFIG)]

    def file(self, *names: str) -> Path:
        """The first of these files that the model has."""
        if not self.is_local:
            return self._from_hub(names)
        for name in names:
            if (path := Path(self.source, name)).is_file():
                return path
        raise ZslError(
            f"The {self.role.noun} folder {self.source} has no {names[0]}. Save the whole model there, "
            f"or choose another with {self.role.option}."
        )

    def _from_hub(self, names: Sequence[str]) -> Path:
        from huggingface_hub import try_to_load_from_cache

        problem = f'The {self.role.noun} "{self.source}" cannot be downloaded:'
        remedy = f"or pass {self.role.option} a folder that holds the model."
        for name in names:
            try:
                cached = try_to_load_from_cache(self.source, name, revision=self.revision)
                if isinstance(cached, str):
                    return Path(cached)
                if cached is None or name == names[-1]:  # The cache also remembers which files do not exist.
                    return self._download(name)
            except Exception as error:  # The hub's client passes on the errors of its HTTP library.
                response = getattr(error, "response", None) or getattr(error.__cause__, "response", None)
                if isinstance(error, ValueError) or getattr(response, "status_code", None) in (401, 403, 404):
                    continue
                if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EACCES, errno.EROFS):
                    raise ZslError(f"{problem} {error}. Set HF_HOME to a folder with room, {remedy}") from error
                raise TransientError(f"{problem} the hub does not answer. Check the connection, {remedy}") from error
        raise ZslError(f"{problem} the hub has no {names[0]} under that name, or refuses it. Check the name, {remedy}")

    def _download(self, name: str) -> Path:
        from huggingface_hub import constants, errors, get_hf_file_metadata, hf_hub_download, hf_hub_url

        # Asked first, and once: a download keeps trying a hub that does not answer for minutes.
        with suppress(errors.EntryNotFoundError):  # The download says so too, and notes it in the cache.
            url = hf_hub_url(self.source, name, revision=self.revision)
            size = get_hf_file_metadata(url, timeout=constants.HF_HUB_ETAG_TIMEOUT).size or 0
            if size >= MIN_BYTES_ANNOUNCED:
                log.info("Downloading %s of %s, %s MB. This happens once.", name, self.source, f"{size / 1e6:,.0f}")
        return Path(hf_hub_download(self.source, name, revision=self.revision, tqdm_class=DownloadBar))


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

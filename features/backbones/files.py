"""Getting a backbone's files: from a folder, from the Hugging Face cache, or from the hub."""

import json
import logging
import re
from pathlib import Path
from typing import Any

from features.errors import TransientError, ZslError

log = logging.getLogger("zsl")

CONFIG = "config.json"
PREPROCESSOR = "preprocessor_config.json"
TOKENIZER = ["tokenizer.json", "tokenizer_config.json"]
WEIGHTS = "model.safetensors"

# torchvision publishes pickles only, which zsl never opens. timm republishes these weights as safetensors.
TORCHVISION_ON_HUB = {f"resnet{depth}": f"timm/resnet{depth}.tv_in1k" for depth in (18, 34, 50, 101, 152)}


def fetch(name: str) -> tuple[dict[str, Any], list[Path]]:
    """Return the model's configuration, and all its files with config.json first."""
    source = name if Path(name).is_dir() else _hub_name(name)
    path = _file(source, CONFIG)
    try:
        config = dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise ZslError(f"{path} is not a JSON object. Download or save the model again.") from error
    others = [*(TOKENIZER if is_text_model(config) else [PREPROCESSOR] if "model_type" in config else []), WEIGHTS]
    # A hub snapshot's folder is named after its commit: take all files from the same one.
    return config, [path, *(_file(source, other, revision=path.parent.name) for other in others)]


def is_text_model(config: dict[str, Any]) -> bool:
    return "vocab_size" in config and not config.keys() & {"image_size", "vision_config"}


def _hub_name(name: str) -> str:
    architecture = name.lower().removeprefix("torchvision/")
    if architecture in TORCHVISION_ON_HUB:
        return TORCHVISION_ON_HUB[architecture]
    if "/" not in architecture:
        from torchvision import models

        if architecture in models.list_models(models):
            raise ZslError(
                f'torchvision publishes "{architecture}" only as a pickle, which zsl never opens. Convert it '
                f"once, then pass `--backbone ./{architecture}`:\n{_conversion_command(architecture)}"
            )
    elif re.fullmatch(r"\w[\w.-]*/[\w.-]+", name):
        return name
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


def _file(source: str, file: str, revision: str | None = None) -> Path:
    if Path(source).is_dir():
        if not Path(source, file).is_file():
            raise ZslError(f"The backbone folder {source} has no {file}. Save the whole model there.")
        return Path(source, file)

    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        cached = try_to_load_from_cache(source, file, revision=revision)
        if isinstance(cached, str):
            return Path(cached)
        log.info("Downloading %s of %s", file, source)
        return Path(hf_hub_download(source, file, revision=revision))
    except Exception as error:  # The hub's client passes on the errors of its HTTP library.
        response = getattr(error, "response", None) or getattr(error.__cause__, "response", None)
        remedy = "or pass `--backbone` a folder that holds the model."
        problem = f'The backbone "{source}" cannot be downloaded:'
        if isinstance(error, ValueError) or getattr(response, "status_code", None) in (401, 403, 404):
            raise ZslError(
                f"{problem} the hub has no {file} under that name, or refuses it. Check the name, {remedy}"
            ) from error
        raise TransientError(f"{problem} the hub does not answer. Check the connection, {remedy}") from error

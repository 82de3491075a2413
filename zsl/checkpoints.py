"""The state of a training, on disk as safetensors."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from features.errors import ZslError
from features.files import check_version, write_bytes

FORMAT_VERSION = 1


@dataclass
class Progress:
    step: int = 0
    best_step: int = 0
    best_accuracy: float = -1.0
    checks_without_gain: int = 0
    cpu_seconds: float = 0.0
    history: list[list[float]] = field(default_factory=list)  # step and validation accuracy, at each check


def copy_of(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name: each.detach().cpu().clone(memory_format=torch.contiguous_format) for name, each in weights.items()}


def write_checkpoint(
    path: Path, model: nn.Module, optimizer: torch.optim.Optimizer, best: dict[str, Tensor], progress: Progress
) -> None:
    tensors = {f"now/{name}": each for name, each in model.state_dict().items()}
    tensors |= {f"best/{name}": each for name, each in best.items()}
    for index, state in optimizer.state_dict()["state"].items():
        tensors |= {f"optimizer/{index}/{name}": each for name, each in state.items()}
    metadata = {"format_version": str(FORMAT_VERSION), "progress": json.dumps(asdict(progress))}
    write_bytes(path, save(copy_of(tensors), metadata))


def read_checkpoint(
    path: Path, model: nn.Module, optimizer: torch.optim.Optimizer
) -> tuple[dict[str, Tensor], Progress]:
    """Restore the model and the optimizer. Returns the best weights so far, and the progress."""
    try:
        with safe_open(path, "pt") as file:
            metadata, names = file.metadata(), file.keys()
            check_version(path, int(metadata["format_version"]), FORMAT_VERSION)
            tensors = {name: file.get_tensor(name) for name in names}
        model.load_state_dict(_below("now/", tensors))
        # The moments take their parameter's memory layout, which a fused optimizer relies on.
        state = {
            index: {
                name: torch.empty_like(parameter).copy_(each) if each.ndim else each
                for name, each in _below(f"optimizer/{index}/", tensors).items()
            }
            for index, parameter in enumerate(optimizer.param_groups[0]["params"])
        }
        optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
        return _below("best/", tensors), Progress(**json.loads(metadata["progress"]))
    except (SafetensorError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise ZslError(f"{path} is damaged, or is another model's checkpoint. Delete it to train afresh.") from error


def _below(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): each for name, each in tensors.items() if name.startswith(prefix)}

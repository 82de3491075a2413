"""The state of a training, on disk as safetensors."""

import json
import logging
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from features.errors import ZslError
from features.files import check_version, write_bytes
from zsl.few_shot.training_loop import Checkpoint, Progress, copy_of

log = logging.getLogger("zsl")

FORMAT_VERSION = 1


@dataclass(frozen=True)
class CheckpointFile(Checkpoint):
    path: Path

    def save(
        self, model: nn.Module, optimizer: torch.optim.Optimizer, best: dict[str, Tensor], progress: Progress
    ) -> None:
        tensors = {f"now/{name}": each for name, each in model.state_dict().items()}
        tensors |= {f"best/{name}": each for name, each in best.items()}
        for index, state in optimizer.state_dict()["state"].items():
            tensors |= {f"optimizer/{index}/{name}": each for name, each in state.items()}
        metadata = {"format_version": str(FORMAT_VERSION), "progress": json.dumps(asdict(progress))}
        write_bytes(self.path, save(copy_of(tensors), metadata))

    def restore(self, model: nn.Module, optimizer: torch.optim.Optimizer) -> tuple[dict[str, Tensor], Progress]:
        if not self.path.exists():
            return {}, Progress()
        try:
            with safe_open(self.path, "pt") as file:
                metadata, names = file.metadata(), file.keys()
                check_version(self.path, int(metadata["format_version"]), FORMAT_VERSION)
                tensors = {name: file.get_tensor(name) for name in names}
            model.load_state_dict(_below("now/", tensors))
            _restore_optimizer(optimizer, tensors)
            progress = Progress(**json.loads(metadata["progress"]))
        except (SafetensorError, KeyError, TypeError, ValueError, RuntimeError) as error:
            raise ZslError(
                f"{self.path} is damaged, or is another model's checkpoint. Delete it to train afresh."
            ) from error
        log.info("Going on from step %d, with %s", progress.step, self.path)
        return _below("best/", tensors), progress


def _restore_optimizer(optimizer: torch.optim.Optimizer, tensors: dict[str, Tensor]) -> None:
    # The moments take their parameter's memory layout, which a fused optimizer relies on.
    state = {
        index: {
            name: torch.empty_like(parameter).copy_(each) if each.ndim else each
            for name, each in _below(f"optimizer/{index}/", tensors).items()
        }
        for index, parameter in enumerate(optimizer.param_groups[0]["params"])
    }
    optimizer.load_state_dict(optimizer.state_dict() | {"state": state})


def _below(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): each for name, each in tensors.items() if name.startswith(prefix)}

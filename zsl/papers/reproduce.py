"""Training a paper's model, and setting its accuracy beside the published one."""

import pkgutil
from typing import Any

from zsl.papers.options import DATASETS, ReproduceOptions
from zsl.tensors import compute_device


def reproduce(options: ReproduceOptions) -> dict[str, Any]:
    """Train each model, or go on from its checkpoint in the workspace, and score it on the test classes.

    Each `few_shot` row has n_way, n_shot, head, noise, accuracy, ci95, paper (None where the paper has no such figure)
    and what the training took.
    """
    device = compute_device(options.device)
    rows = list(pkgutil.resolve_name(DATASETS[options.dataset])(options))
    return {"dataset": options.dataset, "device": str(device), "seed": options.seed, "few_shot": rows}

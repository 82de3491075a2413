"""Training a paper's model, and setting its accuracy beside the published one."""

import pkgutil
from typing import Any

from features.errors import ZslError
from features.hardware import compute_device
from zsl.papers.options import DATASETS, ReproduceOptions


def reproduce(options: ReproduceOptions) -> dict[str, Any]:
    """Train each model, or go on from its checkpoint in the workspace, and score it on the test classes.

    Each `few_shot` row has n_way, n_shot, head, noise, accuracy, ci95, paper (None where the paper has no such figure)
    and what the training took.
    """
    if options.sentence_model and (options.glove or options.dataset not in ("fewrel", "arsc")):
        raise ZslError("`--sentence-model` is for fewrel and arsc, and takes no `--glove`. Leave one of them out.")
    if options.fixed_class_order and options.dataset != "arsc":
        raise ZslError("`--fixed-class-order` is for arsc, whose classes are the same in every task. Leave it out.")
    device = compute_device(options.device)
    rows = list(pkgutil.resolve_name(DATASETS[options.dataset])(options))
    notes = [
        f'{row["head"]}: balanced accuracy {row["balanced_accuracy"]:.2%}. Always answering "positive" scores '
        f"{row['always_positive']:.2%}. With examples drawn at random, in place of the protocol's, it scores "
        f"{row['with_drawn_examples']:.2%}. The interval is over the tasks."
        for row in rows
        if "always_positive" in row
    ]
    if options.dataset == "fewrel":
        notes.append(
            "Ours are FewRel's validation relations. The paper's are its test relations, which are not public."
        )
    if options.sentence_model:
        notes.append(f"Ours are on the pretrained sentence encoder {options.sentence_model}, which the paper had not.")
    if options.fixed_class_order:
        notes.append("Ours were told which class is positive, which few-shot tasks with new classes cannot be.")
    settings = {
        "device": str(device),
        **{name: getattr(options, name) for name in ("seed", "sentence_model", "fixed_class_order")},
    }
    return {"dataset": options.dataset, **settings, "few_shot": rows, "notes": notes}

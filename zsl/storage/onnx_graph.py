"""A run as one ONNX graph, from pixels to probabilities and familiarity."""

import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_leaves

from features.backbones.portable import PortableModel
from zsl.prototypes import RelativeScorer
from zsl.registry import BACKBONE, MIDDLE, VLM
from zsl.storage.onnx_weights import is_restoring, pack_weights
from zsl.zero_shot.classifier import Classifier
from zsl.zero_shot.familiarity import Familiarity

OPSET = 18
INPUTS = {BACKBONE: "pixels", VLM: "vlm_pixels"}
OUTPUTS = ["probabilities", "familiarity"]


class WholeModel(nn.Module):
    def __init__(self, models: dict[str, PortableModel], classifier: Classifier, familiarity: Familiarity) -> None:
        super().__init__()
        self.familiarity = partial(familiarity.of_batch, allowed=classifier.known)
        self.models, self.embed = nn.ModuleDict(models), classifier.embed
        self.has_middle = MIDDLE in classifier.evidence.spaces
        self.scores = RelativeScorer(*(each[classifier.known] for each in classifier.table))

    def forward(self, pixels: list[Tensor]) -> tuple[Tensor, Tensor]:
        """pixels: for each model, bytes (batch, height, width, 3).

        Returns the probabilities (batch, n_class) and the familiarity (batch,).
        """
        views = {view: model(each) for (view, model), each in zip(self.models.items(), pixels, strict=True)}
        if self.has_middle:
            views[VLM], views[MIDDLE] = views[VLM].chunk(2, -1)
        with OnlyThePhotos():
            return self.scores(self.embed(views)).softmax(-1), self.familiarity(views)


class OnlyThePhotos(TorchFunctionMode):
    """Keeps out of the graph whatever does not depend on the photos, by working it out at once.

    The classifier branches on its own tensors, and `torch.export` would make those symbolic too.
    """

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        given = tree_leaves((args, kwargs := kwargs or {}))
        if all(type(each) is Tensor for each in given if isinstance(each, Tensor | torch.SymInt)):
            with torch._C.DisableTorchFunction(), _disable_current_modes():
                return function(*args, **kwargs)
        if function is Tensor.split and len(given) == 2 and isinstance(args[0].shape[0], torch.SymInt):
            return (args[0],)  # Parts bound the memory of large batches, and their number would fix the batch's size.
        return function(*args, **kwargs)


def write_graph(
    path: Path, models: dict[str, PortableModel], classifier: Classifier, familiarity: Familiarity, packs: bool = False
) -> None:
    """`packs` stores the models' weights and the anchors in 8 bits. The classifier's own stay exact."""
    anchors = familiarity.anchors.shapes if familiarity.anchors else []

    def is_packed(name: str, shape: tuple[int, ...]) -> bool:
        return packs and (name.startswith("models.") or shape in anchors or shape[::-1] in anchors)

    # Of two photos, because an axis of one would be taken for fixed.
    pixels = [torch.zeros(2, *each.framing.crop[::-1], 3, dtype=torch.uint8) for each in models.values()]
    whole = WholeModel(models, classifier, familiarity)
    write_module(path, whole, dict(zip(map(INPUTS.__getitem__, models), pixels, strict=True)), OUTPUTS, is_packed)


def write_module(
    path: Path,
    module: nn.Module,
    examples: dict[str, Tensor],
    outputs: list[str],
    is_packed: Callable[[str, tuple[int, ...]], bool] = lambda name, shape: False,
) -> None:
    """The module takes a list like the `examples`, each (batch, ...). `is_packed` is as for `pack_weights`."""
    from onnxscript.optimizer import fold_constants, remove_unused_nodes

    with torch.no_grad(), _quietly():
        program = torch.onnx.export(
            module.eval(),
            (list(examples.values()),),
            input_names=list(examples),
            output_names=outputs,
            dynamic_shapes=([{0: "batch"}] * len(examples),),
            opset_version=OPSET,
            optimize=False,
            verbose=False,
        )
    assert program
    # ONNX Runtime optimizes the graph when it loads it, but warns of constants that it cannot fold.
    pack_weights(program.model.graph, is_packed)
    fold_constants(program.model, should_fold=lambda node: False if is_restoring(node) else None)
    remove_unused_nodes(program.model)
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # They hold tracebacks, with the paths of the exporting machine.
    program.save(path)


@contextmanager
def _quietly() -> Iterator[None]:
    log = logging.getLogger("torch.onnx")
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        log.setLevel(level)

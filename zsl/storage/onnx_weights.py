"""Storing an ONNX graph's weights in 8 bits.

The arithmetic stays in fp32: a runtime restores the weights once, when it loads the graph. Rounding the activations too
is what ruins a vision transformer, a few of whose channels are far larger than the rest.
"""

from collections.abc import Callable

import numpy as np
from onnxscript import ir

FEWEST_PACKED = 4096  # numbers; smaller tensors save nothing


def in_eight_bits(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Bytes of the weights' shape, and the scales to multiply them by: one for each slice along the best axis."""

    def along(axis: int) -> tuple[np.ndarray, np.ndarray]:
        others = tuple(each for each in range(weights.ndim) if each != axis)
        scales = (np.abs(weights).max(others, keepdims=True) / 127).clip(min=1e-30)
        return np.round(weights / scales).astype(np.int8), scales

    packings = (along(axis) for axis, size in enumerate(weights.shape) if size <= weights.size // 16)
    return min([*packings] or [along(-1)], key=lambda packed: np.square(packed[0] * packed[1] - weights).sum())


def pack_weights(graph: ir.Graph, is_wanted: Callable[[str, tuple[int, ...]], bool]) -> None:
    """Replace the large fp32 matrices whose name and shape are wanted."""
    for name, value in list(graph.initializers.items()):
        weights = value.const_value
        if weights is None or weights.dtype != ir.DataType.FLOAT or weights.size < FEWEST_PACKED:
            continue
        if len(weights.shape) < 2 or not is_wanted(name, weights.shape.numpy()):
            continue
        whole, scales = (
            ir.Value(name=f"{name}.{part}", const_value=ir.tensor(each))
            for part, each in zip(("bytes", "scales"), in_eight_bits(weights.numpy()), strict=True)
        )
        for part in (whole, scales):
            assert part.const_value
            part.shape, part.dtype = part.const_value.shape, part.const_value.dtype
            graph.register_initializer(part)
        # Runtimes may fuse a `DequantizeLinear` into integer arithmetic, and leave these two alone.
        cast = ir.node("Cast", [whole], {"to": ir.DataType.FLOAT})
        restored = ir.node("Mul", [cast.outputs[0], scales])
        cast.outputs[0].name, restored.outputs[0].name = f"{name}.whole", f"{name}.restored"
        graph.insert_before(graph[0], [cast, restored])
        ir.convenience.replace_all_uses_with(value, restored.outputs[0])
        del graph.initializers[name]


def is_restoring(node: ir.Node) -> bool:
    """Whether this node reads packed weights. Folding it would store them in fp32 again."""
    return any(each is not None and (each.name or "").endswith(".bytes") for each in node.inputs)

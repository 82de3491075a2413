"""A linear layer with what follows it, and its faster form for fp32 on a CPU."""

import torch
from torch import Tensor, nn
from torch.nn import functional

TYPICAL_ROWS = 1024  # a hint for the packing; any number works


class Dense(nn.Module):
    """A linear layer, then a GELU, or else a scaling and a residual sum."""

    def __init__(self, weight: Tensor, bias: Tensor, gelu: bool = False, scale: Tensor | None = None) -> None:
        super().__init__()
        self.linear = nn.Linear(weight.shape[1], weight.shape[0], device="meta")
        self.linear.load_state_dict({"weight": weight, "bias": bias}, assign=True)
        self.gelu, self.scale = gelu, None if scale is None else nn.Parameter(scale)

    def forward(self, inputs: Tensor, residual: Tensor | None = None) -> Tensor:
        """inputs: (..., n_in). residual: (..., n_out), for a layer that has a scale. Returns (..., n_out)."""
        outputs = self.linear(inputs)
        if residual is not None and self.scale is not None:
            return torch.addcmul(residual, outputs, self.scale)
        return functional.gelu(outputs) if self.gelu else outputs


class PackedDense(nn.Module):
    """`Dense` as one oneDNN call. These are the operators that `torch.compile` would emit, without its long wait."""

    def __init__(self, dense: Dense) -> None:
        super().__init__()
        weight, scale = dense.linear.weight, torch.ones_like(dense.linear.bias) if dense.scale is None else dense.scale
        self.weight = torch.ops.mkldnn._reorder_linear_weight(weight * scale[:, None], TYPICAL_ROWS)
        self.bias = dense.linear.bias * scale
        self.activation: tuple[str, list[float], str] = ("gelu", [], "none") if dense.gelu else ("none", [], "")

    def forward(self, inputs: Tensor, residual: Tensor | None = None) -> Tensor:
        if residual is None:
            return torch.ops.mkldnn._linear_pointwise(inputs, self.weight, self.bias, *self.activation)
        return torch.ops.mkldnn._linear_pointwise.binary(inputs, residual.contiguous(), self.weight, self.bias, "add")


def pack(module: nn.Module) -> None:
    """Replace every `Dense` of a frozen fp32 module, on the CPUs for which PyTorch has oneDNN's x86 kernels."""
    if torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability().startswith("AVX"):
        for name, layer in list(module.named_modules()):
            if isinstance(layer, Dense):
                module.set_submodule(name, PackedDense(layer))

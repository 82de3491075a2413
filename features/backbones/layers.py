"""A linear layer with what follows it, and its faster form on a CPU."""

import torch
from torch import Tensor, nn
from torch.nn import functional

TYPICAL_ROWS = 1024  # a hint for the packing; any number works
# transformers' names for the forms of GELU, and torch's.
GELUS = {"gelu": "none", "gelu_pytorch_tanh": "tanh"}


class Dense(nn.Module):
    """A linear layer, then a GELU of the given form or else a residual sum."""

    def __init__(self, weight: Tensor, bias: Tensor, gelu: str | None = None) -> None:
        super().__init__()
        self.linear = nn.Linear(weight.shape[1], weight.shape[0], device="meta")
        self.linear.load_state_dict({"weight": weight.float(), "bias": bias.float()}, assign=True)
        self.gelu = gelu

    def forward(self, inputs: Tensor, residual: Tensor | None = None) -> Tensor:
        """inputs: (..., n_in). residual: (..., n_out). Returns (..., n_out)."""
        outputs = self.linear(inputs)
        if residual is not None:
            return residual + outputs
        return functional.gelu(outputs, approximate=self.gelu) if self.gelu else outputs


class PackedDense(nn.Module):
    """`Dense` as one oneDNN call. These are the operators that `torch.compile` would emit, without its long wait."""

    def __init__(self, dense: Dense) -> None:
        super().__init__()
        self.weight = torch.ops.mkldnn._reorder_linear_weight(dense.linear.weight, TYPICAL_ROWS)
        self.bias = dense.linear.bias.clone()
        self.activation: tuple[str, list[float], str] = ("gelu", [], dense.gelu) if dense.gelu else ("none", [], "")

    def forward(self, inputs: Tensor, residual: Tensor | None = None) -> Tensor:
        if residual is None:
            return torch.ops.mkldnn._linear_pointwise(inputs, self.weight, self.bias, *self.activation)
        return torch.ops.mkldnn._linear_pointwise.binary(inputs, residual.contiguous(), self.weight, self.bias, "add")


def pack(module: nn.Module) -> None:
    """Replace every `Dense` of a frozen fp32 module, on the CPUs for which PyTorch has oneDNN's x86 kernels."""
    if torch.backends.cpu.get_cpu_capability().startswith("AVX") and _packing_works():
        for name, layer in list(module.named_modules()):
            if isinstance(layer, Dense):
                module.set_submodule(name, PackedDense(layer))


@torch.no_grad()
def _packing_works() -> bool:
    """The operators are private, so another build or version of PyTorch may lack them or have changed them."""
    values = torch.linspace(-1, 1, 64, device="cpu").reshape(8, 8)
    cases = [(gelu, None) for gelu in GELUS.values()] + [(None, values)]
    try:
        return all(
            torch.allclose(PackedDense(dense)(values, residual), dense(values, residual), atol=1e-3)
            for gelu, residual in cases
            for dense in [Dense(values, values[0], gelu)]
        )
    except (AttributeError, RuntimeError, TypeError):
        return False


def tuned(module: nn.Module, device: torch.device, dtype: torch.dtype) -> nn.Module:
    """Freeze the module and move it to the device, to be run under autocast to `dtype`."""
    module.eval().requires_grad_(False).to(device)
    if device.type == "cpu" and dtype == torch.float32:
        pack(module)
    for layer in module.modules():
        # Autocast would convert these weights again for every batch.
        if type(layer) is nn.Linear:
            layer.to(dtype)
    return module

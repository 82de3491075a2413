"""A linear layer with what follows it, and its faster forms on an x86 CPU.

Those call the operators that `torch.compile` and quantisation would emit, without a compiler and its long wait.
"""

from collections.abc import Callable, Container
from functools import partial
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from features.hardware import PRECISIONS, batch_size, choose_precision, cpu_has_amx

TYPICAL_ROWS = 1024  # a hint for the packing; any number works
# Without VNNI, pairs of products are summed in 16 bits, which weights of 8 bits would overflow.
MAX_INT8_WEIGHTS = (127, 63)
TRAILER = 8  # the bytes of a token's step and lowest value
MAX_LEVEL_KEPT_AT_ZERO = 8

Form = Callable[["Dense"], nn.Module]


class Dense(nn.Module):
    """A linear layer, then a GELU or else a residual sum."""

    def __init__(self, weight: Tensor, bias: Tensor, gelu: bool = False) -> None:
        super().__init__()
        self.linear = nn.Linear(weight.shape[1], weight.shape[0], device="meta")
        self.linear.load_state_dict({"weight": weight, "bias": bias}, assign=True)
        self.gelu = gelu

    def forward(self, inputs: Tensor, residual: Tensor | None = None) -> Tensor:
        """inputs: (..., n_in). residual: (..., n_out). Returns (..., n_out)."""
        outputs = self.linear(inputs)
        if residual is not None:
            return residual + outputs
        return functional.gelu(outputs) if self.gelu else outputs


class PackedDense(nn.Module):
    """`Dense` in fp32 or bf16, with its weights laid out for the kernel once."""

    def __init__(self, dense: Dense, dtype: torch.dtype) -> None:
        super().__init__()
        self.weight = torch.ops.mkldnn._reorder_linear_weight(dense.linear.weight.to(dtype), TYPICAL_ROWS)
        self.bias, self.gelu = dense.linear.bias.to(dtype), dense.gelu

    def forward(self, inputs: Tensor, residual: Tensor | None = None) -> Tensor:
        linear, inputs = torch.ops.mkldnn._linear_pointwise, inputs.to(self.bias.dtype)
        if self.gelu:
            return linear(inputs, self.weight, self.bias, "gelu", [], "none")
        if residual is not None and residual.dtype == inputs.dtype:
            return linear.binary(inputs, residual.contiguous(), self.weight, self.bias, "add")
        outputs = linear(inputs, self.weight, self.bias, "none", [], "")
        return outputs if residual is None else residual + outputs  # The sum over all blocks stays in fp32.


class MklDense(nn.Module):
    """`Dense` in fp32 for a CPU without AVX-512, where MKL beats oneDNN and a fused GELU costs a fifth more.

    MKL lays the weights out for one number of rows, that of a whole batch. Other inputs take the plain weights.
    """

    def __init__(self, dense: Dense) -> None:
        super().__init__()
        self.weight, self.bias, self.gelu = dense.linear.weight, dense.linear.bias, dense.gelu
        self.packings: dict[int, Tensor] = {}

    def forward(self, inputs: Tensor, residual: Tensor | None = None) -> Tensor:
        n_row = inputs.shape[:-1].numel()
        if not self.packings and len(inputs) == batch_size(inputs.device):
            self.packings[n_row] = torch.ops.mkl._mkl_reorder_linear_weight(self.weight, n_row)
        if n_row in self.packings:
            outputs = torch.ops.mkl._mkl_linear(inputs, self.packings[n_row], self.weight, self.bias, n_row)
        else:
            outputs = functional.linear(inputs, self.weight, self.bias)
        return _finished(outputs, residual, self.gelu)


class Int8Dense(nn.Module):
    """`Dense` in 8-bit integers. Each token gets a scale of its own, because a few are far larger than the rest."""

    def __init__(self, dense: Dense, max_weight: int) -> None:
        super().__init__()
        weight, self.bias, self.gelu = dense.linear.weight, dense.linear.bias, dense.gelu
        self.steps = weight.abs().amax(1).clamp_(min=1e-20) / max_weight
        levels = (weight / self.steps[:, None]).round_()
        self.weight = torch.ops.onednn.qlinear_prepack(levels.to(torch.int8), None)
        self.sums, self.zeros = levels.sum(1) * self.steps, torch.zeros_like(self.steps, dtype=torch.long)

    def forward(self, inputs: Tensor, residual: Tensor | None = None) -> Tensor:
        # In one pass, each token becomes levels from 0 to 255, and a trailer.
        levels = torch.ops.quantized.embedding_bag_byte_prepack(inputs.flatten(end_dim=-2).contiguous())
        step, lowest = levels[:, -TRAILER:].contiguous().view(torch.float32).split(1, dim=1)
        levels = levels[:, :-TRAILER].contiguous()
        # After a GELU, a token with one huge value has most others at zero. Their errors would add up.
        level_of_zero = (-lowest / step).round_()
        lowest = torch.where(level_of_zero.abs() <= MAX_LEVEL_KEPT_AT_ZERO, -level_of_zero * step, lowest)
        outputs = torch.ops.onednn.qlinear_pointwise(
            levels, 1.0, 0, self.weight, self.steps, self.zeros, None, 1.0, 0, torch.float32, "none", [], ""
        )
        torch.addcmul(self.bias, outputs, step, out=outputs).addcmul_(lowest, self.sums)
        return _finished(outputs.unflatten(0, inputs.shape[:-1]), residual, self.gelu)


def _finished(outputs: Tensor, residual: Tensor | None, gelu: bool) -> Tensor:
    """What follows the linear layer, in place."""
    if residual is not None:
        return outputs.add_(residual)
    return torch.ops.aten.gelu_(outputs) if gelu else outputs


class Arithmetic(NamedTuple):
    dtype: torch.dtype  # to autocast to
    form: Form | None = None  # what each `Dense` becomes


def choose_arithmetic(precision: str, device: torch.device, may_use_int8: bool = False) -> Arithmetic:
    """The fastest that works here. A precision that is asked for by name is kept to."""
    dtype = choose_precision(precision, device)
    if device.type != "cpu":
        return Arithmetic(dtype)
    # With AMX, bringing the tokens to int8 costs more than it saves over bf16.
    in_int8 = may_use_int8 and precision not in PRECISIONS and not cpu_has_amx()
    for max_weight in MAX_INT8_WEIGHTS if in_int8 else ():
        if works(int8 := partial(Int8Dense, max_weight=max_weight)):
            return Arithmetic(torch.float32, int8)
    if dtype == torch.float32 and torch.backends.cpu.get_cpu_capability() == "AVX2" and works(MklDense):
        return Arithmetic(dtype, MklDense)
    packed = partial(PackedDense, dtype=dtype)
    return Arithmetic(dtype, packed if works(packed) else None)


def tuned(
    module: nn.Module, device: torch.device, arithmetic: Arithmetic, kept: Container[nn.Module] = ()
) -> nn.Module:
    """Freeze the module and move it to the device, to be run under autocast. The `kept` layers keep their form."""
    module.eval().requires_grad_(False).to(device)
    if arithmetic.form:
        # By name, so that each layer's old weights are freed before the next is converted.
        for name in [name for name, layer in module.named_modules() if isinstance(layer, Dense) and layer not in kept]:
            module.set_submodule(name, arithmetic.form(cast(Dense, module.get_submodule(name))))
    for layer in module.modules():
        # Autocast would convert these weights again for every batch.
        if type(layer) is nn.Linear:
            layer.to(arithmetic.dtype)
    return module


@torch.inference_mode()
def works(convert: Form) -> bool:
    """The operators are private, so a CPU, a build or a version of PyTorch may lack them or have changed them."""
    if not torch.backends.cpu.get_cpu_capability().startswith("AVX"):
        return False
    values = torch.arange(64.0 * 64, device="cpu").sin().reshape(64, 64)
    values[0] = values[0].sign()  # Its product with itself is the largest sum.
    batch = values.unflatten(0, (batch_size(values.device), -1))
    try:
        for gelu, residual in ((True, None), (False, None), (False, batch)):
            dense = Dense(values / 32, values[0], gelu).requires_grad_(False)
            expected = dense(batch, residual)
            if not (convert(dense)(batch, residual) - expected).abs().max() < 0.05:
                return False
    except (AttributeError, RuntimeError, TypeError):
        return False
    return True

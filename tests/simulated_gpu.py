"""A GPU that is played by the CPU, and refuses what a real one refuses.

A tensor is "on" it if its storage carries a tag, which its views therefore share. `pytest --simulated-gpu` runs any
test with it as the best device.
"""

import asyncio
import threading
from contextlib import ExitStack, contextmanager, nullcontext
from unittest.mock import patch

import torch
import torch._dynamo  # Optimizers import it, and it looks into what is patched below.
from torch import Tensor
from torch.overrides import TorchFunctionMode

from features import embed, hardware, texts
from features.host import host_settings_restored

CPU = torch.device("cpu")
# These take tensors of any device besides their first.
ANY_DEVICE = {"copy_", "__set__", "_has_compatible_shallow_copy_type", "new_tensor", "expand_as", "view_as"}
# These take their indices from the CPU too.
INDEXING = {"__getitem__", "__setitem__", "index_put", "index_put_"}
# Elsewhere, a CPU's tensor of no axes passes as a number.
NO_SCALARS = {"stack", "cat"}
PRODUCTS = {"matmul", "__matmul__", "mm", "bmm", "einsum"}
ATOMIC_SUMS = {"index_add", "index_add_", "scatter_add", "scatter_add_", "backward", "grad"}


class DeviceFault(BaseException):
    """No `except Exception` turns it into a message about something else."""


class Generator(torch.Generator):
    def __new__(cls, device="cpu"):
        return super().__new__(cls)

    def __init__(self, device="cpu"):
        self.is_on_gpu = torch.device(device).type != "cpu"


def is_tagged(tensor):
    return tensor.layout == torch.strided and hasattr(tensor.untyped_storage(), "is_on_gpu")


def tensors_in(value):
    if isinstance(value, Tensor):
        return [value]
    return [tensor for each in value for tensor in tensors_in(each)] if isinstance(value, list | tuple) else []


class SimulatedGpu(TorchFunctionMode):
    def __init__(self, kind):
        super().__init__()
        self.device, self.faults, self.most_rows = torch.device(kind, 0), [], 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = getattr(function, "__name__", ""), dict(kwargs or {})
        given = tensors_in([args, list(kwargs.values())])
        tagged = [each for each in given if is_tagged(each)]
        if name == "__get__" and tagged:
            answers = {"device": self.device, "is_cpu": False, f"is_{self.device.type}": True}
            if (attribute := getattr(function.__self__, "__name__", "")) in answers:
                return answers[attribute]
        if name == "_parse_to" and tagged:  # as in `module.to(tensor)`
            return self.device, *function(*args, **kwargs)[1:]
        target, args = self._target(name, args, kwargs)
        is_on_gpu = bool(tagged) if target is None else target.type == self.device.type
        if target is None and tagged:
            self._check_meeting(name, args, given)
            if name in ANY_DEVICE | {"tensor", "as_tensor"}:
                is_on_gpu = args[0] is tagged[0]
        if (generator := kwargs.get("generator")) and getattr(generator, "is_on_gpu", False) != is_on_gpu:
            self._fail(f"{name} is given a generator of another device")
        result = args[0] if name in ("cpu", "cuda") else function(*args, **kwargs)
        if target is not None and isinstance(result, Tensor):
            is_shared = any(result.untyped_storage() is each.untyped_storage() for each in given)
            result = result.clone() if is_shared and is_tagged(result) != is_on_gpu else result
        if is_on_gpu:
            self._tag(name, result, given)
        return result

    def _target(self, name, args, kwargs):
        """The device that the call names, if any. The CPU takes its place in the arguments."""
        if name in ("cpu", "cuda"):
            return torch.device(name), args
        if name == "to" and len(args) > 1 and isinstance(other := args[1], Tensor | torch.device | str):
            if isinstance(other, Tensor):
                return self.device if is_tagged(other) else other.device, args
            return torch.device(other), (args[0], self._stand_in(other), *args[2:])
        if name != "_parse_to" and (device := kwargs.get("device")) is not None:
            kwargs["device"] = self._stand_in(device)
            return torch.device(device), args
        return None, args

    def _stand_in(self, device):
        return CPU if torch.device(device).type == self.device.type else device

    def _check_meeting(self, name, args, given):
        if name in ("numpy", "__array__"):
            self._fail("a tensor on the GPU reaches NumPy")
        if name in ("_pack_padded_sequence", "_pad_packed_sequence") or (
            name == "lstm" and isinstance(args[1], Tensor)
        ):
            if is_tagged(args[1]):
                self._fail(f"{name} needs its lengths on the CPU")
            given = [each for each in given if each is not args[1]]
        if name in INDEXING and is_tagged(args[0]):
            given = [args[0], *tensors_in(args[2:])] if tensors_in(args[1]) else []
        elif name in INDEXING:
            given = [each for each in given if each.ndim or each is args[0]]
        on_cpu = [each for each in given if not is_tagged(each) and (each.ndim or name in NO_SCALARS)]
        if on_cpu and any(map(is_tagged, given)) and name not in ANY_DEVICE:
            self._fail(f"two devices meet in {name}")

    def _tag(self, name, result, given):
        made = tensors_in(result)[: 1 if name.endswith(("_padded_sequence", "_packed_sequence")) else None]
        if self.device.type == "mps":
            if any(each.dtype == torch.float64 for each in made):
                self._fail("MPS has no float64")
            if made and not hardware.device_lock(self.device)._is_owned():
                self._fail(f"{name} runs on MPS without the lock")
        elif name in ATOMIC_SUMS and not torch.are_deterministic_algorithms_enabled():
            self._fail(f"{name} sums in no set order")
        elif name.startswith("conv") and torch.backends.cudnn.conv.fp32_precision != "ieee":
            self._fail(f"{name} rounds to TF32")
        if name in PRODUCTS and not made[0].is_floating_point():
            self._fail("a GPU multiplies no matrices of integers")
        theirs = {id(each.untyped_storage()) for each in given if each.layout == torch.strided}
        for each in made:
            if each.layout == torch.strided and id(storage := each.untyped_storage()) not in theirs:
                storage.is_on_gpu = True
                self.most_rows = max(self.most_rows, *each.shape[:1], 1)

    def _fail(self, fault):
        self.faults.append(fault)
        raise DeviceFault(fault)


@contextmanager
def simulated_gpu(kind="cuda"):
    """It serves this thread and all that start meanwhile. A fault in any of them fails the block."""
    gpu, start, autocast, fork_rng = SimulatedGpu(kind), threading.Thread.start, torch.autocast, torch.random.fork_rng

    def start_under_it(thread):
        def run(run=thread.run):
            with gpu:
                run()

        thread.run = run
        start(thread)

    stand_ins = {
        "threading.Thread.start": start_under_it,
        # anyio's own threads serve the whole process: they may be older than this device, and would outlive it.
        "anyio.to_thread.run_sync": lambda work, *args, **_: asyncio.to_thread(work, *args),
        "torch.Generator": Generator,
        "torch.autocast": lambda _, *args, **kwargs: autocast("cpu", *args, **kwargs),
        "torch.random.fork_rng": lambda devices: fork_rng([]),
        "torch.cuda.device": nullcontext,
        "torch.cuda.manual_seed": lambda seed: None,
        "torch.cuda.is_bf16_supported": lambda **_: True,
        "torch.backends.cudnn.is_acceptable": lambda tensor: False,
        "torch.backends.mps.is_available": lambda: kind == "mps",
        "features.hardware._has_gpu": lambda index: kind == "cuda" and not index,
        "features.hardware._cuda_fault": lambda index: None,
        "features.embed.decoding_processes": lambda device: 0,  # They would pin memory.
    }
    with ExitStack() as stack:
        for name, stand_in in stand_ins.items():
            stack.enter_context(patch(name, stand_in))
        stack.callback(host_settings_restored()(lambda: None))  # Tests also call what lies below the library.
        for loaded in (embed.load_models, texts._load):
            loaded.cache_clear()
            stack.callback(loaded.cache_clear)
        with gpu:
            yield gpu
    assert not gpu.faults, gpu.faults

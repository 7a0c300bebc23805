"""How the CPU computes an operator for the device, in place of CANN."""

import ctypes
import functools
import threading
from collections.abc import Callable
from typing import Any

import torch

from ascend_matrix_plugin.host.torch import precision
from ascend_matrix_plugin.shared.observations import HostGap

BACKEND = "PrivateUse1"
AUTOGRAD = "AutogradPrivateUse1"
COMPOSITE = "CompositeImplicitAutograd"
# torch_npu's operators take other types, and check neither for overflow nor for division by zero.
_CPU_ONLY_ERRORS = ("not implemented for", "without overflow", "ZeroDivisionError", "dtype int64 for index")
# This byte makes a finite number of every float type, so that a lane which is multiplied by zero stays harmless.
_UNWRITTEN = 0x47
# Filling more would cost memory for tensors that are never touched.
_MOST_BYTES_FILLED = 32 << 20


class _Count(threading.local):
    operators: int = 0


count = _Count()


def operators_run() -> int:
    """How many this thread has run for the device."""
    return count.operators


def has_kernel(name: str, key: str) -> bool:
    return bool(torch._C._dispatch_has_kernel_for_dispatch_key(name, key))


def by_name(name: str) -> Any:
    namespace, _, overload = name.partition("::")
    packet, _, overload = overload.partition(".")
    return getattr(getattr(getattr(torch.ops, namespace), packet), overload or "default")


def blame_the_cpu(error: RuntimeError) -> None:
    if any(text in str(error) for text in _CPU_ONLY_ERRORS):
        raise HostGap(f"an operator that PyTorch refuses on the CPU ({error})") from error


def unwritten(tensor: Any) -> Any:
    """Reused memory may hold an earlier launch's right answer, which would cover for a store that is missing."""
    storage = tensor.untyped_storage() if torch._C._has_storage(tensor) else None
    if storage is not None and storage.device.type != "meta" and 0 < storage.nbytes() <= _MOST_BYTES_FILLED:
        ctypes.memset(storage.data_ptr(), 1 if tensor.dtype is torch.bool else _UNWRITTEN, storage.nbytes())
    return tensor


def next_seed(generator: Any) -> int:
    """A generator of the device is a seed and an offset, which each operator advances."""
    offset = generator.get_offset() + 4
    generator.set_offset(offset)
    return hash((generator.initial_seed(), offset)) % 2**32


def _drawn(operator: Any, generator_of: Callable[[Any], Any], /, *args: Any, **kwargs: Any) -> Any:
    """Lets a random operator of the CPU draw for the device, and leaves the CPU's own sequence alone."""
    given = next((value for value in (*args, *kwargs.values()) if isinstance(value, torch._C.Generator)), None)
    generator = generator_of(given)
    if generator.device.type == "cpu":
        return operator(*args, **kwargs)
    if given is not None:
        own = torch._C.Generator().manual_seed(next_seed(generator))
        named = {name: own if value is given else value for name, value in kwargs.items()}
        return operator(*(own if value is given else value for value in args), **named)
    state = torch.default_generator.get_state()
    torch.default_generator.manual_seed(next_seed(generator))
    try:
        return operator(*args, **kwargs)
    finally:
        torch.default_generator.set_state(state)


def _copy(target: Any, source: Any, non_blocking: bool = False) -> Any:
    """torch_npu gathers a strided source before it writes. The CPU would read elements that it has overwritten."""
    if type(source) is type(target) is torch.Tensor and source.layout is target.layout is torch.strided:
        is_shared = source.untyped_storage().data_ptr() == target.untyped_storage().data_ptr()
        source = source.clone() if is_shared and not source.is_contiguous() else source
    return torch.ops.aten.copy_.default(target, source, non_blocking)


def on_the_cpu(operator: Any, generator_of: Callable[[Any], Any]) -> Callable[..., Any]:
    """The operator, for CPU tensors. `generator_of` gives the generator that an argument stands for, or None does."""
    if torch.Tag.nondeterministic_seeded in operator.tags:
        return functools.partial(_drawn, operator, generator_of)
    if operator is torch.ops.aten.copy_.default:
        return _copy
    return precision.summing_in_float32(operator)

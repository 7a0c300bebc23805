"""Runs each operator on device tensors, in forward and backward passes: the kernel registered for it, or the CPU's."""

import functools
import threading
from collections.abc import Callable
from typing import Any

import torch
from torch._C import DispatchKey
from torch.utils._python_dispatch import TorchDispatchMode

from ascend_matrix_plugin.host.torch import mixing, operators
from ascend_matrix_plugin.host.torch.operators import BACKEND, COMPOSITE, blame_the_cpu, has_kernel
from ascend_matrix_plugin.host.torch.tensors import is_npu, mark_new, on_device, tensors_in
from ascend_matrix_plugin.host.torch.without_wheel import generators

_EMPTY = ("empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided")

# Python's kernels for the device, by the operator's name and the dispatch key.
kernels: dict[tuple[str, str], Callable[..., Any]] = {}


class _Call(threading.local):
    # Where the PyTorch function that is running was asked to work. With None, each operator follows its inputs.
    on_device: bool | None = None
    # Python code gave that function tensors of both sides. Those that PyTorch makes itself may lack our mark.
    mixed: bool = False


_call = _Call()


def call_on(device: bool | None, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    __tracebackhide__ = True
    before = _call.on_device, _call.mixed
    _call.on_device, _call.mixed = device, False
    try:
        return function(*args, **kwargs)
    except RuntimeError as error:
        # A number is converted before any operator runs. With frames below this one, the error may be a library's.
        if device and error.__traceback__ and not error.__traceback__.tb_next:
            blame_the_cpu(error)
        raise
    finally:
        _call.on_device, _call.mixed = before


def call_mixed(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """For use inside `call_on`. Only an operator that gets both kinds can tell whether the device would refuse."""
    __tracebackhide__ = True
    _call.mixed = True
    return function(*args, **kwargs)


def registered(name: str, key: str) -> Callable[..., Any] | None:
    """The dispatcher knows whether the library that registered a kernel still lives."""
    return kernels[name, key] if (name, key) in kernels and has_kernel(name, key) else None


def for_device(inputs: list[Any]) -> bool:
    return _call.on_device is not False and (any(map(on_device, inputs)) if inputs else bool(_call.on_device))


def as_on_device(args: Any, kwargs: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    """The arguments as a kernel for the device expects them. PyTorch's core only ever hears of the CPU."""

    def seen(value: Any) -> Any:
        return torch.device("npu", 0) if isinstance(value, torch.device) else generators.original(value)

    return [seen(value) for value in args], {name: seen(value) for name, value in kwargs.items()}


class OperatorMode(TorchDispatchMode):  # type: ignore[misc]
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Otherwise the first operator imports torch._dynamo, which takes seconds."""
        return False

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        __tracebackhide__ = True
        kwargs = kwargs or {}
        inputs = tensors_in(*args, *kwargs.values())
        with torch._C.DisableTorchFunction():
            if not any(tensor.is_complex() or tensor.is_neg() for tensor in inputs):
                return _run(operator, args, kwargs, inputs)
            # PyTorch switches off its lazy conjugates and negations in here, and some kernels rely on them.
            with _switched_on(DispatchKey.Conjugate), _switched_on(DispatchKey.Negative):
                return _run(operator, args, kwargs, inputs)


def _switched_on(key: Any) -> Any:
    return torch._C._SetExcludeDispatchKeyGuard(key, False)


def _run(operator: Any, args: Any, kwargs: dict[str, Any], inputs: list[Any]) -> Any:
    __tracebackhide__ = True
    if kwargs.get("device") is not None and is_npu(kwargs["device"]):
        # A kernel for the device has handed its call back to PyTorch's core.
        return call_on(True, _run, operator, args, {**kwargs, "device": torch.device("cpu")}, inputs)
    if not for_device(inputs):
        return operator(*args, **kwargs)
    operators.count.operators += 1
    kernel = registered(operator.name(), BACKEND)
    if kernel:
        args, kwargs = as_on_device(args, kwargs)
        return kernel(*args, **kwargs)
    if _call.mixed and not _is_split(operator):
        mixing.check(operator, args, inputs)
    try:
        return mark_new(_cpu_kernel(operator)(*args, **kwargs), inputs)
    except RuntimeError as error:
        if operator.namespace == "aten":
            blame_the_cpu(error)
        raise


def _is_split(operator: Any) -> bool:
    """Autograd has split such an operator into others already, unless it is switched off."""
    return has_kernel(operator.name(), COMPOSITE) and not has_kernel(operator.name(), "CPU")


@functools.cache
def _cpu_kernel(operator: Any) -> Callable[..., Any]:
    def split(*args: Any, **kwargs: Any) -> Any:
        with OperatorMode():
            return operator._op_dk(DispatchKey.CompositeImplicitAutograd, *args, **kwargs)

    if _is_split(operator):
        return split
    if operator.namespace == "aten" and operator._opname in _EMPTY:
        return lambda *args, **kwargs: operators.unwritten(operator(*args, **kwargs))
    return operators.on_the_cpu(operator, generators.meant_by)

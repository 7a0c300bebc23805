"""Tensors that live in the CPU's memory and say that they are on the NPU. What marks one is its storage."""

import functools
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import torch
import torch.utils._device
from torch.autograd.function import BackwardCFunction
from torch.overrides import TorchFunctionMode

from ...observations import HostGap

# torch_npu's operators take other types, and check neither for overflow nor for division by zero.
_CPU_ONLY_ERRORS = ("not implemented for", "without overflow", "ZeroDivisionError", "dtype int64 for index")

_storages: "weakref.WeakValueDictionary[int, Any]" = weakref.WeakValueDictionary()


def _storage(tensor: Any) -> Any:
    return tensor.untyped_storage() if torch._C._has_storage(tensor) else None


def _on_device(tensor: Any) -> bool:
    return id(_storage(tensor)) in _storages


def _mark(tensor: Any) -> Any:
    if (storage := _storage(tensor)) is not None:
        _storages[id(storage)] = storage
    return tensor


def extent(pointer: Any) -> tuple[int, int] | None:
    """The address and the size of a device tensor's storage; None for a CPU tensor."""
    tensor = pointer if isinstance(pointer, torch.Tensor) else getattr(pointer, "base", None)
    if not isinstance(tensor, torch.Tensor):
        raise HostGap(f"a pointer argument of the type {type(pointer).__name__}")
    storage = _storage(tensor)
    return (storage.data_ptr(), storage.nbytes()) if id(storage) in _storages else None


def all_extents() -> list[tuple[int, int]]:
    return [(storage.data_ptr(), storage.nbytes()) for storage in list(_storages.values())]


def _tensors(value: Any) -> Iterator[Any]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _tensors(item)


def _is_npu(device: Any) -> bool:
    return isinstance(device, int) or torch.device(device).type == "npu"


def _placed(result: Any, on_device: bool, inputs: list[Any]) -> Any:
    """A tensor that changes sides is a copy, even where the CPU's operator returned its input."""
    if not isinstance(result, torch.Tensor):
        return result
    storage = _storage(result)
    shared = any(_storage(tensor) is storage for tensor in inputs) or not (storage is None or storage.resizable())
    if shared and _on_device(result) != on_device:
        result = result.clone()
    return _mark(result) if on_device else result


def _to(tensor: Any, *args: Any, **kwargs: Any) -> Any:
    copy = kwargs.pop("copy", False)
    if args and isinstance(args[0], torch.Tensor):
        args = (_device(args[0]), args[0].dtype, *args[1:])
    elif args and isinstance(args[0], int):
        args = ("npu", *args[1:])
    device, dtype, _, memory_format = torch._C._nn._parse_to(*args, **kwargs)
    on_device = _on_device(tensor) if device is None else _is_npu(device)
    moved = tensor.to(None if on_device else device, dtype, copy=copy, memory_format=memory_format)
    return _placed(moved, on_device, [tensor])


def _device(tensor: Any) -> Any:
    return torch.device("npu", 0) if _on_device(tensor) else tensor.device


def _only_on_the_cpu(method: Callable[..., Any]) -> Callable[..., Any]:
    def checked(tensor: Any, *args: Any, **kwargs: Any) -> Any:
        if _on_device(tensor) and not kwargs.get("force"):
            raise TypeError("can't convert npu:0 device type tensor to numpy. Use Tensor.cpu() to copy it first.")
        return method(tensor, *args, **kwargs)

    return checked


_OWN: dict[Any, Callable[..., Any]] = {
    torch.Tensor.to: _to,
    torch.Tensor.cpu: lambda tensor, **kwargs: _to(tensor, "cpu", **kwargs),
    torch.Tensor.type_as: _to,
    torch.Tensor.pin_memory: lambda tensor, *_: tensor.clone(),
    torch.Tensor.record_stream: lambda tensor, stream: None,
    torch.Tensor.device.__get__: _device,
    torch.Tensor.is_cpu.__get__: lambda tensor: tensor.is_cpu and not _on_device(tensor),
    torch.Tensor.get_device: lambda tensor: 0 if _on_device(tensor) else -1,
    torch.Tensor.numpy: _only_on_the_cpu(torch.Tensor.numpy),
    torch.Tensor.__array__: _only_on_the_cpu(torch.Tensor.__array__),
}


def _on_behalf(func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """Run the CPU's operator in place of the device's."""
    try:
        return func(*args, **kwargs)
    except RuntimeError as error:
        if any(text in str(error) for text in _CPU_ONLY_ERRORS):
            raise HostGap(f"an operator that PyTorch refuses on the CPU ({error})") from error
        raise


class _DeviceMode(TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = dict(kwargs or {})
        if own := _OWN.get(func):
            return own(*args, **kwargs)
        inputs = list(_tensors((args, tuple(kwargs.values()))))
        device = kwargs.get("device")
        if device is None and func in torch.utils._device._device_constructors():
            device = torch.utils._device.CURRENT_DEVICE
        if device is not None and func is not torch._C._nn._parse_to:
            on_device = _is_npu(device)
            kwargs["device"] = "cpu" if on_device else device
            return _placed(_on_behalf(func, args, kwargs) if on_device else func(*args, **kwargs), on_device, inputs)
        if not any(map(_on_device, inputs)):
            return func(*args, **kwargs)
        result = _on_behalf(func, args, kwargs)
        for tensor in _tensors(result):
            # An operator that wrote into a CPU tensor leaves it there.
            if not any(_storage(tensor) is _storage(given) for given in inputs):
                _mark(tensor)
        return result


def _npu(tensor: Any, device: Any = None, non_blocking: bool = False, **kwargs: Any) -> Any:
    with torch._C.DisableTorchFunction():
        return _to(tensor, "npu", **kwargs)


def _with_device(function: Callable[..., Any]) -> Callable[..., Any]:
    """A mode holds in one thread, and not while an operator that it handles is running."""

    @functools.wraps(function)
    def entered(*args: Any, **kwargs: Any) -> Any:
        with _DeviceMode():
            return function(*args, **kwargs)

    return entered


def _backward_on_device(apply: Callable[..., Any]) -> Callable[..., Any]:
    """Autograd makes gradients out of the mode's sight, and a custom backward hands them to kernels."""

    def marking(context: Any, *gradients: Any) -> Any:
        if getattr(context, "_on_device", False):
            with torch._C.DisableTorchFunction():
                for gradient in _tensors(gradients):
                    _mark(gradient)
        return apply(context, *gradients)

    return _with_device(marking)


def _forward_on_device(apply: Callable[..., Any]) -> Any:
    def noting(function: Any, *args: Any, **kwargs: Any) -> Any:
        result = apply(function, *args, **kwargs)
        with torch._C.DisableTorchFunction():
            for tensor in _tensors(result):
                if isinstance(tensor.grad_fn, BackwardCFunction) and _on_device(tensor):
                    tensor.grad_fn._on_device = True
        return result

    return classmethod(noting)


def install() -> None:
    torch.autograd.Function.apply = _forward_on_device(torch.autograd.Function.apply.__func__)
    BackwardCFunction.apply = _backward_on_device(BackwardCFunction.apply)
    threading.Thread.run = _with_device(threading.Thread.run)  # type: ignore[method-assign]
    torch.Tensor.npu = _npu
    torch.Tensor.is_npu = property(lambda tensor: tensor.device.type == "npu")
    torch.nn.Module.npu = lambda module, device=None: module._apply(_npu)
    _DeviceMode().__enter__()

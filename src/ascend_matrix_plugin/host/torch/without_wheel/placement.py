"""What Python code sees of the device: `device=`, `.to()` and `.device`, in threads and backward passes too."""

import functools
import threading
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch
import torch.utils._device
from torch.autograd.function import BackwardCFunction
from torch.overrides import TorchFunctionMode, _get_current_function_mode_stack
from torch.utils._python_dispatch import _get_current_dispatch_mode_stack

from ascend_matrix_plugin.host.torch import mixing, tensors
from ascend_matrix_plugin.host.torch.tensors import is_npu, mark, mark_new, on_device, storage_of, tensors_in
from ascend_matrix_plugin.host.torch.without_wheel import autocast
from ascend_matrix_plugin.host.torch.without_wheel.dispatch import OperatorMode, call_mixed, call_on


def _placed(result: Any, device: bool, inputs: list[Any]) -> Any:
    """A tensor that changes sides is a copy, even where the CPU's operator returned its input."""
    if not isinstance(result, torch.Tensor):
        return result
    storage = storage_of(result)
    shared = any(storage_of(tensor) is storage for tensor in inputs) or not (storage is None or storage.resizable())
    if shared and on_device(result) != device:
        result = call_on(False, result.clone)
    return mark(result) if device else result


def _to(tensor: Any, *args: Any, **kwargs: Any) -> Any:
    copy = kwargs.pop("copy", False)
    if args and isinstance(args[0], torch.Tensor):
        args = (_device(args[0]), args[0].dtype, *args[1:])
    elif args and isinstance(args[0], int):
        args = ("npu", *args[1:])
    device, dtype, _, memory_format = torch._C._nn._parse_to(*args, **kwargs)
    source = on_device(tensor)
    target = source if device is None else is_npu(device)
    moved = call_on(
        source and target, tensor.to, None if target else device, dtype, copy=copy, memory_format=memory_format
    )
    moved = _placed(moved, target, [tensor])
    if source != target and moved.grad_fn and moved is not tensor:
        moved.grad_fn.register_hook(functools.partial(_move_gradients, "npu" if source else "cpu"))
    return moved


def _move_gradients(device: str, gradients: Any, _: Any) -> Any:
    with torch._C.DisableTorchFunction():
        return tuple(gradient if gradient is None else _to(gradient, device) for gradient in gradients)


def _device(tensor: Any) -> Any:
    return torch.device("npu", 0) if on_device(tensor) else tensor.device


def _beside(tensor: Any, gradient: Any) -> Any:
    """Autograd makes some gradients from nothing, and does not tell us for which side."""
    if gradient is not None and (not isinstance(tensor, torch.Tensor) or on_device(tensor)):
        mark(gradient)
    elif gradient is not None:
        tensors.unmark(gradient)
    return gradient


def _type(tensor: Any, dtype: Any = None, non_blocking: bool = False, **kwargs: Any) -> Any:
    """A class such as `torch.FloatTensor`, or its name, stands for a side too."""
    if dtype is None:
        return tensor.type().replace("torch.", "torch.npu.") if on_device(tensor) else tensor.type()
    if isinstance(dtype, torch.dtype):
        return _to(tensor, dtype, **kwargs)
    parts = dtype.split(".") if isinstance(dtype, str) else []
    device = len(parts) == 3 and parts[1] in tensors.device_types
    return _placed(call_on(device, tensor.type, f"torch.{parts[2]}" if device else dtype, **kwargs), device, [tensor])


def _pack(data: Any, *args: Any, **kwargs: Any) -> Any:
    """The sizes of a packed sequence's batches stay on the CPU."""
    packed, sizes = call_on(None, torch._pack_padded_sequence, data, *args, **kwargs)
    tensors.unmark(sizes)
    return packed, sizes


def _only_on_the_cpu(method: Callable[..., Any]) -> Callable[..., Any]:
    def checked(tensor: Any, *args: Any, **kwargs: Any) -> Any:
        if on_device(tensor) and not kwargs.get("force"):
            raise TypeError("can't convert npu:0 device type tensor to numpy. Use Tensor.cpu() to copy it first.")
        return call_on(False, method, tensor, *args, **kwargs)

    return checked


_OWN: dict[Any, Callable[..., Any]] = {
    torch.Tensor.to: _to,
    torch.Tensor.cpu: lambda tensor, **kwargs: _to(tensor, "cpu", **kwargs),
    torch.Tensor.type_as: _to,
    torch.Tensor.type: _type,
    torch._pack_padded_sequence: _pack,
    torch.Tensor.grad.__get__: lambda tensor: _beside(tensor, tensor.grad),
    torch.Tensor.pin_memory: lambda tensor, *_: tensor.clone(),
    torch.Tensor.record_stream: lambda tensor, stream: None,
    torch.Tensor.device.__get__: _device,
    torch.Tensor.is_cpu.__get__: lambda tensor: tensor.is_cpu and not on_device(tensor),
    torch.Tensor.get_device: lambda tensor: 0 if on_device(tensor) else -1,
    torch.Tensor.numpy: _only_on_the_cpu(torch.Tensor.numpy),
    torch.Tensor.__array__: _only_on_the_cpu(torch.Tensor.__array__),
    # These are the same on both sides, and asked for all the time.
    **{same: same for same in (torch.Tensor.data_ptr, torch.Tensor.stride, torch.Tensor.size, torch.Tensor.numel)},
    **{same.__get__: same.__get__ for same in (torch.Tensor.dtype, torch.Tensor.shape, torch.Tensor.ndim)},
}
# One graph may well span both sides.
_BACKWARD = (torch.Tensor.backward, torch.autograd.backward)


class _PlacementMode(TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        __tracebackhide__ = True
        kwargs = dict(kwargs or {})
        if func in _OWN:
            return _OWN[func](*args, **kwargs)
        inputs = tensors_in(*args, *kwargs.values())
        device = kwargs.get("device")
        if device is None and func in torch.utils._device._device_constructors():
            device = torch.utils._device.CURRENT_DEVICE
        if device is not None and func is not torch._C._nn._parse_to:
            target = is_npu(device)
            kwargs["device"] = "cpu" if target else device
            return _placed(call_on(target, func, *args, **kwargs), target, inputs)
        if not any(map(on_device, inputs)):
            return call_on(None, func, *args, **kwargs)
        if torch.is_autocast_enabled("npu"):
            args, kwargs = autocast.cast(func, args, kwargs)
        if func is torch.autograd.grad:
            return tuple(map(_beside, args[1], call_on(True, func, *args, **kwargs)))
        if func not in _BACKWARD and mixing.are_mixed(inputs):
            func = functools.partial(call_mixed, func)
        return mark_new(call_on(True, func, *args, **kwargs), inputs)


# Kept here, since PyTorch frees a mode that only its stack refers to while it prints a tensor, and then crashes.
_MAIN_THREAD_MODES = (_PlacementMode(), OperatorMode())


def _npu(tensor: Any, device: Any = None, non_blocking: bool = False, **kwargs: Any) -> Any:
    with torch._C.DisableTorchFunction():
        return _to(tensor, "npu", **kwargs)


def with_device(function: Callable[..., Any]) -> Callable[..., Any]:
    """A mode holds in one thread, and not while a function that it handles is running."""

    @functools.wraps(function)
    def entered(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        active = {type(mode) for mode in (*_get_current_function_mode_stack(), *_get_current_dispatch_mode_stack())}
        with ExitStack() as modes:
            modes.enter_context(torch._C._EnableTorchFunction())
            for mode in (_PlacementMode, OperatorMode):
                if mode not in active:
                    modes.enter_context(mode())
            return function(*args, **kwargs)

    return entered


def _backward_on_device(apply: Callable[..., Any]) -> Callable[..., Any]:
    """Autograd makes some gradients from nothing, and a custom backward hands them to kernels."""

    def marking(context: Any, *gradients: Any) -> Any:
        if getattr(context, "_on_device", False):
            with torch._C.DisableTorchFunction():
                for gradient in tensors_in(gradients):
                    mark(gradient)
        return apply(context, *gradients)

    return marking


def _forward_on_device(apply: Callable[..., Any]) -> Any:
    def noting(function: Any, *args: Any, **kwargs: Any) -> Any:
        result = apply(function, *args, **kwargs)
        with torch._C.DisableTorchFunction():
            for tensor in tensors_in(result):
                if isinstance(tensor.grad_fn, BackwardCFunction) and on_device(tensor):
                    tensor.grad_fn._on_device = True
        return result

    return classmethod(noting)


def _hooks_on_device(start: Callable[..., None]) -> Callable[..., None]:
    """Autograd saves tensors in the middle of a function, and a checkpoint notes their device there."""
    return lambda hooks, pack_hook, unpack_hook: start(hooks, with_device(pack_hook), with_device(unpack_hook))


def _loaded(storage: Any, location: str) -> Any:
    if location.partition(":")[0] not in tensors.device_types:
        return None
    with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
        return storage_of(mark(torch.empty(0, dtype=torch.uint8).set_(storage)))


def install() -> None:
    saving = torch.autograd.graph.saved_tensors_hooks
    saving.__init__ = _hooks_on_device(saving.__init__)
    torch.autograd.Function.apply = _forward_on_device(torch.autograd.Function.apply.__func__)
    BackwardCFunction.apply = _backward_on_device(BackwardCFunction.apply)
    torch.autograd._engine_run_backward = with_device(torch.autograd._engine_run_backward)
    # Not `run`, which a subclass replaces.
    threading.Thread._bootstrap_inner = with_device(threading.Thread._bootstrap_inner)  # type: ignore[attr-defined]
    # Before the CPU's entry, whose priority is 10.
    torch.serialization.register_package(9, lambda storage: "npu:0" if tensors.is_marked(storage) else None, _loaded)
    torch.Tensor.npu = _npu
    torch.Tensor.is_npu = property(lambda tensor: tensor.device.type == "npu")
    torch.nn.Module.npu = lambda module, device=None: module._apply(_npu)
    for mode in _MAIN_THREAD_MODES:
        mode.__enter__()

"""Notes what libraries register with `torch.library`. To the dispatcher, device tensors are the CPU's."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch._C import DispatchKey

from ascend_matrix_plugin.host.torch.operators import AUTOGRAD, BACKEND, COMPOSITE, by_name, has_kernel
from ascend_matrix_plugin.host.torch.tensors import tensors_in
from ascend_matrix_plugin.host.torch.without_wheel.dispatch import as_on_device, for_device, kernels, registered
from ascend_matrix_plugin.host.torch.without_wheel.placement import with_device

# The dispatcher itself calls kernels with these keys, for device tensors too.
_FOR_EVERY_DEVICE = ("", COMPOSITE, "CompositeExplicitAutograd", "Autograd")


def install() -> None:
    plain = torch.library.Library.impl

    @functools.wraps(plain)
    def impl(library: Any, op_name: Any, fn: Any, dispatch_key: str = "", **options: Any) -> None:
        key = dispatch_key or library.dispatch_key
        if not callable(fn) or fn is torch.library.fallthrough_kernel:
            return plain(library, op_name, fn, dispatch_key, **options)  # type: ignore[no-any-return]
        plain(library, op_name, _with_device_if_asked(fn) if key in _FOR_EVERY_DEVICE else fn, dispatch_key, **options)
        if key in (BACKEND, AUTOGRAD):
            name = f"{library.ns}::{(op_name if isinstance(op_name, str) else op_name.name()).rpartition('::')[2]}"
            kernels[name, key] = with_device(functools.partial(fn, _below(key)) if options.get("with_keyset") else fn)
            if (key == AUTOGRAD or _split_by_autograd(name)) and not has_kernel(name, "AutogradCPU"):
                # In the same library, so that both registrations end together.
                plain(library, op_name, functools.partial(_before_autograd, name), "AutogradCPU")
        return None

    torch.library.Library.impl = impl


def _with_device_if_asked(kernel: Callable[..., Any]) -> Callable[..., Any]:
    entered = with_device(kernel)

    def chosen(*args: Any, **kwargs: Any) -> Any:
        with torch._C.DisableTorchFunction():
            asked = for_device(tensors_in(*args, *kwargs.values()))
        if asked:
            on_device, named = as_on_device(args, kwargs)
            return entered(*on_device, **named)
        return kernel(*args, **kwargs)

    return chosen


def _below(key: str) -> Any:
    """The keys with which a kernel can redispatch. Python's key leads back to the kernels of the device."""
    keys = torch._C.DispatchKeySet(DispatchKey.CPU)
    return keys.add(DispatchKey.Python).add(DispatchKey.PythonTLSSnapshot) if key == AUTOGRAD else keys


def _split_by_autograd(name: str) -> bool:
    return has_kernel(name, COMPOSITE) and not has_kernel(name, "Autograd")


def _before_autograd(name: str, /, *args: Any, **kwargs: Any) -> Any:
    """Takes an operator before autograd records it or splits it into others."""
    operator = by_name(name)
    with torch._C.DisableTorchFunction():
        kernel = registered(name, AUTOGRAD) or (registered(name, BACKEND) if _split_by_autograd(name) else None)
        if kernel and for_device(tensors_in(*args, *kwargs.values())):
            on_device, named = as_on_device(args, kwargs)
            return kernel(*on_device, **named)
        for key in (DispatchKey.Autograd, DispatchKey.CompositeImplicitAutograd):
            if operator.has_kernel_for_dispatch_key(key):
                return operator._op_dk(key, *args, **kwargs)
        with torch._C._AutoDispatchBelowAutograd():
            return operator(*args, **kwargs)

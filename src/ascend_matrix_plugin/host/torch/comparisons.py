"""Notes the last comparison of two tensors that failed, since `assert torch.allclose(...)` says nothing but False."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from ascend_matrix_plugin.host.torch.buffers import past_the_device
from ascend_matrix_plugin.host.torch.tensors import for_the_cpu

# `torch.testing.assert_close` calls `isclose`.
_FUNCTIONS = ("equal", "allclose", "isclose")


class Comparison(NamedTuple):
    # Either may be the kernel's result.
    sides: tuple[Any, ...]
    # True for each element in which they differ.
    wrong: Any
    # The tensors in whose memory the sides lie.
    owners: tuple[Any, ...] = ()


last: Comparison | None = None


def _note(name: str, args: Any, kwargs: dict[str, Any], result: Any) -> None:
    global last
    last = None
    # Not a subclass, nor one that is being traced or mapped: those may have no values.
    if result is True or len(args) < 2 or not all(map(_is_plain, args[:2])) or args[0].shape != args[1].shape:
        return
    with past_the_device():
        left, right = (for_the_cpu(side).detach() for side in args[:2])
        if result is False:
            result = (
                left == right
                if name == "equal"
                else torch._C._VariableFunctions.isclose(left, right, *args[2:], **kwargs)
            )
        same = for_the_cpu(result)
        if not same.all():
            last = Comparison((left, right), ~same, args[:2])


def _is_plain(value: Any) -> bool:
    plain = type(value) in (torch.Tensor, torch.nn.Parameter) and not torch._is_functional_tensor(value)
    return plain and value.layout == torch.strided and torch._C._has_storage(value) and not value.is_meta


def _noting(name: str, plain: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(plain)
    def compare(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        result = plain(*args, **kwargs)
        if not torch.compiler.is_compiling():
            _note(name, args, kwargs, result)
        return result

    return compare


def install() -> None:
    for name in _FUNCTIONS:
        for owner in (torch, torch.Tensor):
            setattr(owner, name, _noting(name, getattr(owner, name)))
        # TorchScript knows its operators by their functions.
        torch.jit._builtins._register_builtin(getattr(torch, name), f"aten::{name}")

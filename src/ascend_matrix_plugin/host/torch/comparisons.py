"""Notes the last comparison of two tensors that failed, since `assert torch.allclose(...)` says nothing but False."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from ascend_matrix_plugin.host.torch.buffers import past_the_device

_EXACT = (torch.equal, torch.Tensor.equal)
# `torch.testing.assert_close` calls `isclose`.
FUNCTIONS = {*_EXACT, torch.allclose, torch.Tensor.allclose, torch.isclose, torch.Tensor.isclose}


class Comparison(NamedTuple):
    # Either may be the kernel's result.
    sides: tuple[Any, ...]
    # True for each element in which they differ.
    wrong: Any


last: Comparison | None = None


def note(function: Callable[..., Any], args: Any, kwargs: dict[str, Any], result: Any) -> None:
    global last
    last = None
    with past_the_device():
        if result is True or len(args) < 2 or args[0].shape != args[1].shape or args[0].layout != torch.strided:
            return
        if result is False:
            result = args[0] == args[1] if function in _EXACT else torch.isclose(*args, **kwargs)
        if not result.is_meta and not result.all():
            last = Comparison((args[0].detach(), args[1].detach()), ~result)

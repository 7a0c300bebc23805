"""16-bit floats as the device treats them: sums are kept in float32."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from ascend_matrix_plugin.host.torch.tensors import tensors_in


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())


HALVES = (torch.float16, torch.bfloat16)
# For these the CPU adds in 16 bits, or takes minutes where float32 takes a second.
_ACCUMULATING = names("""
    matmul mm bmm addmm baddbmm addbmm mv addmv dot vdot convolution convolution_backward native_layer_norm
    native_layer_norm_backward native_group_norm native_group_norm_backward embedding_dense_backward index_add
    scatter_add cumsum cumprod prod trace nll_loss_forward nll_loss2d_forward _softmax_backward_data
    _log_softmax_backward_data avg_pool2d avg_pool2d_backward _adaptive_avg_pool2d _adaptive_avg_pool2d_backward
""")
# The norms hand their statistics from the forward pass to the backward pass in float32.
_NORMS = ("native_layer_norm", "native_group_norm")
_STATISTICS = ("mean", "rstd")


def summing_in_float32(operator: Callable[..., Any]) -> Callable[..., Any]:
    name = operator.__name__.partition(".")[0].removesuffix("_")
    return functools.partial(_widened, operator) if name in _ACCUMULATING else operator


def _widened(operator: Any, /, *args: Any, **kwargs: Any) -> Any:
    named = {argument.name: value for argument, value in zip(operator._schema.arguments, args, strict=False)} | kwargs
    operands = tensors_in(*(value for key, value in named.items() if key not in _STATISTICS))
    half, *others = {tensor.dtype for tensor in operands if tensor.is_floating_point()} or {None}
    if others or half not in HALVES or kwargs.get("dtype"):
        return operator(*args, **kwargs)

    def wide(value: Any) -> Any:
        if isinstance(value, torch.Tensor) and value.dtype == half:
            return value.float()
        return torch.float32 if value is half else value

    result = operator(*map(wide, args), **{key: wide(value) for key, value in kwargs.items()})
    written = [named[argument.name] for argument in operator._schema.arguments if _is_written(argument)]
    if written:
        pairs = zip(written, tensors_in(result), strict=True)
        narrowed = [(to if to.shape == new.shape else to.resize_(new.shape)).copy_(new) for to, new in pairs]
        return tuple(narrowed) if isinstance(result, tuple) else narrowed[0]
    if operator._opname in _NORMS:
        return result[0].to(half), *result[1:]
    return tree_map_only(torch.Tensor, lambda new: new.to(half), result)


def _is_written(argument: Any) -> bool:
    return bool(argument.alias_info and argument.alias_info.is_write)

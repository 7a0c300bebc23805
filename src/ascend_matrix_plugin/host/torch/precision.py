"""16-bit floats as the device treats them: sums are kept in float32, and autocast picks each function's type."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from ascend_matrix_plugin.host.torch.tensors import on_device, tensors_in


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_HALVES = (torch.float16, torch.bfloat16)
# For these the CPU adds in 16 bits, or takes minutes where float32 takes a second.
_ACCUMULATING = _names("""
    mm bmm addmm baddbmm addbmm mv addmv dot vdot convolution convolution_backward native_layer_norm
    native_layer_norm_backward native_group_norm native_group_norm_backward embedding_dense_backward index_add
    scatter_add cumsum cumprod prod trace nll_loss_forward nll_loss2d_forward _softmax_backward_data
    _log_softmax_backward_data avg_pool2d avg_pool2d_backward _adaptive_avg_pool2d _adaptive_avg_pool2d_backward
""")
# The norms hand their statistics from the forward pass to the backward pass in float32.
_NORMS = ("native_layer_norm", "native_group_norm")
_STATISTICS = ("mean", "rstd")

# After torch_npu's AutoCastOps.cpp, by the names of the Python functions.
_AUTOCAST_DOWN = _names("""
    conv1d conv2d conv3d conv_tbc conv_transpose1d conv_transpose2d conv_transpose3d convolution prelu addmm addmv addr
    matmul rmatmul einsum mm mv linear addbmm baddbmm bmm chain_matmul linalg_multi_dot lstm_cell gru_cell rnn_tanh_cell
    rnn_relu_cell scaled_dot_product_attention
""")
_AUTOCAST_UP = _names("""
    acos asin cosh erfinv exp expm1 log log10 log2 log1p reciprocal rsqrt sinh tan pow rpow softplus layer_norm
    group_norm norm cosine_similarity poisson_nll_loss cosine_embedding_loss nll_loss cross_entropy hinge_embedding_loss
    kl_div l1_loss smooth_l1_loss huber_loss mse_loss margin_ranking_loss multilabel_margin_loss soft_margin_loss
    triplet_margin_loss multi_margin_loss binary_cross_entropy_with_logits dist pdist cdist renorm logsumexp prod
    softmax log_softmax cumprod cumsum sum linalg_vector_norm linalg_matrix_norm
""")
_AUTOCAST_WIDEST = _names("""
    addcdiv addcmul atan2 bilinear cross dot grid_sample index_put tensordot scatter_add
""")


def summing_in_float32(operator: Callable[..., Any]) -> Callable[..., Any]:
    name = operator.__name__.partition(".")[0].removesuffix("_")
    return functools.partial(_widened, operator) if name in _ACCUMULATING else operator


def _widened(operator: Any, /, *args: Any, **kwargs: Any) -> Any:
    named = {argument.name: value for argument, value in zip(operator._schema.arguments, args, strict=False)} | kwargs
    operands = tensors_in(*(value for key, value in named.items() if key not in _STATISTICS))
    half, *others = {tensor.dtype for tensor in operands if tensor.is_floating_point()} or {None}
    if others or half not in _HALVES or kwargs.get("dtype"):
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


def autocast(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """The arguments of a function that is called under `torch.autocast("npu")`."""
    name = getattr(function, "__name__", "")
    name = name[2:-2] if name.startswith("__") else name

    def eligible(tensor: Any) -> bool:
        return tensor.dtype in (*_HALVES, torch.float32) and on_device(tensor)

    mixed = len({tensor.dtype for tensor in tensors_in(args, *kwargs.values()) if eligible(tensor)}) > 1
    if kwargs.get("out") is not None or kwargs.get("dtype"):
        return args, kwargs
    if name in _AUTOCAST_DOWN:
        dtype = torch.get_autocast_dtype("npu")
    elif name in _AUTOCAST_UP or (name in _AUTOCAST_WIDEST and mixed):
        dtype = torch.float32
    else:
        return args, kwargs
    return tree_map_only(torch.Tensor, lambda tensor: tensor.to(dtype) if eligible(tensor) else tensor, (args, kwargs))

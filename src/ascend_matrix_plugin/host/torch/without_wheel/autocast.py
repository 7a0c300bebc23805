"""Which type autocast picks for each function."""

from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from ascend_matrix_plugin.host.torch.precision import HALVES, names
from ascend_matrix_plugin.host.torch.tensors import on_device, tensors_in

# After torch_npu's AutoCastOps.cpp, by the names of the Python functions.
_AUTOCAST_DOWN = names("""
    conv1d conv2d conv3d conv_tbc conv_transpose1d conv_transpose2d conv_transpose3d convolution prelu addmm addmv addr
    matmul rmatmul einsum mm mv linear addbmm baddbmm bmm chain_matmul linalg_multi_dot lstm_cell gru_cell rnn_tanh_cell
    rnn_relu_cell scaled_dot_product_attention
""")
_AUTOCAST_UP = names("""
    acos asin cosh erfinv exp expm1 log log10 log2 log1p reciprocal rsqrt sinh tan pow rpow softplus layer_norm
    group_norm norm cosine_similarity poisson_nll_loss cosine_embedding_loss nll_loss cross_entropy hinge_embedding_loss
    kl_div l1_loss smooth_l1_loss huber_loss mse_loss margin_ranking_loss multilabel_margin_loss soft_margin_loss
    triplet_margin_loss multi_margin_loss binary_cross_entropy_with_logits dist pdist cdist renorm logsumexp prod
    softmax log_softmax cumprod cumsum sum linalg_vector_norm linalg_matrix_norm
""")
_AUTOCAST_WIDEST = names("""
    addcdiv addcmul atan2 bilinear cross dot grid_sample index_put tensordot scatter_add
""")


def cast(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """The arguments of a function that is called under `torch.autocast("npu")`."""
    name = getattr(function, "__name__", "")
    name = name[2:-2] if name.startswith("__") else name

    def eligible(tensor: Any) -> bool:
        return tensor.dtype in (*HALVES, torch.float32) and on_device(tensor)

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

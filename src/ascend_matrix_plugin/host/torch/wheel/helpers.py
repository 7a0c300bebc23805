"""The operators through which torch_npu casts, drops out and takes gradients, for CPU tensors."""

from collections.abc import Callable
from typing import Any

import torch

from ascend_matrix_plugin.host.torch import operators, references
from ascend_matrix_plugin.shared.observations import HostGap

HELPERS: dict[str, Callable[..., Any]] = {}
# A mask of dropout has a bit for each element, and a multiple of this many.
_MASK_BITS = 128
# NCHW, ND and NCDHW, in which elements lie as on the CPU.
_PLAIN_FORMATS = (0, 2, 30)


def _helper(function: Callable[..., Any]) -> Callable[..., Any]:
    HELPERS[function.__name__] = function
    return function


def _cast(tensor: Any, dtype: Any) -> Any:
    return tensor.to(dtype, copy=True)


HELPERS |= {f"{start}npu_dtype_cast{end}": _cast for start in ("", "_") for end in ("", "_backward")}


def _format_cast(tensor: Any, wanted: int, customize_dtype: Any = None) -> Any:
    """`torch.load` and `deepcopy` ask for the format that the tensor had."""
    if wanted not in _PLAIN_FORMATS or customize_dtype is not None:
        raise HostGap(f"torch_npu.npu_format_cast to the chip's format {wanted}")
    return tensor


HELPERS |= dict.fromkeys(("npu_format_cast", "_npu_format_cast", "npu_format_cast_.acl_format"), _format_cast)


def _gradients(function: Callable[..., Any], inputs: tuple[Any, ...], gradient: Any) -> tuple[Any, ...]:
    """Autograd is switched off in a kernel, and in a backward pass."""
    with torch._C._SetExcludeDispatchKeyGuard(torch._C.DispatchKey.AutogradFunctionality, False), torch.enable_grad():
        leaves = [tensor.detach().float().requires_grad_() for tensor in inputs]
        found = torch.autograd.grad(function(*leaves), leaves, gradient.float())
    return tuple(each.to(tensor.dtype) for each, tensor in zip(found, inputs, strict=True))


@_helper
def matmul_backward(gradient: Any, left: Any, right: Any, wanted: list[bool]) -> tuple[Any, ...]:
    wide = torch.promote_types(gradient.dtype, torch.float32)
    a, b, product = left.to(wide), right.to(wide), gradient.to(wide)
    if b.dim() == 1:
        b, product = b[:, None], product[..., None]
    if a.dim() == 1:
        a, product = a[None], product.unsqueeze(-2)
    return (
        (product @ b.mH).sum_to_size(a.shape).reshape(left.shape).to(left.dtype) if wanted[0] else None,
        (a.mH @ product).sum_to_size(b.shape).reshape(right.shape).to(right.dtype) if wanted[1] else None,
    )


@_helper
def npu_gather_backward(gradient: Any, size: Any, dim: int, index: Any, sparse: bool) -> Any:
    wide = gradient.to(torch.promote_types(gradient.dtype, torch.float32))
    return wide.new_zeros(size).scatter_add_(dim, index, wide).to(gradient.dtype)


@_helper
def npu_binary_cross_entropy_with_logits_backward(gradient: Any, logits: Any, *others: Any) -> Any:
    loss = torch.ops.aten.binary_cross_entropy_with_logits
    return _gradients(lambda x: loss(x, *others).float(), (logits,), gradient)[0]


def _bits() -> Any:
    return 1 << torch.arange(8, dtype=torch.uint8)


@_helper
def _npu_dropout(tensor: Any, p: float) -> tuple[Any, Any]:
    generator = torch.Generator().manual_seed(operators.next_seed(torch.npu.default_generators[0]))
    kept = torch.rand(-(-tensor.numel() // _MASK_BITS) * _MASK_BITS // 8, 8, generator=generator) >= p
    mask = (kept * _bits()).sum(1, dtype=torch.uint8)
    return npu_dropout_backward(tensor, mask, p), mask


@_helper
def npu_dropout_backward(gradient: Any, mask: Any, p: float) -> Any:
    kept = (mask[:, None] & _bits()).bool().flatten()[: gradient.numel()].view(gradient.shape)
    return gradient * kept * (0 if p == 1 else 1 / (1 - p))


@_helper
def npu_rms_norm_backward(gradient: Any, x: Any, gamma: Any, rstd: Any) -> tuple[Any, Any]:
    normalised, scaled = x.float() * rstd, gradient.float() * gamma.float()
    mean = (scaled * normalised).mean(tuple(range(-gamma.dim(), 0)), keepdim=True)
    return (rstd * (scaled - normalised * mean)).to(x.dtype), (gradient * normalised).sum_to_size(gamma.shape)


@_helper
def npu_swiglu_backward(gradient: Any, x: Any, dim: int = -1) -> Any:
    return _gradients(lambda x: references.npu_swiglu(x, dim), (x,), gradient)[0]


@_helper
def npu_rotary_mul_backward(gradient: Any, x: Any, r1: Any, r2: Any, rotary_mode: str = "half") -> tuple[Any, ...]:
    return _gradients(lambda *inputs: references.npu_rotary_mul(*inputs, rotary_mode), (x, r1, r2), gradient)


@_helper
def npu_fusion_attention_grad(
    query: Any, key: Any, value: Any, gradient: Any, heads: int, layout: str, **options: Any
) -> tuple[Any, ...]:
    saved = ("softmax_max", "softmax_sum", "softmax_in", "attention_in", "seed", "offset", "numels")
    given = {name.removesuffix("_value"): option for name, option in options.items() if name not in saved}

    def attend(*inputs: Any) -> Any:
        return references.npu_fusion_attention(*inputs, heads, layout, **given)[0]

    found = _gradients(attend, (query, key, value), gradient)
    # Like the device, it gives no gradient for `pse`. Later releases have one more result, for the sink.
    results = len(torch.ops.npu.npu_fusion_attention_grad.default._schema.returns)
    return *found, *[None] * (results - len(found))

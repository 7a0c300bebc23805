"""Our own versions of the torch_npu operators that tests compare kernels with, after torch_npu's documentation."""

import functools
from collections.abc import Callable
from itertools import pairwise, product
from typing import Any

import torch

from ascend_matrix_plugin.shared.observations import HostGap, current

ON_THE_CPU: dict[str, Callable[..., Any]] = {}
_NO_LIMIT = 2**31 - 1
# Finite, so that a row which is hidden whole gives no NaN.
_HIDDEN_SCORE = -1e30
# The attention's statistics come in 32-byte blocks of equal values.
_STATISTIC_COPIES = 8


def _reference(function: Callable[..., Any]) -> Callable[..., Any]:
    """It works on CPU tensors, so that no kernel of the project under test takes part."""

    @functools.wraps(function)
    def noted(*args: Any, **kwargs: Any) -> Any:
        current().stand_ins.add(f"torch_npu.{function.__name__}")
        return function(*args, **kwargs)

    ON_THE_CPU[function.__name__] = noted
    return function


def _normalised(x: Any, gamma: Any, epsilon: float) -> tuple[Any, Any]:
    rstd = torch.rsqrt(x.square().mean(tuple(range(-gamma.dim(), 0)), keepdim=True) + epsilon)
    return x * rstd * gamma, rstd


@_reference
def npu_rms_norm(input: Any, gamma: Any, epsilon: float = 1e-6) -> tuple[Any, Any]:
    y, rstd = _normalised(input.float(), gamma.float(), epsilon)
    return y.to(input.dtype), rstd


@_reference
def npu_gemma_rms_norm(input: Any, gamma: Any, epsilon: float = 1e-6) -> tuple[Any, Any]:
    return npu_rms_norm(input, 1 + gamma.float(), epsilon)  # type: ignore[no-any-return]


@_reference
def npu_add_rms_norm(x1: Any, x2: Any, gamma: Any, epsilon: float = 1e-6) -> tuple[Any, Any, Any]:
    total = x1.float() + x2.float()
    y, rstd = _normalised(total, gamma.float(), epsilon)
    return y.to(x1.dtype), rstd, total.to(x1.dtype)


@_reference
def npu_swiglu(input: Any, dim: int = -1) -> Any:
    gate, value = input.float().chunk(2, dim)
    return (torch.nn.functional.silu(gate) * value).to(input.dtype)


@_reference
def npu_rotary_mul(input: Any, r1: Any, r2: Any, rotary_mode: str = "half") -> Any:
    x = input.float()
    if rotary_mode == "half":
        first, second = x.chunk(2, -1)
        turned = torch.cat((-second, first), -1)
    elif rotary_mode == "interleave":
        turned = torch.stack((-x[..., 1::2], x[..., ::2]), -1).flatten(-2)
    else:
        raise HostGap(f"torch_npu.npu_rotary_mul with rotary_mode={rotary_mode!r}")
    return (x * r1 + turned * r2).to(input.dtype)


@_reference
def npu_fusion_attention(
    query: Any,
    key: Any,
    value: Any,
    head_num: int,
    input_layout: str,
    pse: Any = None,
    padding_mask: Any = None,
    atten_mask: Any = None,
    scale: float = 1.0,
    keep_prob: float = 1.0,
    pre_tockens: int = _NO_LIMIT,
    next_tockens: int = _NO_LIMIT,
    inner_precise: int = 0,
    prefix: Any = None,
    actual_seq_qlen: Any = None,
    actual_seq_kvlen: Any = None,
    sparse_mode: int = 0,
    gen_mask_parallel: bool = True,
    sync: bool = False,
    softmax_layout: str = "",
    sink: Any = None,
) -> tuple[Any, ...]:
    layout = input_layout.upper()
    lacking = {
        "dropout": keep_prob != 1,
        "a sink": sink is not None,
        f"sparse_mode={sparse_mode}": sparse_mode not in range(5),
        f"input_layout={input_layout!r}": layout not in ("BNSD", "BSND", "BSH", "SBH", "TND"),
        "pse in the layout TND": layout == "TND" and pse is not None,
    }
    asked = [what for what, used in lacking.items() if used]
    if asked:
        raise HostGap(f"torch_npu.npu_fusion_attention with {asked[0]}")

    def attend(q: Any, k: Any, v: Any) -> tuple[Any, Any, Any]:
        """All in the layout BNSD."""
        k, v = (shared.float().repeat_interleave(head_num // shared.size(1), 1) for shared in (k, v))
        bias = None if pse is None else scale * pse.float()
        if atten_mask is not None:
            hidden = _hidden(atten_mask, sparse_mode, q.size(2), k.size(2), pre_tockens, next_tockens)
            bias = torch.where(hidden, _HIDDEN_SCORE, 0.0 if bias is None else bias)
        out = torch.nn.functional.scaled_dot_product_attention(q.float(), k, v, bias, scale=scale)
        with torch.no_grad():
            return out, *_statistics(scale * q.float(), k, bias)

    if layout == "TND":
        spans = zip(pairwise([0, *actual_seq_qlen]), pairwise([0, *actual_seq_kvlen]), strict=True)
        sequences = [(query[slice(*q)], key[slice(*kv)], value[slice(*kv)]) for q, kv in spans if q[0] < q[1]]
        parts = [attend(*(x.transpose(0, 1)[None] for x in sequence)) for sequence in sequences]
        out = torch.cat([part[0][0].transpose(0, 1) for part in parts])
        largest, total = (_packed([part[which][0] for part in parts], softmax_layout) for which in (1, 2))
    else:
        if layout.endswith("H"):
            key_heads = key.size(-1) * head_num // query.size(-1)
            query, key, value = (
                query.unflatten(-1, (head_num, -1)),
                *(x.unflatten(-1, (key_heads, -1)) for x in (key, value)),
            )
        axes = layout.replace("H", "ND")
        out, largest, total = attend(*(x.permute(*map(axes.index, "BNSD")) for x in (query, key, value)))
        out = out.permute(*map("BNSD".index, axes)).flatten(2 if layout.endswith("H") else 3)
    return out.to(query.dtype).contiguous(), largest, total, query.new_empty(0), 0, 0, 0


def _hidden(mask: Any, sparse_mode: int, queries: int, keys: int, before: int, after: int) -> Any:
    """The modes 0 and 1 take the mask as given. The others name a band, and take a fixed triangle as their mask."""
    if sparse_mode < 2:
        return mask.bool()[..., :queries, :keys]
    ahead = torch.arange(keys) - torch.arange(queries)[:, None] - (0 if sparse_mode == 2 else keys - queries)
    return (ahead > after) | (ahead < -before) if sparse_mode == 4 else ahead > 0


def _statistics(q: Any, k: Any, bias: Any) -> tuple[Any, Any]:
    """The largest score of each row, and the softmax's sum. One head at a time, since all scores can take gigabytes."""
    largest, total = (torch.empty(*q.shape[:3], _STATISTIC_COPIES) for _ in range(2))
    for head in product(*map(range, q.shape[:2])):
        scores = q[head] @ k[head].T
        if bias is not None:
            scores += bias.expand(*q.shape[:3], -1)[head]
        largest[head] = row_largest = scores.amax(-1, keepdim=True)
        total[head] = scores.sub_(row_largest).exp_().sum(-1, keepdim=True)
    return largest, total


def _packed(statistics: list[Any], layout: str) -> Any:
    """Unless told otherwise, each sequence's statistics lie head by head, although their shape says TND."""
    return torch.cat([x.transpose(0, 1) if layout == "TND" else x.reshape(-1, *x.shape[::2]) for x in statistics])

"""The storages behind a launch's tensors, and whether two launches left the same values in them."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch

from ascend_matrix_plugin.host.torch import tensors

# What another order of sums may change, as a share of the values' size, by the coarsest type that a kernel is given.
_TOLERANCES = {torch.bfloat16: 2**-4, torch.float16: 2**-7, torch.float32: 2**-13}


@contextmanager
def past_the_device() -> Iterator[None]:
    """PyTorch computes by itself, without our device or the operators that a project registered for it."""
    with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
        yield


@dataclass(frozen=True)
class Buffer:
    name: str
    dtype: Any
    # The argument's whole storage, as bytes, and what that held before the launch.
    live: Any
    before: Any

    def values(self, content: Any) -> Any:
        return content[: len(content) - len(content) % self.dtype.itemsize].view(self.dtype)


def buffers_of(arguments: Mapping[str, Any]) -> Iterator[Buffer]:
    for name, value in arguments.items():
        storage = _storage(value) if hasattr(value, "data_ptr") else None
        if storage is not None:
            live = torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)
            yield Buffer(name, dtype_of(value), live, live.clone())


def _storage(pointer: Any) -> Any:
    """A wrapper holds its tensor. One that has only an address can be traced on the host."""
    held = tensors.tensors_in(pointer, *getattr(pointer, "__dict__", {}).values())
    extent = tensors.extent(held[0] if held else pointer) if tensors.in_host_memory else None
    if extent:
        return tensors.cpu_storage(*extent)
    return tensors.storage_of(held[0]) if held else None


def dtype_of(pointer: Any) -> Any:
    """`triton.reinterpret` gives a type of Triton's own."""
    return pointer.dtype if isinstance(pointer.dtype, torch.dtype) else torch.uint8


def difference(buffers: list[Buffer], expected: dict[str, Any], got: dict[str, Any]) -> str | None:
    given = {buffer.dtype for buffer in buffers}
    share = next((share for dtype, share in _TOLERANCES.items() if dtype in given), _TOLERANCES[torch.float32])
    with past_the_device():
        for buffer in buffers:
            contents = [side.get(buffer.name, buffer.before) for side in (expected, got)]
            if torch.equal(*contents):
                continue
            right, other, before = (buffer.values(content.cpu()) for content in (*contents, buffer.before))
            wrong = right != other
            if buffer.dtype.is_floating_point:
                # A sum's error follows the size of its terms, even where they cancel. The inputs hint at that size.
                inputs = [_size(each.values(each.before)) for each in buffers if each.name not in {*expected, *got}]
                slack = share * max(_size(right[right != before]), share * max(inputs, default=0))
                wrong = ~torch.isclose(other.double(), right.double(), rtol=share, atol=slack, equal_nan=True)
            if wrong.any():
                first = int(wrong.nonzero()[0])
                return (
                    f"{int(wrong.sum())} of {len(wrong)} values of {buffer.name} differ, "
                    f"the first at index {first} ({other[first].item():.6g} against {right[first].item():.6g})"
                )
    return None


def _size(values: Any) -> float:
    """The median size of the floats that are not zero, which the huge values that stand for a mask do not move."""
    sizes = values.cpu().double().abs() if values.is_floating_point() else torch.zeros(0)
    sizes = sizes[(sizes > 0) & (sizes < 1e30)]
    return float(sizes.median()) if len(sizes) else 0.0


def largest_gap(buffers: list[Buffer], one: dict[str, Any], other: dict[str, Any]) -> float:
    """Between the finite values that two launches left."""
    gaps = [0.0]
    for buffer in buffers:
        left, right = (buffer.values(side.get(buffer.name, buffer.before)).double() for side in (one, other))
        gaps += (left - right).abs().nan_to_num(0, 0).topk(min(1, len(left))).values.tolist()
    return max(gaps)

"""Says which elements of a result are wrong, and which program and store wrote the first of them."""

from collections.abc import Iterator
from typing import Any

from ascend_matrix_plugin.host.contract import Pointer, Unsupported
from ascend_matrix_plugin.host.hivm.executor import last_writer
from ascend_matrix_plugin.host.launch import snapshots
from ascend_matrix_plugin.host.launch.findings import described
from ascend_matrix_plugin.host.launch.replay import Entry, Journal, as_tensor
from ascend_matrix_plugin.host.torch.buffers import past_the_device
from ascend_matrix_plugin.host.torch.comparisons import Comparison

_PLACES_SHOWN = 5


@past_the_device()
def explain(comparison: Comparison, journal: Journal) -> str:
    places = comparison.wrong.nonzero()
    first = ", ".join(map(str, places[:_PLACES_SHOWN].tolist()))
    count = f"{len(places)} of {comparison.wrong.numel()}"
    elements = f"{count} values differ in the last comparison; the first are at {first}"
    for entry in reversed(journal.entries):
        for pointer, byte in _sources(entry, comparison.sides, places[0].tolist()):
            return f"{elements}\n  {_writer(entry, pointer, byte)}"
    return elements


def _sources(entry: Entry, sides: tuple[Any, ...], place: list[int]) -> Iterator[tuple[Pointer, int]]:
    """Each argument that the launch left with a side's values, and the byte of that place in its storage.

    By value, since a test often compares a copy on the CPU, or in a wider type.
    """
    for pointer in entry.launch.arguments:
        if not isinstance(pointer, Pointer) or pointer.storage.begin not in entry.written:
            continue
        dtype, content = entry.dtypes[pointer.storage.name], entry.written[pointer.storage.begin]
        stored = as_tensor(content[: len(content) - len(content) % dtype.itemsize]).view(dtype)
        origin = (pointer.address - pointer.storage.begin) // dtype.itemsize
        for side in sides:
            for offset, strides in ((side.storage_offset(), side.stride()), (origin, side.contiguous().stride())):
                if _holds(stored, offset, strides, side):
                    index = offset + sum(at * stride for at, stride in zip(place, strides, strict=True))
                    yield pointer, index * dtype.itemsize


def _holds(stored: Any, offset: int, strides: tuple[int, ...], side: Any) -> bool:
    last = offset + sum((size - 1) * stride for size, stride in zip(side.shape, strides, strict=True))
    if offset < 0 or last >= len(stored) or side.is_complex() != stored.is_complex():
        return False
    values = stored.as_strided(side.shape, strides, offset).to(side.dtype)
    return bool(((values == side) | (values != values) & (side != side)).all())


def _writer(entry: Entry, pointer: Pointer, byte: int) -> str:
    kernel, width = entry.launch.kernel.name, entry.dtypes[pointer.storage.name].itemsize
    element = f"{pointer.storage.name}[{(pointer.storage.begin + byte - pointer.address) // width}]"
    # The copies must live until the launch has run on them.
    launch, _copies = snapshots.on_copies(entry.launch, entry.before)
    moved = launch.arguments[entry.launch.arguments.index(pointer)]
    try:
        # The last byte of a number is its most significant, and so the one that a store is surest to change.
        access = last_writer(launch, moved.storage, byte + width - 1) if isinstance(moved, Pointer) else None
    except Unsupported:
        return f"the first is {element} of {kernel}"
    if access is None:
        return f"the first is {element} of {kernel}, which no program of its launch wrote"
    (line,) = entry.locate([access.place])
    return f"the first is {element} of {kernel}: {described(access, launch.grid, line)}"

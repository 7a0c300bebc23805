"""One launch: packs the arguments, runs the grid, and reports what went wrong."""

import os
import struct
import sys
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import lru_cache
from itertools import pairwise
from math import prod
from typing import Any

import numpy

from ...observations import HostGap, LaunchRefused, current
from ..compiler.ascend_compiler import Accepted
from ..device import tensors
from ..linalg.abi import Launch, Parameter, Region
from ..linalg.native import NativeKernel
from .overruns import Storage, judge

_MOST_BLOCKS = 65535
# Below this much data, waking threads costs more than it saves.
_BYTES_WORTH_THREADS = 1 << 20
_SHARES_PER_THREAD = 8
_ORDER_SEED = 0


class Runner:
    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._pool = ThreadPoolExecutor(max(threads - 1, 1), "ascend-host")

    def launch(self, kernel: Accepted, native: NativeKernel, grid: Sequence[int], arguments: dict[str, Any]) -> None:
        interface, programs = native.interface, prod(grid)
        current().stand_ins.update(interface.stand_in_math)
        if min(grid) < 0:
            raise LaunchRefused(f"{kernel.name} is launched on the negative grid {tuple(grid)}")
        if programs > _MOST_BLOCKS and not kernel.loops_over_blocks:
            raise LaunchRefused(f"{kernel.name}: coreDim={programs} can't be greater than UINT16_MAX")
        if programs > 1 and interface.waits_for_all:
            raise HostGap("a barrier across programs (sync_block_all)")
        words, storages = _pack(kernel.name, interface.parameters, arguments)
        if interface.casts_pointers:
            storages += [Storage("a tensor reached by its address", *extent) for extent in tensors.all_extents()]
        order = _shuffled(programs) if kernel.loops_over_blocks else None
        large = sum(storage.size for storage in storages) >= _BYTES_WORTH_THREADS
        parts = max(min(self._threads, programs), 1) if large and not interface.serial else 1
        # Threads draw their shares from one list, so that one whose core is busy holds nobody up.
        count = 1 if parts == 1 else min(programs, _SHARES_PER_THREAD * parts)
        shares = iter(list(pairwise(programs * share // count for share in range(count + 1))))

        # Each thread has records of its own, so that none needs a lock.
        regions = numpy.zeros((parts, len(storages), len(Region)), numpy.int64)
        regions[:, :, : Region.END + 1] = [(storage.begin, storage.begin + storage.size) for storage in storages]
        with _output(interface.prints) as output:

            def run(part: int) -> int:
                header = (*grid, 0 if order is None else order.ctypes.data, regions[part].ctypes.data, len(storages))
                scratch = numpy.empty(interface.scratch_bytes, numpy.uint8)
                record = struct.pack(f"{Launch.ARGUMENTS.value}q", *header, output) + words
                return int(max((native.run(record, scratch.ctypes.data, *share) for share in shares), default=0))

            others = [self._pool.submit(run, part) for part in range(1, parts)]
            faults = [run(0), *(other.result() for other in others if not other.cancel())]
        if fault := max(faults):
            raise LaunchRefused(f"{kernel.name} {interface.faults[fault - 1]}")
        if regions[:, :, Region.READ_BEFORE : Region.SPARE].any():
            for storage, record in zip(storages, regions.max(axis=0).tolist(), strict=True):
                judge(kernel.name, storage, record)


def _pack(kernel: str, parameters: Sequence[Parameter], arguments: dict[str, Any]) -> tuple[bytes, list[Storage]]:
    # triton-ascend puts a workspace, and in most releases a lock, before the kernel's own parameters.
    hidden = len(parameters) - len(arguments)
    if hidden < 0 or any(parameter is not Parameter.POINTER for parameter in parameters[:hidden]):
        raise HostGap(f"a kernel with {len(parameters)} parameters for {len(arguments)} arguments")
    words, storages = [], [Storage("an address")]
    for parameter, (name, value) in zip(
        parameters, [*[("the workspace", 0)] * hidden, *arguments.items()], strict=True
    ):
        storage = Storage(name)
        if parameter is Parameter.POINTER:
            value, storage = _pointer(kernel, name, value)
        words.append(struct.pack("d", value) if parameter is Parameter.FLOAT else struct.pack("Q", int(value) % 2**64))
        storages.append(storage)
    return b"".join(words), storages


def _pointer(kernel: str, name: str, value: Any) -> tuple[int, Storage]:
    if isinstance(value, int | None) and not value:
        return 0, Storage(name)
    if isinstance(value, int):
        around = (extent for extent in tensors.all_extents() if 0 <= value - extent[0] < extent[1])
        return value, Storage(name, *next(around, (0, 0)))
    extent = tensors.extent(value)
    if extent is None:
        raise LaunchRefused(f"{kernel}: {name} is a CPU tensor, which the device cannot reach; move it with .npu()")
    return value.data_ptr(), Storage(name, *extent)


@lru_cache(maxsize=8)
def _shuffled(programs: int) -> Any:
    order = numpy.random.RandomState(_ORDER_SEED).permutation(programs).astype(numpy.int64)
    # A small grid can draw its own order, which would show nothing.
    return order[::-1].copy() if (numpy.diff(order) > 0).all() else order


@contextmanager
def _output(prints: bool) -> Iterator[int]:
    """As on the device, `tl.device_print` is silent without its variable."""
    if not prints or os.environ.get("TRITON_DEVICE_PRINT", "").lower() not in ("1", "true"):
        yield -1
        return
    with tempfile.TemporaryFile("w+", encoding="utf-8") as printed:
        yield printed.fileno()
        printed.seek(0)
        sys.stdout.write(printed.read())

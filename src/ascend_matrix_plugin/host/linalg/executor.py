"""Runs one launch on the compiler's input, as native code."""

import os
import struct
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import lru_cache
from itertools import pairwise
from math import prod
from pathlib import Path
from typing import Any

import numpy

from ascend_matrix_plugin.host.contract import (
    Argument,
    Execution,
    KernelFault,
    Launch,
    Pointer,
    Reach,
    Storage,
    Unsupported,
    pointer_to,
)
from ascend_matrix_plugin.shared.cache import Cache
from ascend_matrix_plugin.shared.symptoms import Symptom

from .abi import GAVE_UP, Header, Region
from .native import Loader

# Below this much data, waking threads costs more than it saves.
_BYTES_WORTH_THREADS = 1 << 20
_SHARES_PER_THREAD = 8
_ORDER_SEED = 0


class LinalgExecutor:
    name = "linalg"

    def __init__(self, cache: Cache, lowering_tool: Path, threads: int) -> None:
        self._load, self._threads = lru_cache(maxsize=1024)(Loader(cache, lowering_tool).load), threads
        self._pool = ThreadPoolExecutor(max(threads - 1, 1), "ascend-host")

    def run(self, launch: Launch) -> Execution:
        kernel, grid, others = launch.kernel, launch.grid, launch.others
        if kernel.linked:
            # Our own code for its functions would say nothing of that file.
            raise Unsupported(f"a call into {kernel.linked[0]} on linalg")
        native, programs = self._load(kernel.linalg), prod(grid)
        interface = native.interface
        if programs > 1 and interface.waits_for_all:
            raise Unsupported("a barrier across programs (sync_block_all)")
        words, storages = _pack(interface.parameters, launch.arguments, others)
        storages += others() if interface.casts_pointers else []
        order = _shuffled(programs) if kernel.loops_over_blocks else None
        large = sum(storage.size for storage in storages) >= _BYTES_WORTH_THREADS
        parts = max(min(self._threads, programs), 1) if large and not interface.serial else 1
        # Threads draw their shares from one list, so that one whose core is busy holds nobody up.
        count = 1 if parts == 1 else min(programs, _SHARES_PER_THREAD * parts)
        shares = iter(list(pairwise(programs * share // count for share in range(count + 1))))

        # Each thread has records of its own, so that none needs a lock.
        regions = numpy.zeros((parts, len(storages), len(Region)), numpy.int64)
        regions[:, :, : Region.END + 1] = [(storage.begin, storage.begin + storage.size) for storage in storages]
        with tempfile.TemporaryFile() if interface.prints else nullcontext() as output:

            def run(part: int) -> int:
                header = (*grid, 0 if order is None else order.ctypes.data, regions[part].ctypes.data, len(storages))
                scratch = numpy.empty(interface.scratch_bytes, numpy.uint8)
                record = struct.pack(f"{Header.ARGUMENTS.value}q", *header, output.fileno() if output else -1) + words
                faults = (native.run(record, scratch.ctypes.data, *share) for share in shares)
                return int(next(filter(None, faults), 0))

            helpers = [self._pool.submit(run, part) for part in range(1, parts)]
            faults = [run(0), *(helper.result() for helper in helpers if not helper.cancel())]
            printed = os.pread(output.fileno(), output.tell(), 0).decode(errors="replace") if output else ""
        if GAVE_UP in faults:
            raise Unsupported("a loop that does not end on linalg, where no program can wait for a later one")
        fault = None
        if max(faults):
            symptom, text = interface.faults[max(faults) - 1]
            fault = KernelFault(Symptom(symptom), text)
        outside = regions[:, :, Region.READ_BEFORE : Region.SPARE]
        records = zip(storages, outside.max(axis=0).tolist(), strict=True) if outside.any() else ()
        return Execution(
            fault=fault,
            reaches=[(storage, Reach(*record)) for storage, record in records],
            printed=printed,
            stand_ins=frozenset(interface.stand_ins),
            sees_addresses=interface.sees_addresses,
        )


def _pack(
    parameters: Sequence[str], arguments: Sequence[Argument], others: Callable[[], list[Storage]]
) -> tuple[bytes, list[Storage]]:
    # triton-ascend puts a workspace, and in most releases a lock, before the kernel's own parameters.
    hidden = len(parameters) - len(arguments)
    if hidden < 0 or any(parameter != "pointer" for parameter in parameters[:hidden]):
        raise Unsupported(f"a kernel with {len(parameters)} parameters for {len(arguments)} arguments")
    words, storages = [], [Storage("an address")]
    workspaces = [Pointer(0, Storage("the workspace"))] * hidden
    for parameter, given in zip(parameters, [*workspaces, *arguments], strict=True):
        value = pointer_to(given, others) if parameter == "pointer" else given
        storages.append(value.storage if isinstance(value, Pointer) else Storage(""))
        number = value.address if isinstance(value, Pointer) else value
        words.append(struct.pack("d", number) if parameter == "float" else struct.pack("Q", int(number) % 2**64))
    return b"".join(words), storages


@lru_cache(maxsize=8)
def _shuffled(programs: int) -> Any:
    order = numpy.random.RandomState(_ORDER_SEED).permutation(programs).astype(numpy.int64)
    # A small grid can draw its own order, which would show nothing.
    return order[::-1].copy() if (numpy.diff(order) > 0).all() else order

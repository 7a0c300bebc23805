"""The cache through which a core's scalar unit reaches global memory. No other pipe or core knows what it holds.

It keeps lines of 64 bytes. A line that is there is not read again, and one that was changed is written back whole.
When a line leaves is up to the chip, so an access whose result depends on that is a fault.
"""

from collections import defaultdict
from collections.abc import Hashable
from math import prod
from typing import NamedTuple

import numpy

from ascend_matrix_plugin.host.contract import Access, Culprit, KernelFault, Spot
from ascend_matrix_plugin.shared.symptoms import Symptom

from .listening import Accessor, Array, Region

LINE_BYTES = 64
# Its size is not published. We take 16 KiB; a larger one only keeps old values for longer.
_LINES = 256


class _Loaded(NamedTuple):
    # How many lines the cache had taken in by then.
    time: int
    numbers: Array
    content: Array
    access: Access


class ScalarCache:
    """Of one core that runs one block."""

    def __init__(self) -> None:
        self._loaded: dict[Hashable, list[_Loaded]] = defaultdict(list)
        self._time = 0

    def flush(self) -> None:
        self._loaded.clear()

    def pass_through(self, region: Region) -> None:
        """For a storage that nobody writes. Its lines only push others out."""
        if self._loaded:
            self._time += min(
                prod(region.sizes) * numpy.size(region.start), (region.high - region.low) // LINE_BYTES + 1
            )

    def load(self, who: Accessor, region: Region, storage: Array) -> None:
        """`storage` has the bytes as global memory holds them now."""
        places = (region.positions().reshape(-1, 1) + numpy.arange(region.width)).ravel()
        places = places[(places >= 0) & (places < storage.size)]
        reads, key = Access(who.op.place, who.program, "reads"), region.memory.key
        # Those that the access itself pushes out may be gone before it comes to them.
        since = self._time + numpy.unique(places // LINE_BYTES).size - _LINES
        self._loaded[key] = [one for one in self._loaded[key] if one.time >= since]
        for loaded in self._loaded[key]:
            rows = loaded.numbers.searchsorted(places // LINE_BYTES).clip(max=loaded.numbers.size - 1)
            hits = loaded.numbers[rows] == places // LINE_BYTES
            stale = places[hits & (loaded.content[rows, places % LINE_BYTES] != storage[places])]
            if stale.size:
                raise _stale(region, int(stale[0]), loaded.access, reads)
            places = places[~hits]
        numbers = numpy.unique(places // LINE_BYTES)
        if numbers.size:
            content = storage.take(numbers[:, None] * LINE_BYTES + numpy.arange(LINE_BYTES), mode="clip")
            self._loaded[key].append(_Loaded(self._time, numbers, content, reads))
            self._time += numbers.size


def _stale(region: Region, byte: int, first: Access, again: Access) -> KernelFault:
    text = (
        f"reads an old value of {region.memory.name} from the scalar unit's cache, which nothing flushed after the "
        "value was overwritten"
    )
    spot = region.memory.spot(byte - byte % region.width, region.width)
    return KernelFault(Symptom.RACE, text, (first, again), spot=spot, culprit=Culprit.COMPILER)


class SharedLine(NamedTuple):
    """A byte that one program writes, in a line into which another stores through its cache."""

    key: Hashable
    byte: int
    store: Access
    spot: Spot | None


def shared_line(stores: list[tuple[Region, Access]], written: Array, cores: int) -> SharedLine | None:
    """`written` has the starts, the ends and the programs of all the writes to one storage.

    Programs that are `cores` apart take turns on one core.
    """
    lows, highs, owners = written.take(written[0].argsort(kind="stable"), 1)
    reached = numpy.maximum.accumulate(highs)
    for region, store in stores:
        offsets = region.spread(numpy.array(0)).ravel()
        for start, program in numpy.broadcast(region.start, store.program):
            own = start + offsets
            for line in (numpy.unique(own // LINE_BYTES) * LINE_BYTES).tolist():
                for row in range(reached.searchsorted(line, "right"), lows.searchsorted(line + LINE_BYTES)):
                    places = numpy.arange(max(lows[row], line), min(highs[row], line + LINE_BYTES), region.width)
                    is_rival = owners[row] < 0 or (owners[row] - program) % cores
                    # What both write is for the search for races between programs.
                    for byte in numpy.setdiff1d(places, own).tolist() if is_rival else ():
                        spot = region.memory.spot(byte, region.width)
                        return SharedLine(region.memory.key, byte, store._replace(program=int(program)), spot)
    return None


def lost_store(line: SharedLine, rival: Access | None) -> KernelFault:
    text = (
        f"can lose a value: one program stores through the scalar unit's cache, which writes back whole lines of "
        f"{LINE_BYTES} bytes, and another program writes into the same line"
    )
    accesses = [line.store, *filter(None, [rival])]
    return KernelFault(Symptom.PROGRAM_RACE, text, accesses, spot=line.spot, culprit=Culprit.COMPILER)

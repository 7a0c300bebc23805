"""One cube or vector core while it runs a block, or a batch. Operations reach memory through it, and it tells the
checks."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from math import prod

import numpy

from ascend_matrix_plugin.host.checks.listening import Listener
from ascend_matrix_plugin.host.checks.pipes import Clock, CoreWatch
from ascend_matrix_plugin.host.checks.scalar_cache import ScalarCache
from ascend_matrix_plugin.host.mlir.reader import Op

from .batches import Diverges
from .elements import Array
from .global_memory import Atomic, GlobalMemory, Journal, differs, peek
from .memory import Memory, View, garbage
from .tensors import Tensors
from .undefined import Change, other_than

_COST_OF_AN_ATOMIC = 80


@dataclass(kw_only=True)
class Run:
    """One run of a launch: what all its cores share."""

    tensors: Tensors
    memory: GlobalMemory
    blocks: int
    loops_over_blocks: bool
    # The kernel divides tiles of integers, which the compiler may do in floats.
    divides_integers: bool
    # Operations that may still be spent.
    left: int
    listener: Listener
    # The operations that belong to an atomic or a lock.
    ordering: frozenset[Op]
    # Whether the search for races between pipes is told what each write changes.
    has_values: bool
    # None if the blocks run one by one.
    journal: Journal | None
    change: Change
    # The operations that gave an undefined value, each with the first program in which it did.
    poisons: dict[Op, int] = field(default_factory=dict)
    # The selects that chose a value from outside a tensor.
    let_through: set[Op] = field(default_factory=set)
    traffic: dict[str, int] = field(default_factory=lambda: defaultdict(int))
    printed: list[str] = field(default_factory=list)
    # How often a core has passed a flag or a lock on, or has seen something new. While it grows, there is no deadlock.
    signals: int = 0


class Core:
    watch: CoreWatch
    # Its own memories, by their spaces.
    local: Mapping[str, Memory]

    def __init__(self, run: Run, name: str, is_cube: bool, sub_block: int, block: Array) -> None:
        self.run, self.name, self.is_cube, self.sub_block = run, name, is_cube, sub_block
        self.block = self.program = block
        # How many blocks the batch has.
        self.count: int = getattr(block, "size", 1)
        self._turn = 0
        self.holds_lock = False
        self.cache = ScalarCache()
        # In a batch: the storages that it has read through that cache, each with whether it has written it since.
        self._cached: dict[Hashable, bool] = {}
        # While a scalar loop takes all its turns at once: those, and the array that stands for its counter.
        self.turns, self.counter = range(0), None
        # Its control register, and the others that the library leaves set: the two halves of the mask, and the padding.
        self.control, self.registers = 0, [-1, -1, 0]
        # The cores of its block, and those of all the blocks that run at the same time.
        self.block_mates: list[Core] = []
        self.wave: list[Core] = []
        # Flags between cores: those that it set and that still lack another core's, and those that reached it.
        self.sent: dict[tuple[str, int], deque[Clock]] = defaultdict(deque)
        self.received: dict[int, deque[list[Clock]]] = defaultdict(deque)

    @property
    def op(self) -> Op:
        return self.watch.op

    @property
    def vector_mates(self) -> list[Core]:
        return [core for core in self.block_mates if not core.is_cube]

    def next_program(self) -> None:
        """Under all-blocks-parallel, the blocks take the programs in turn."""
        if self.run.loops_over_blocks:
            self.program = self.watch.program = self.block + self._turn * self.run.blocks
            self._turn += 1

    def undefined(self, op: Op, values: Array, where: Array) -> Array:
        """For an operation's result, which no rule defines in some places."""
        if not numpy.any(where):
            return values
        self.run.poisons.setdefault(op, int(numpy.min(self.program)))
        return other_than(values, where) if op in self.run.change.poisoned else values

    def moved(self, pipe: str, view: View) -> None:
        self.run.traffic[pipe] += view.nbytes * self.count

    def read(self, view: View) -> Array:
        """The values in one of the core's own memories."""
        tile = view.tile()
        self.watch.access(view)
        return tile if view.element.plain else view.decoded(tile)

    def write(self, view: View, values: Array) -> None:
        before = view.tile().copy() if self.watch.has_values else None
        view.write(values)
        self.watch.access(view, True, None if before is None else differs(before, view.tile()).any(0))

    def spoil(self, scratch: View) -> None:
        """An operation leaves nothing of use in its temporary buffer."""
        tile = scratch.tile()
        self.put(scratch, _garbage_like(tile.shape[1:], tile.dtype))

    def fetch(self, view: View) -> Array:
        """The elements as they are stored, from any memory."""
        tile = view.tile()
        if view.memory.storage is None:
            self.watch.access(view)
            return tile
        if view.low == view.high:
            return tile
        self._keep_strays_apart(view)
        stored = self.run.memory.read(self.watch.op, self.program, view)
        if view.memory.original is None:
            # Nobody writes it.
            return stored
        self.watch.access(view)
        return self.run.listener.read(self, view, self.watch.op in self.run.ordering, stored)

    def announce(self, view: View) -> Array:
        """For a read of global memory that the library does in place. Gives what it is to find, if that is other."""
        view.tile()
        if view.low < 0 or view.high > view.memory.size:
            self._keep_strays_apart(view)
            self.run.memory.read(self.watch.op, self.program, view)
        if view.low == view.high or view.memory.original is None:
            return None
        self.watch.access(view)
        stored = peek(view) if self.run.listener.needs_values else None
        heard = self.run.listener.read(self, view, self.watch.op in self.run.ordering, stored)
        return None if heard is stored else heard

    def load_through_cache(self, view: View) -> None:
        """After the scalar unit has read global memory."""
        view.tile()
        if view.memory.original is None:
            self.cache.pass_through(view)
        elif self.count == 1:
            self.cache.load(self, view, view.memory.rows[0])
        elif self._cached.setdefault(view.memory.key, False):
            raise Diverges(numpy.arange(self.count))

    def store_through_cache(self, view: View) -> None:
        """After the scalar unit has written global memory. Under a lock, one core does so at a time."""
        if self.watch.op not in self.run.ordering:
            self.run.listener.store_through_cache(self, view)

    def flush_cache(self) -> None:
        self.cache.flush()
        self._cached.clear()

    def put(self, view: View, stored: Array, atomic: Atomic | None = None) -> None:
        tile = view.tile()
        if view.memory.storage is None:
            before = tile.copy() if self.watch.has_values else None
            tile[...] = stored
            self.watch.access(view, True, None if before is None else differs(before, tile).any(0))
        elif view.low != view.high:
            self._output(view, stored, atomic)

    def _output(self, view: View, stored: Array, atomic: Atomic | None) -> None:
        run, watch = self.run, self.watch
        self._keep_strays_apart(view)
        if view.memory.key in self._cached:
            self._cached[view.memory.key] = True
        if view.strides[-1:] > (1,):
            # Each element has a footprint of its own.
            run.left -= prod(view.sizes) * self.count
        before = peek(view).copy() if watch.has_values or run.listener.needs_values else None
        if atomic and run.journal:
            op, programs, kept = watch.op, numpy.ravel(self.program), stored.copy()

            def apply(place: int) -> None:
                run.memory.write(op, programs.item(place), view.of_block(place), kept[place, None], atomic)

            run.left -= _COST_OF_AN_ATOMIC * self.count
            run.journal.put_off(self.block, kept.nbytes, apply)
        else:
            if run.journal:
                run.journal.store(view, stored)
            run.memory.write(watch.op, self.program, view, stored, atomic)
        changed = None if before is None else differs(before, peek(view)).any(0)
        run.listener.write(self, view, atomic is not None or watch.op in run.ordering, changed)
        watch.output()
        # Atomics give the same in any order.
        if not atomic:
            watch.access(view, True, changed if watch.has_values else None)

    def _keep_strays_apart(self, view: View) -> None:
        """A block that leaves a tensor runs alone, so that what is noted about it is its own."""
        if self.count > 1 and (view.low < 0 or view.high > view.memory.size):
            starts = view.start + numpy.zeros((1, self.count), numpy.int64)
            lows, highs = starts + (view.low - starts.min()), starts + (view.high - starts.max())
            strays = ((lows < 0) | (highs > view.memory.size)).any(0)
            raise Diverges(strays * strays.cumsum())


@lru_cache(maxsize=256)
def _garbage_like(shape: tuple[int, ...], dtype: Array) -> Array:
    return garbage(prod(shape) * dtype.itemsize).view(dtype).reshape(shape)

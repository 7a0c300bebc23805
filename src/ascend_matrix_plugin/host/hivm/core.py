"""One cube or vector core while it runs a block. Operations reach memory through it, so that it can be watched."""

from __future__ import annotations

from collections import defaultdict, deque
from dataclasses import dataclass, field

from .elements import Array
from .global_memory import Atomic, GlobalMemory
from .memory import View, garbage
from .pipes import Clock, CoreWatch


@dataclass
class LaunchState:
    """What all the cores of a launch share."""

    memory: GlobalMemory
    blocks: int
    # Operations that may still be spent.
    left: int
    # Accesses that the search for races has recorded.
    watched: int = 0
    traffic: dict[str, int] = field(default_factory=lambda: defaultdict(int))
    printed: list[str] = field(default_factory=list)
    # How many flags and locks have been passed between cores. While it grows, there is no deadlock.
    signals: int = 0


class Core:
    def __init__(self, launch: LaunchState, name: str, is_cube: bool, sub_block: int) -> None:
        self.launch, self.name, self.is_cube, self.sub_block = launch, name, is_cube, sub_block
        # The parts of its memories that the kernel uses, each with the garbage that a block finds there.
        self.planned: list[tuple[Array, Array]] = []
        self.block = 0
        self.watch: CoreWatch | None = None
        # From `set_atomic` or `set_ctrl`: how this core's stores combine with global memory.
        self.atomic: Atomic | None = None
        # The bits of its control register that `set_ctrl` has set.
        self.control: set[int] = set()
        # The cores of its block, and those of all the blocks that run at the same time.
        self.block_mates: list[Core] = []
        self.wave: list[Core] = []
        # Flags between cores: those that it set and that still lack another core's, and those that reached it.
        self.sent: dict[tuple[str, int], deque[Clock | None]] = defaultdict(deque)
        self.received: dict[int, deque[list[Clock]]] = defaultdict(deque)

    @property
    def vector_mates(self) -> list[Core]:
        return [core for core in self.block_mates if not core.is_cube]

    def read(self, view: View) -> Array:
        if self.watch and self.watch.recording:
            self.watch.access(view)
        return view.read()

    def write(self, view: View, values: Array) -> None:
        before = self._before(view) if self.watch else None
        view.write(values)
        if before is not None:
            self._wrote(view, before)

    def spoil(self, scratch: View) -> None:
        """An operation leaves nothing of use in its temporary buffer."""
        if self.watch:
            before, tile = self._before(scratch), scratch.tile()
            tile[...] = garbage(tile.nbytes).view(tile.dtype).reshape(tile.shape)
            self._wrote(scratch, before)

    def fetch(self, view: View) -> Array:
        """The elements as they are stored, from any memory."""
        if self.watch and self.watch.recording:
            self.watch.access(view)
        return view.tile() if view.memory.storage is None else self.launch.memory.read(view)

    def put(self, view: View, stored: Array, atomic: Atomic | None = None) -> None:
        # Atomics give the same in any order.
        before = self._before(view) if self.watch and not atomic else None
        if view.memory.storage is None:
            view.tile()[...] = stored
        else:
            self.launch.memory.write(view, stored, atomic)
            if self.watch:
                self.watch.output()
        if before is not None:
            self._wrote(view, before)

    def _before(self, view: View) -> Array | None:
        watched = self.watch and self.watch.recording and view.tile() is not None
        return view.tile().copy() if watched else None

    def _wrote(self, view: View, before: Array | None) -> None:
        if self.watch and before is not None:
            self.watch.access(view, before)

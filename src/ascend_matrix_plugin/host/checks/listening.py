"""What a check is told about an access."""

from collections.abc import Hashable
from typing import Any, Protocol

from ascend_matrix_plugin.host.contract import Spot
from ascend_matrix_plugin.host.mlir.reader import Op

Array = Any


class Space(Protocol):
    """A tensor's storage, or one of a core's own memories."""

    name: str
    size: int
    # Equal for two arguments that point into one storage.
    key: Hashable
    # Each block has a part of its own, as in the workspace, which the programs on one core use in turn.
    per_block: bool

    def spot(self, byte: int, width: int) -> Spot | None:
        """None in a core's own memory."""


class Region(Protocol):
    """The elements that one access touches. Where blocks run as a batch, it stands for the access of each."""

    sizes: tuple[int, ...]
    # In elements.
    strides: tuple[int, ...]
    # The bytes that it spans, in all the blocks together.
    low: int
    high: int

    @property
    def memory(self) -> Space: ...

    @property
    def width(self) -> int:
        """The bytes of an element."""

    @property
    def start(self) -> Array:
        """The byte at which its first element lies: one number, or one for each block."""

    def positions(self) -> Array:
        """The byte at which each element lies in the first block."""

    def spread(self, starts: Array) -> Array:
        """The same for tiles that start there."""

    def in_place(self) -> Array:
        """The first block's elements where they lie, or None if some are outside the memory."""


class Accessor(Protocol):
    """A core. In a batch, the numbers are arrays."""

    block: Array
    program: Array

    @property
    def op(self) -> Op: ...


class Listener:
    """Hears of the accesses to the storages that a kernel may write. `orders` marks those of atomics and locks."""

    # Whether `write` must be told which elements change. Blocks then run one by one.
    needs_values = False

    def read(self, who: Accessor, region: Region, orders: bool, stored: Array) -> Array:
        """Gives what the kernel is to find."""
        return stored

    def write(self, who: Accessor, region: Region, orders: bool, changed: Array) -> None:
        pass

    def store_through_cache(self, who: Accessor, region: Region) -> None:
        """The write that it was just told of is the scalar unit's."""

    def arrive(self, who: Accessor) -> None:
        """At a barrier across blocks."""

    def leave(self, who: Accessor) -> None:
        """The barrier lets it pass."""

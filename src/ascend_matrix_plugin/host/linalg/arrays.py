"""Tiles and pointers while code is being written: strided views of memory, and expressions not yet computed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from math import prod
from typing import Any, TypeAlias

from .elements import I8, I64, Builder, Register, decode, encode, memory_type

# A Python int where the number is known now, else a 64-bit register.
Index: TypeAlias = Any


def as_register(index: Index) -> Register:
    return I64(int(index)) if isinstance(index, int) else index


def known(numbers: Sequence[Index]) -> bool:
    return all(isinstance(number, int) for number in numbers)


def plus(b: Builder, left: Index, right: Index) -> Index:
    if known([left, right]):
        return left + right
    if isinstance(left, int):
        left, right = right, left
    return left if right == 0 else b.add(left, as_register(right))


def times(b: Builder, left: Index, right: Index) -> Index:
    if known([left, right]):
        return left * right
    if isinstance(left, int):
        left, right = right, left
    if right in (0, 1):
        return left if right else 0
    return b.mul(left, as_register(right))


def row_major(sizes: Sequence[int]) -> tuple[int, ...]:
    return tuple(prod(sizes[axis + 1 :]) for axis in range(len(sizes)))


@dataclass(frozen=True, eq=False)
class View:
    element: str
    base: Register
    offset: Index
    sizes: tuple[Index, ...]
    strides: tuple[Index, ...]
    # The record of the tensor that it points into; None for a buffer of the program's own.
    region: Register | None = None
    # No other value shares the buffer, so its last user may write into it.
    exclusive: bool = False

    @property
    def held(self) -> Any:
        return memory_type(self.element, in_tensor=self.region is not None)

    def position(self, b: Builder, indices: Sequence[Index]) -> Index:
        position = self.offset
        for index, stride in zip(indices, self.strides, strict=True):
            position = plus(b, position, times(b, index, stride))
        return position

    def address(self, b: Builder, indices: Sequence[Index]) -> Register:
        position = as_register(self.position(b, indices))
        return b.gep(self.base, [position], inbounds=self.region is None, source_etype=self.held)

    def load(self, b: Builder, address: Register) -> Register:
        stored = b.load(address, typ=self.held, align=1 if self.region else None)
        return decode(b, self.element, stored) if self.region or self.held == I8 else stored

    def store(self, b: Builder, address: Register, value: Register) -> None:
        stored = encode(b, self.element, value) if self.region or self.held == I8 else value
        b.store(stored, address, align=1 if self.region else None)

    def at(self, b: Builder, indices: Sequence[Index]) -> Register:
        return self.load(b, self.address(b, indices))

    def put(self, b: Builder, indices: Sequence[Index], value: Register) -> None:
        self.store(b, self.address(b, indices), value)


@dataclass(frozen=True, eq=False)
class Expression:
    """A tile whose elements are computed in the loop that consumes them, which fuses elementwise operations."""

    element: str
    sizes: tuple[Index, ...]
    compute: Callable[[Sequence[Index]], Register]
    # How many operations deep it is; 0 for one that costs nothing to repeat.
    depth: int = 0
    _computed: dict[tuple[Any, ...], Register] = field(default_factory=dict)

    def at(self, b: Builder, indices: Sequence[Index]) -> Register:
        key = (b.block, *indices)
        if key not in self._computed:
            self._computed[key] = self.compute(indices)
        return self._computed[key]


Array: TypeAlias = View | Expression


def element_at(b: Builder, operand: Array | Register, indices: Sequence[Index]) -> Register:
    """A scalar stands for a tile that holds it everywhere."""
    return operand.at(b, indices) if isinstance(operand, Array) else operand


def depth_of(*operands: Any) -> int:
    return max((operand.depth for operand in operands if isinstance(operand, Expression)), default=0)

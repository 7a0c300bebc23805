"""How an instruction reaches the unified buffer, and the table of instructions.

A vector instruction does one thing in each of its repeats, to 256 bytes that lie in eight blocks of 32. Its last
operand packs the number of repeats with the strides, in blocks, between the blocks and between the repeats.
The meaning of each instruction is that of the vendor's "CCE Intrinsic" and "Ascend C" references. The places of the
packed fields are those in which the library's bitcode puts them.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from .state import BLOCK_BYTES, COUNTS, REPEAT_BYTES, Stop
from .writing import Code, Operand, Value, bits_of

# It is given the function, and the groups of the pattern that the instruction's name matched.
Writer = Callable[..., None]
INSTRUCTIONS: dict[re.Pattern[str], Writer] = {}


def instruction(pattern: str) -> Callable[[Writer], Writer]:
    def register(writer: Writer) -> Writer:
        INSTRUCTIONS[re.compile(pattern)] = writer
        return writer

    return register


def element_of(name: str) -> str:
    """What is only moved counts as an integer, and so does bfloat16."""
    return {"f16": "half", "f32": "float", "bf16": "i16"}.get(name) or f"i{name[1:]}"


def lanes_of(*elements: str) -> int:
    return 8 * REPEAT_BYTES // max(map(bits_of, elements))


def aligned(address: Value, to: int = BLOCK_BYTES) -> Value:
    address.code.stop_if((address & to - 1).differs(0), Stop.UNALIGNED, address)
    return address


def is_outside(address: Value, size: Operand, room: Value) -> Value:
    return address.is_above(room) | (address + size).is_above(room)


def local(address: Value, size: Operand) -> Value:
    """The host's pointer to bytes of the unified buffer."""
    code = address.code
    code.stop_if(is_outside(address, size, code["ub_size"]), Stop.OUTSIDE_UB, address)
    return code.place("ub").load("ptr").plus(address)


def counts(code: Code) -> Value:
    return code["control"].field(COUNTS, 1).differs(0)


def counted(code: Code) -> Value:
    return code["mask_low"].field(0, 32)


@contextmanager
def masked_turns(code: Code, turns: Value, lanes: int) -> Iterator[tuple[Value, Value]]:
    """Each repeat with the bits of its lanes. If the mask is a count, that alone says how many repeats there are."""
    is_count, count, kind = counts(code), counted(code), f"i{lanes}"
    plain = (code["mask_high"].to("i128") << 64 | code["mask_low"].to("i128")).to(kind)
    turns = turns.unless(is_count, (count + (lanes - 1)) // lanes)
    code.spend(turns)
    with code.loop(turns) as turn:
        unused = ((turn + 1) * lanes - count).at_least(0)
        yield turn, plain.unless(is_count, plain.like(-1) >> unused.to(kind))


def repeats(packed: Value) -> Value:
    return packed.field(56, 8)


def each_lane(mask: Value) -> Value:
    return mask.viewed("i1", bits_of(mask.element))


class Strided:
    """An operand of a vector instruction. Only the blocks that have a lane under the mask are touched."""

    def __init__(self, address: Value, element: str, block_stride: Operand, repeat_stride: Operand) -> None:
        self._code, self._address, self._element = address.code, aligned(address), element
        self._block_stride, self._repeat_stride = self._code.word(block_stride), repeat_stride
        self._in_a_block = 8 * BLOCK_BYTES // bits_of(element)

    def _start(self, turn: Value, mask: Value) -> tuple[Value, Value]:
        """Where a repeat starts, and whether it is all in one piece and inside."""
        start, size = self._address + turn * self._repeat_stride * BLOCK_BYTES, self._size(mask)
        return start, self._block_stride.equals(1) & ~is_outside(start, size, self._code["ub_size"])

    def _size(self, mask: Value) -> int:
        return bits_of(mask.element) * bits_of(self._element) // 8

    @contextmanager
    def _blocks(self, start: Value, mask: Value) -> Iterator[tuple[Value, Value, Value]]:
        """Each one's place in the repeat, its place in the host's memory, and the bits of its lanes."""
        with self._code.loop(self._size(mask) // BLOCK_BYTES) as block:
            bits = (mask >> (block * self._in_a_block).to(mask.element)).to(f"i{self._in_a_block}")
            with self._code.when(bits.differs(0)):
                offset = block * BLOCK_BYTES
                yield offset, local(start + offset * self._block_stride, BLOCK_BYTES), bits

    def read(self, turn: Value, mask: Value) -> Value:
        code, (start, is_whole) = self._code, self._start(turn, mask)
        gathered = code.room(REPEAT_BYTES)
        with code.when(~is_whole), self._blocks(start, mask) as (offset, block, _):
            gathered.plus(offset).copy(block, BLOCK_BYTES)
        in_place = code.place("ub").load("ptr").plus(start)
        return in_place.where(is_whole, gathered).load(self._element, bits_of(mask.element))

    def write(self, turn: Value, mask: Value, values: Value) -> None:
        code, (start, is_whole) = self._code, self._start(turn, mask)
        is_whole &= mask.equals(-1)
        held, kind = code.room(REPEAT_BYTES), f"i{bits_of(self._element)}"
        code.place("ub").load("ptr").plus(start).where(is_whole, held).store(values)
        with code.when(~is_whole), self._blocks(start, mask) as (offset, block, bits):
            old, new = (place.load(kind, self._in_a_block) for place in (block, held.plus(offset)))
            block.store(new.where(each_lane(bits), old))


def target_of_one(address: Value, element: str, packed: Value) -> Strided:
    """Of an instruction with one source. The stride between its repeats is packed in two pieces."""
    return Strided(address, element, packed.field(0, 16), packed.field(32, 8) | packed.field(52, 4) << 8)


def only_source(address: Value, element: str, packed: Value) -> Strided:
    return Strided(address, element, packed.field(16, 16), packed.field(40, 12))


def one_of_three(address: Value, element: str, packed: Value, number: int) -> Strided:
    """The target, the first source or the second."""
    return Strided(address, element, packed.field(8 * number, 8), packed.field(24 + 8 * number, 8))

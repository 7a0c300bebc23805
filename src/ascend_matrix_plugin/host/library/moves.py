"""The instructions that move elements within the unified buffer."""

from collections.abc import Iterator
from contextlib import contextmanager

from .elementwise import on_each
from .operands import aligned, counted, counts, instruction, is_outside, lanes_of, local, masked_turns, repeats
from .state import BLOCK_BYTES, Stop
from .writing import Code, Value

# The lanes that each fixed pattern keeps, of every four. Pattern 0 takes its bits from the second source.
_PATTERNS = (0, 0b0101, 0b1010, 0b0001, 0b0010, 0b0100, 0b1000, 0b1111)
_ROWS = 16


@instruction(r"MOV\.UB\.TO\.UB\.v220")
def _copy_rows(code: Code) -> None:
    target, source, packed = code.parameters
    length = packed.field(16, 16) * BLOCK_BYTES
    with code.when(length > 0), code.loop(packed.field(4, 12)) as row:
        read = local(aligned(source) + row * (length + packed.field(32, 16) * BLOCK_BYTES), length)
        local(aligned(target) + row * (length + packed.field(48, 16) * BLOCK_BYTES), length).copy(read, length)


@contextmanager
def _blocks_of(code: Code, size: Value) -> Iterator[tuple[Value, Value]]:
    """Each block of so many bytes, with how many of them it has."""
    blocks = (size + (BLOCK_BYTES - 1)) // BLOCK_BYTES
    code.spend(blocks)
    with code.loop(blocks) as block:
        yield block, (size - block * BLOCK_BYTES).at_most(BLOCK_BYTES)


@instruction(r"VCOPY\.u(\d+)")
def _copy(code: Code, bits: str) -> None:
    """Here a count is that of the elements in each repeat."""
    target, source, packed = code.parameters
    with code.when(~counts(code)):
        on_each(code, packed, f"i{bits}", f"i{bits}", lambda x: x)
        code.give()
    target_step = packed.field(32, 8) | packed.field(52, 4) << 8
    with code.loop(repeats(packed)) as turn, _blocks_of(code, counted(code) * (int(bits) // 8)) as (block, size):
        read = local(aligned(source) + (turn * packed.field(40, 12) + block * packed.field(16, 16)) * BLOCK_BYTES, size)
        local(aligned(target) + (turn * target_step + block * packed.field(0, 16)) * BLOCK_BYTES, size).copy(read, size)


@instruction(r"VBRCB\.b(\d+)")
def _broadcast(code: Code, bits: str) -> None:
    """Each of a repeat's eight elements fills a block."""
    width, (target, source, packed) = int(bits) // 8, code.parameters
    step = packed.field(32, 8) | packed.field(52, 4) << 8
    with code.loop(repeats(packed)) as turn:
        values = local(aligned(source) + turn * (8 * width), 8 * width).load(f"i{bits}", 8)
        with code.loop(8) as block:
            place = local(aligned(target) + (turn * step + block * packed.field(0, 16)) * BLOCK_BYTES, BLOCK_BYTES)
            place.store(values.lane(block).spread(BLOCK_BYTES // width))


@instruction(r"VREDUCEv2\.b(\d+)")
def _compress(code: Code, bits: str) -> None:
    """Keeps the lanes that a pattern names, one after another. Here too a count is that of each repeat."""
    width, (target, source, chosen, packed) = int(bits) // 8, code.parameters
    pattern, kept = packed.field(16, 3), code.variable(0)
    fixed = (code.constant(sum(lanes << 4 * number for number, lanes in enumerate(_PATTERNS))) >> pattern * 4) & 15
    size = counted(code).where(counts(code), lanes_of(f"i{bits}")) * width
    with code.loop(packed.field(0, 8) | packed.field(56, 8) << 8) as turn, _blocks_of(code, size) as (block, length):
        start = aligned(source) + (turn * packed.field(24, 16) + block * packed.field(8, 8)) * BLOCK_BYTES
        values = local(start, length)
        with code.loop(length // width) as place:
            lane = block * (BLOCK_BYTES // width) + place
            keeps = code.variable(fixed >> (lane & 3))
            with code.when(pattern.equals(0)):
                byte = local(aligned(chosen) + turn * packed.field(40, 8) * BLOCK_BYTES + (lane >> 3), 1)
                keeps.store(byte.load("i8").to("i64") >> (lane & 7))
            with code.when((keeps.load() & 1).differs(0)):
                local(aligned(target) + kept.load() * width, width).copy(values.plus(place * width), width)
                kept.store(kept.load() + 1)
    code["kept"] = kept.load()


@instruction(r"VGATHER\.b(\d+)")
def _gather(code: Code, bits: str) -> None:
    """What the chip does with an address outside the buffer is not published. Here that lane keeps what it held."""
    width, lanes, (target, offsets, packed) = int(bits) // 8, lanes_of(f"i{bits}"), code.parameters
    with masked_turns(code, repeats(packed), lanes) as (turn, mask), code.loop(lanes) as lane:  # noqa: SIM117
        with code.when((mask >> lane.to(mask.element)).to("i1")):
            offset = local(aligned(offsets) + (turn * lanes + lane) * 4, 4).load("i32").to("i64")
            address = aligned(packed.field(0, 32) + offset, width)
            place = local(aligned(target) + turn * packed.field(32, 8) * BLOCK_BYTES + lane * width, width)
            with code.when(~is_outside(address, width, code["ub_size"])):
                place.copy(local(address, width), width)


def _address_register(number: Value, place: Value) -> Value:
    """Each of the eight holds eight addresses."""
    return number.code.place("addresses").plus((number * 8 + place & 63) * 8)


@instruction("MOVEVA")
def _set_addresses(code: Code) -> None:
    number, place, first, second = code.parameters
    _address_register(number, place).store(first)
    _address_register(number, place + 1).store(second)


@instruction(r"S\.VNCHWCONV\.b(\d+)")
def _transpose(code: Code, bits: str) -> None:
    """Takes sixteen blocks as the rows of a matrix, and writes its columns. Of bytes it takes and writes one half."""
    width, (targets, sources, packed, *halves) = int(bits) // 8, code.parameters
    written, read = (half * _ROWS for half in halves) if halves else (code.constant(0), code.constant(0))
    size, rows = min(_ROWS * width, BLOCK_BYTES), code.room(_ROWS * BLOCK_BYTES)
    code.stop_if((written | read).is_above(_ROWS), Stop.MODE, written | read)
    with code.loop(repeats(packed)) as turn:
        # With one repeat, the chip adds the strides before it.
        step = turn.unless(repeats(packed).equals(1), 1) * BLOCK_BYTES
        with code.loop(_ROWS) as row:
            start = aligned(_address_register(sources, row).load()) + step * packed.field(16, 16)
            rows.plus(row * size).copy(local(start + read, size), size)
        columns = size // width
        order = [row * columns + column for column in range(columns) for row in range(_ROWS)]
        rows.store(rows.load(f"i{bits}", len(order)).shuffled(order))
        with code.loop(_ROWS) as row:
            start = aligned(_address_register(targets, row).load()) + step * packed.field(0, 16)
            local(start + written, size).copy(rows.plus(row * size), size)

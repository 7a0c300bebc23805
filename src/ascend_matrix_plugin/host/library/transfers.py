"""The instructions between global memory and the unified buffer, and those that only set or read a register.

A load reads its storage in place. A store is only noted, with its bytes in a stream: the executor does it after the
call, so that its checks hear of it, and so that it can be taken back.
"""

from .operands import aligned, instruction, is_outside, local
from .state import ATOMIC_BITS, BLOCK_BYTES, GM_BASE, MOST_TRANSFERS, STREAM_BYTES, TRANSFER_WORDS, Kind, Stop
from .writing import Code, Operand, Value

_READ = {"CTRL": "control", "ACC.VAL": "sum", "MAX.MIN.CNT": "best", "RSVD.CNT": "kept"}
_SET = {"CTRL": "control", "MOV.PAD.VAL": "pad"}


def note(code: Code, kind: Operand, address: Operand, length: Operand, rows: Operand = 1, step: Operand = 0) -> None:
    """A single row that goes on where the last transfer's rows lead becomes one more of those."""
    words = [code.word(kind), code.word(address) - code["gm_start"], *map(code.word, (length, rows, step))]
    for word in words:
        code["checksum"] = code["checksum"] * 0x100000001B3 + word
    count, records = code["transfers"], code.place("records").load("ptr")
    # The first record is never used, so there is always a last one.
    last = [records.plus((count * TRANSFER_WORDS + number) * 8) for number in range(TRANSFER_WORDS)]
    last_kind, last_start, last_length, last_rows, last_step = (place.load() for place in last)
    next_step = last_step.unless(last_rows.equals(1), words[1] - last_start)
    is_alike = (count > 0) & last_kind.equals(words[0]) & last_length.equals(words[2]) & words[3].equals(1)
    goes_on = is_alike & words[1].equals(last_start + last_rows * next_step)
    with code.when(goes_on):
        last[3].store(last_rows + 1)
        last[4].store(next_step)
    with code.when(~goes_on):
        code.stop_if(count + 1 >= MOST_TRANSFERS, Stop.TOO_MUCH)
        code["transfers"] = count + 1
        for place, word in zip(last, words, strict=True):
            place.plus(TRANSFER_WORDS * 8).store(word)


def stream(code: Code, size: Operand) -> Value:
    """Where the next bytes of a store go."""
    start = code["stream_at"]
    code.stop_if(start + size > STREAM_BYTES, Stop.TOO_MUCH)
    code["stream_at"], code["stream_used"] = start + size, code["stream_used"] + size
    return code.place("stream").load("ptr").plus(start)


def fetch(target: Value, address: Value, size: Value) -> None:
    """What lies outside the storage is never touched."""
    code, start = target.code, address - GM_BASE
    storage, strays = code.place("gm").load("ptr"), is_outside(start, size, code["gm_size"])
    with code.when(~strays):
        target.copy(storage.plus(start), size)
    with code.when(strays):
        code["strayed"] = 1
        outside = code.place("outside")
        with code.loop(size) as byte:
            is_inside = code["gm_size"].is_above(start + byte)
            target.plus(byte).store(storage.plus(start + byte).where(is_inside, outside).load("i8"))


def _whole_blocks(size: Value) -> Value:
    return size + (BLOCK_BYTES - 1) & -BLOCK_BYTES


@instruction(r"MOV\.OUT\.TO\.UB\.ALIGN\.b(\d+)\.V220")
def _load(code: Code, bits: str) -> None:
    """Each row is padded to whole blocks. If no padding is asked for, the row's first element fills them."""
    width, (target, source, packed, gaps) = int(bits) // 8, code.parameters
    length, left, right = packed.field(16, 21), packed.field(48, 6) * width, packed.field(54, 6) * width
    size = _whole_blocks(left + length + right)
    with code.when(length > 0), code.loop(packed.field(4, 12)) as row:
        code.stop_if(left.at_least(right) > BLOCK_BYTES, Stop.PADDING, left.at_least(right))
        place = local(aligned(target) + row * (size + gaps.field(32, 32) * BLOCK_BYTES), size)
        fetch(place.plus(left), source + row * (length + gaps.field(0, 32)), length)
        padding = code.place("pad").unless((left | right).equals(0), place).load(f"i{bits}")
        with code.loop(left // width) as element:
            place.plus(element * width).store(padding)
        with code.loop((size - left - length) // width) as element:
            place.plus(left + length + element * width).store(padding)


@instruction(r"MOV\.UB\.TO\.OUT\.ALIGN\.b\d+\.V220")
def _store(code: Code) -> None:
    target, source, packed, gaps = code.parameters
    length, rows = packed.field(16, 21), packed.field(4, 12)
    with code.when((length > 0) & (rows > 0)):
        with code.loop(rows) as row:
            start = aligned(source) + row * (_whole_blocks(length) + gaps.field(0, 32) * BLOCK_BYTES)
            stream(code, length).copy(local(start, length), length)
        note(code, code["control"] & ATOMIC_BITS | Kind.STORE.value, target, length, rows, length + gaps.field(32, 32))


@instruction("DCCI")
def _flush(code: Code) -> None:
    """The library always flushes the whole of the scalar unit's cache."""
    note(code, Kind.FLUSH.value, code["gm_start"], 0)


@instruction(rf"GET\.({'|'.join(_READ)})")
def _get(code: Code, name: str) -> None:
    code.give(code[_READ[name]])


@instruction(rf"SET\.({'|'.join(_SET)})")
def _set(code: Code, name: str) -> None:
    code[_SET[name]] = code.parameters[0]


@instruction("MOVEMASK")
def _set_mask(code: Code) -> None:
    half, bits = code.parameters
    code.place("mask_low").where(half.equals(0), code.place("mask_high")).store(bits)


@instruction("SBITSET([01])")
def _with_a_bit(code: Code, value: str) -> None:
    word, place = code.parameters
    bit = word.like(1) << (place & 63)
    code.give(word | bit if value == "1" else word & ~bit)


@instruction("TRAP")
def _trap(code: Code) -> None:
    code.stop(Stop.TRAP)

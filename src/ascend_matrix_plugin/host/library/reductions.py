"""The instructions that combine the elements of a repeat, of a block or of a pair, and the two that sort."""

import math

from .elementwise import extreme
from .operands import Strided, aligned, each_lane, element_of, instruction, lanes_of, local, masked_turns, repeats
from .state import BLOCK_BYTES, Stop
from .writing import Code, Value, bits_of

_NEUTRAL = {"ADD": -0.0, "MAX": -math.inf, "MIN": math.inf}
_VALUE_INDEX, _INDEX_VALUE, _ONLY_VALUE, _ONLY_INDEX = range(4)
# A sort works on records of a value and an index, which have four bytes each.
_RECORD, _SORTED_AT_ONCE, _LISTS = 8, 32, 4


def _source(code: Code, element: str) -> Strided:
    packed = code.parameters[2]
    return Strided(code.parameters[1], element, packed.field(16, 16), packed.field(32, 16))


def _combined(values: Value, mask: Value, name: str, results: int) -> Value:
    """The chip combines neighbours, and then the neighbours among those results."""
    values = values.where(each_lane(mask), _NEUTRAL[name])
    while values.lanes > results:
        even, odd = (values.shuffled(range(first, values.lanes, 2)) for first in (0, 1))
        values = even + odd if name == "ADD" else extreme(even, odd, name == "MAX")
    return values


@instruction(r"VCADD\.(\w+)\.order")
def _sum(code: Code, kind: str) -> None:
    """It writes the sum of each repeat, or adds them all up in a register."""
    element, (target, _, packed, accumulates) = element_of(kind), code.parameters
    source, width, total = _source(code, element), bits_of(element) // 8, code.variable(code.constant(0, "float"))
    with masked_turns(code, repeats(packed), lanes_of(element)) as (turn, mask):
        one = _combined(source.read(turn, mask), mask, "ADD", 1).lane(0)
        total.store(total.load("float") + one.to("float"))
        with code.when(accumulates.equals(0)):
            local(aligned(target, width) + turn * packed.field(0, 16) * width, width).store(one)
    code["sum"] = total.load("float").to(element).bits.to("i64")


@instruction(r"VC(MAX|MIN)\.(\w+)\.order\.v220")
def _best(code: Code, name: str, kind: str) -> None:
    """It writes the best of each repeat, or its index, or both. A register gets those of all the repeats."""
    element, (target, _, packed, order) = element_of(kind), code.parameters
    source, lanes, width = _source(code, element), lanes_of(element), bits_of(element) // 8
    size = code.constant(2 * width).unless(order.equals(_ONLY_VALUE), width).unless(order.equals(_ONLY_INDEX), 4)
    code.stop_if((target & size - 1).differs(0), Stop.UNALIGNED, target)
    best, best_index = code.variable(code.constant(_NEUTRAL[name], element)), code.variable(0)
    with masked_turns(code, repeats(packed), lanes) as (turn, mask), code.when(mask.differs(0)):
        values = source.read(turn, mask)
        one = _combined(values, mask, name, 1).lane(0)
        found = (values.equals(one) | values.differs(values)).viewed(mask.element, 0) & mask
        index = found.function("cttz", code.constant(0, "i1")).to("i64")
        place, number = local(target + turn * packed.field(0, 16) * size, size), index.to(f"i{8 * width}")
        layouts = {_VALUE_INDEX: (one, number), _INDEX_VALUE: (number, one), _ONLY_VALUE: (one,)}
        for meant, parts in (layouts | {_ONLY_INDEX: (index.to("i32"),)}).items():
            with code.when(order.equals(meant)):
                for position, part in enumerate(parts):
                    place.plus(position * width).store(part)
        known = best.load(element)
        with code.when((one > known if name == "MAX" else one < known) | (one.differs(one) & known.equals(known))):
            best.store(one)
            best_index.store(turn * lanes + index)
    code["best"] = best.load(element).bits.to("i64") | best_index.load() << 32


@instruction(r"VC(G|P)(ADD|MAX|MIN)\.(\w+)")
def _in_groups(code: Code, group: str, name: str, kind: str) -> None:
    """One result for each block, or for each pair. A group with no lane under the mask leaves none."""
    element, (target, _, packed) = element_of(kind), code.parameters
    source, lanes, width = _source(code, element), lanes_of(element), bits_of(element) // 8
    results = 8 if group == "G" else lanes // 2
    aligned(target, min(results * width, BLOCK_BYTES))
    held = code.room(results * width)
    with masked_turns(code, repeats(packed), lanes) as (turn, mask):
        held.store(_combined(source.read(turn, mask), mask, name, results))
        start = target + turn * packed.field(0, 16) * (results * width)
        with code.loop(results) as result:
            bits = (mask >> (result * (lanes // results)).to(mask.element)).to(f"i{lanes // results}")
            with code.when(bits.differs(0)):
                local(start + result * width, width).copy(held.plus(result * width), width)


def _rank(place: Value, bits: int) -> Value:
    """Floats are ordered by their bits, as the library expects when it pads with a negative NaN. Zeros are equal."""
    value = place.load(f"i{bits}").to("i64", "sext")
    return value.unless(value < 0, value.like(0) - value.field(0, bits - 1))


@instruction(r"VBS32\.f(\d+)")
def _sort(code: Code, bits: str) -> None:
    """Sorts each 32 values with their indices, from the largest down. Equal values keep their order."""
    width, (target, values, indices, packed) = int(bits) // 8, code.parameters
    held = code.room(_SORTED_AT_ONCE * _RECORD)
    with code.loop(repeats(packed)) as turn:
        first = turn * _SORTED_AT_ONCE
        these = local(aligned(values) + first * width, _SORTED_AT_ONCE * width)
        numbers = local(aligned(indices) + first * 4, _SORTED_AT_ONCE * 4)
        with code.loop(_SORTED_AT_ONCE) as one:
            rank, before = _rank(these.plus(one * width), int(bits)), code.variable(0)
            with code.loop(_SORTED_AT_ONCE) as other:
                rival = _rank(these.plus(other * width), int(bits))
                before.store(before.load() + ((rival > rank) | (rival.equals(rank) & (other < one))).to("i64"))
            value = these.plus(one * width).load(f"i{bits}").to("i64")
            held.plus(before.load() * _RECORD).store(value | numbers.plus(one * 4).load("i32").to("i64") << 32)
        local(aligned(target) + first * _RECORD, _SORTED_AT_ONCE * _RECORD).copy(held, _SORTED_AT_ONCE * _RECORD)


@instruction(r"VMRGSORT\.f(\d+)\.V220")
def _merge(code: Code, bits: str) -> None:
    """Merges up to four sorted lists. Of equal values, that of the earlier list comes first."""
    target, starts, sizes, packed = code.parameters
    stops_early = packed.field(12, 1).differs(0)
    code.stop_if(stops_early, Stop.UNKNOWN)
    lengths = [sizes.field(16 * n, 16).where(packed.field(8 + n, 1).differs(0), 0) for n in range(_LISTS)]
    total = sum(lengths[1:], lengths[0])
    with code.loop(packed.field(0, 8)) as turn:
        # In records.
        firsts = [starts.field(16 * number, 16) + turn * total for number in range(_LISTS)]
        heads = [code.variable(first) for first in firsts]
        with code.loop(total) as place:
            best, winner = code.variable(-(1 << 62)), code.variable(0)
            for head, first, length in zip(heads, firsts, lengths, strict=True):
                with code.when(head.load() < first + length):
                    rank = _rank(local(head.load() * _RECORD, _RECORD), int(bits))
                    with code.when(rank > best.load()):
                        best.store(rank)
                        winner.store(head)
            head = winner.load("ptr")
            record = local(head.load() * _RECORD, _RECORD).load()
            local(aligned(target) + (turn * total + place) * _RECORD, _RECORD).store(record)
            head.store(head.load() + 1)

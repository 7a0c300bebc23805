"""The instructions that work on each element: arithmetic, comparisons and selects."""

import math
from collections.abc import Callable

from .operands import (
    aligned,
    each_lane,
    element_of,
    instruction,
    lanes_of,
    local,
    masked_turns,
    one_of_three,
    only_source,
    repeats,
    target_of_one,
)
from .state import Stop
from .writing import Code, Value, bits_of

_RELATIONS = {"EQ": "eq", "NE": "ne", "LT": "slt", "LE": "sle", "GT": "sgt", "GE": "sge"}


def extreme(x: Value, y: Value, is_maximum: bool) -> Value:
    """A NaN wins, and of the two zeros the negative one is the smaller."""
    best = x.where(x > y if is_maximum else x < y, y)
    if not x.is_float:
        return best
    zero = (x.bits & y.bits if is_maximum else x.bits | y.bits).viewed(x.element)
    return best.unless(x.equals(y), zero).unless(x.differs(x), x)


def _in_double(function: Callable[[Value], Value]) -> Callable[[Value], Value]:
    """The chip's own last digits are not published, so we round correctly."""
    return lambda x: function(x.to("float").to("double")).to("float").to(x.element)


def _exp(x: Value) -> Value:
    """Calling the C library for each lane would take most of a softmax's time."""
    x = x.at_least(-200).at_most(200)
    # Adding this leaves the nearest whole number in the lowest bits.
    shifted = x * (1 / math.log(2)) + 1.5 * 2**52
    rest = x - (shifted - 1.5 * 2**52) * math.log(2)
    series = x.like(1 / math.factorial(11))
    for power in reversed(range(11)):
        series = series.function("fmuladd", rest, x.like(1 / math.factorial(power)))
    return series * (shifted.bits + 1023 << 52).viewed("double")


_OF_TWO: dict[str, Callable[[Value, Value], Value]] = {
    "ADD": lambda x, y: x + y,
    "SUB": lambda x, y: x - y,
    "MUL": lambda x, y: x * y,
    "DIV": lambda x, y: x / y,
    "AND": lambda x, y: x & y,
    "OR": lambda x, y: x | y,
    "MAX": lambda x, y: extreme(x, y, is_maximum=True),
    "MIN": lambda x, y: extreme(x, y, is_maximum=False),
}
_OF_ONE: dict[str, Callable[[Value], Value]] = {
    "ABS": lambda x: x.function("fabs"),
    "NOT": lambda x: ~x,
    "RELU": lambda x: extreme(x, x.like(0), is_maximum=True),
    "SQRT": lambda x: x.to("float").function("sqrt").to(x.element),
    "EXP": _in_double(_exp),
    "LN": _in_double(lambda x: x.function("log")),
    "REC": lambda x: x.like(1) / x,
    "RSQRT": _in_double(lambda x: x.like(1) / x.function("sqrt")),
}


def _scalar(given: Value, element: str) -> Value:
    """An integer comes in a whole word."""
    return given.viewed(element) if given.is_float else given.to(element)


def on_each(code: Code, packed: Value, source: str, target: str, function: Callable[[Value], Value]) -> None:
    """For an instruction whose first operands are its target and its only source."""
    written, read = target_of_one(code.parameters[0], target, packed), only_source(code.parameters[1], source, packed)
    with masked_turns(code, repeats(packed), lanes_of(source, target)) as (turn, mask):
        written.write(turn, mask, function(read.read(turn, mask)))


@instruction(rf"V({'|'.join(_OF_TWO)})\.(\w+)")
def _of_two(code: Code, name: str, kind: str) -> None:
    *addresses, packed = code.parameters
    target, x, y = (one_of_three(one, element_of(kind), packed, number) for number, one in enumerate(addresses))
    with masked_turns(code, repeats(packed), lanes_of(element_of(kind))) as (turn, mask):
        target.write(turn, mask, _OF_TWO[name](x.read(turn, mask), y.read(turn, mask)))


@instruction(r"V(ADD|MUL|MAX|MIN)S\.(\w+)")
def _with_a_scalar(code: Code, name: str, kind: str) -> None:
    element = element_of(kind)
    scalar = _scalar(code.parameters[2], element)
    on_each(code, code.parameters[3], element, element, lambda x: _OF_TWO[name](x, x.like(scalar)))


@instruction(rf"V({'|'.join(_OF_ONE)})\.(\w+)")
def _of_one(code: Code, name: str, kind: str) -> None:
    on_each(code, code.parameters[2], element_of(kind), element_of(kind), _OF_ONE[name])


@instruction(r"VSH(L|R)\.([su]\d+)")
def _shift(code: Code, direction: str, kind: str) -> None:
    element, (_, _, distance, packed, *rounds) = element_of(kind), code.parameters
    for flag in rounds:
        code.stop_if(flag.differs(0), Stop.UNKNOWN)
    is_too_far = distance.is_above(bits_of(element) - 1)
    distance = distance.unless(is_too_far, bits_of(element) - 1).to(element)

    def shifted(x: Value) -> Value:
        if direction == "R" and kind.startswith("s"):
            return x.apply("ashr", distance)
        return (x << distance if direction == "L" else x >> distance).unless(is_too_far, 0)

    on_each(code, packed, element, element, shifted)


@instruction(r"MOVEV\.(\w+)")
def _fill(code: Code, kind: str) -> None:
    element, (address, scalar, packed) = f"i{bits_of(element_of(kind))}", code.parameters
    target, values = target_of_one(address, element, packed), _scalar(scalar, element).spread(lanes_of(element))
    with masked_turns(code, repeats(packed), values.lanes) as (turn, mask):
        target.write(turn, mask, values)


@instruction(r"VCMPV(S?)\.(\w+)\.(\w+)")
def _compare(code: Code, with_a_scalar: str, relation: str, kind: str) -> None:
    """It compares whole repeats, whatever the mask, and packs their bits one after another."""
    element, (target, first, second, packed) = element_of(kind), code.parameters
    lanes = lanes_of(element)
    x = only_source(first, element, packed) if with_a_scalar else one_of_three(first, element, packed, 1)
    y = None if with_a_scalar else one_of_three(second, element, packed, 2)
    aligned(target)
    with masked_turns(code, repeats(packed), lanes) as (turn, mask):
        other = y.read(turn, mask.like(-1)) if y else _scalar(second, element)
        bits = x.read(turn, mask.like(-1)).compare(_RELATIONS[relation], other).viewed(mask.element, 0)
        local(target + turn * (lanes // 8), lanes // 8).store(bits)


@instruction(r"SET\.CMPMASK")
def _set_compare_mask(code: Code) -> None:
    code.place("compare_mask").copy(local(aligned(code.parameters[0]), 16), 16)


@instruction(r"VSEL\.f(\d+)\.1")
def _select(code: Code, bits: str) -> None:
    """The compare mask holds the condition in mode 0, the second value in mode 1, and the condition's address in 2."""
    element, (*addresses, packed) = f"i{bits}", code.parameters
    target, x, y = (one_of_three(one, element, packed, number) for number, one in enumerate(addresses))
    lanes, mode, register = lanes_of(element), packed.field(48, 2), code.place("compare_mask")
    code.stop_if(mode > 2, Stop.MODE, mode)
    conditions = aligned(addresses[2].unless(mode.equals(2), register.load()))
    condition, second = code.room(16), code.room(256)
    condition.copy(register, 16)
    second.store(register.load(element).spread(lanes))
    with masked_turns(code, repeats(packed), lanes) as (turn, mask):
        with code.when(mode.differs(0)):
            condition.copy(local(conditions + turn * (lanes // 8), lanes // 8), lanes // 8)
        with code.when(mode.differs(1)):
            second.store(y.read(turn, mask))
        chosen = x.read(turn, mask).where(each_lane(condition.load(mask.element)), second.load(element, lanes))
        target.write(turn, mask, chosen)

"""Writes a function in LLVM IR with Python's operators. A type is its name in the IR, and integers have a sign."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from .state import STOPS, WORD, Stop

_FLOAT_BITS = {"half": 16, "bfloat": 16, "float": 32, "double": 64}
_ORDERED = {"eq": "oeq", "ne": "une", "slt": "olt", "sle": "ole", "sgt": "ogt", "sge": "oge"}


def bits_of(element: str) -> int:
    return _FLOAT_BITS.get(element) or int(element[1:])


def vector_of(lanes: int, element: str) -> str:
    return f"<{lanes} x {element}>" if lanes else element


def _operator(for_integers: str, for_floats: str = "") -> Callable[[Value, Operand], Value]:
    return lambda one, other: one.apply(for_floats if one.is_float else for_integers, other)


def _relation(name: str) -> Callable[[Value, Operand], Value]:
    return lambda one, other: one.compare(name, other)


@dataclass(frozen=True, eq=False)
class Value:
    code: Code
    name: str
    element: str
    # Zero for a scalar.
    lanes: int = 0

    __add__, __sub__, __mul__ = _operator("add", "fadd"), _operator("sub", "fsub"), _operator("mul", "fmul")
    __truediv__, __floordiv__ = _operator("", "fdiv"), _operator("sdiv")
    __and__, __or__, __xor__ = _operator("and"), _operator("or"), _operator("xor")
    # The right shift brings in zeros.
    __lshift__, __rshift__ = _operator("shl"), _operator("lshr")
    __lt__, __le__, __gt__, __ge__ = _relation("slt"), _relation("sle"), _relation("sgt"), _relation("sge")
    equals, differs, is_above = _relation("eq"), _relation("ne"), _relation("ugt")

    @property
    def type(self) -> str:
        return vector_of(self.lanes, self.element)

    @property
    def is_float(self) -> bool:
        return self.element in _FLOAT_BITS

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def __invert__(self) -> Value:
        return self ^ -1

    def like(self, other: Operand) -> Value:
        """A number or a scalar, in as many lanes as this has."""
        one = other if isinstance(other, Value) else self.code.constant(other, self.element)
        return one.spread(self.lanes) if self.lanes and not one.lanes else one

    def spread(self, lanes: int) -> Value:
        if not self.name.startswith("%"):
            return Value(self.code, f"splat ({self})", self.element, lanes)
        return self.code.emit(f"bitcast {self} to <1 x {self.element}>", self.element, 1).shuffled([0] * lanes)

    def apply(self, operation: str, other: Operand) -> Value:
        return self.code.emit(f"{operation} {self}, {self.like(other).name}", self.element, self.lanes)

    def compare(self, relation: str, other: Operand) -> Value:
        operation = f"fcmp {_ORDERED[relation]}" if self.is_float else f"icmp {relation}"
        return self.code.emit(f"{operation} {self}, {self.like(other).name}", "i1", self.lanes)

    def where(self, condition: Value, other: Operand) -> Value:
        """This where the condition holds, and else the other."""
        return self.code.emit(f"select {condition}, {self}, {self.like(other)}", self.element, self.lanes)

    def unless(self, condition: Value, other: Operand) -> Value:
        return self.like(other).where(condition, self)

    def at_most(self, other: Operand) -> Value:
        return self.unless(self > other, other)

    def at_least(self, other: Operand) -> Value:
        return self.unless(self < other, other)

    def field(self, lowest: int, bits: int) -> Value:
        return self >> lowest & (1 << bits) - 1

    def cast(self, how: str, element: str) -> Value:
        return self.code.emit(f"{how} {self} to {vector_of(self.lanes, element)}", element, self.lanes)

    def to(self, element: str, extends: str = "zext") -> Value:
        """A wider or narrower type of the same kind."""
        if element == self.element:
            return self
        if bits_of(element) > bits_of(self.element):
            return self.cast("fpext" if self.is_float else extends, element)
        return self.cast("fptrunc" if self.is_float else "trunc", element)

    def viewed(self, element: str, lanes: int | None = None) -> Value:
        lanes = self.lanes if lanes is None else lanes
        return self.code.emit(f"bitcast {self} to {vector_of(lanes, element)}", element, lanes)

    @property
    def bits(self) -> Value:
        return self.viewed(f"i{bits_of(self.element)}")

    def shuffled(self, picks: Sequence[int]) -> Value:
        order = f"<{len(picks)} x i32> <{', '.join(f'i32 {pick}' for pick in picks)}>"
        return self.code.emit(f"shufflevector {self}, {self.type} poison, {order}", self.element, len(picks))

    def lane(self, number: Operand) -> Value:
        return self.code.emit(f"extractelement {self}, {self.code.word(number)}", self.element)

    def function(self, name: str, *others: Value, gives: str = "") -> Value:
        """One of LLVM's own, on each lane."""
        kinds = [f"f{bits_of(one)}" if one in _FLOAT_BITS else one for one in (gives, self.element) if one]
        full = ".".join(["llvm", name, *(f"v{self.lanes}{kind}" if self.lanes else kind for kind in kinds)])
        return self.code.call(full, self, *others, gives=gives or self.element, lanes=self.lanes)

    # Of a pointer.

    def plus(self, offset: Operand) -> Value:
        return self.code.emit(f"getelementptr i8, {self}, {self.code.word(offset)}", "ptr")

    def load(self, element: str = "i64", lanes: int = 0) -> Value:
        return self.code.emit(f"load {vector_of(lanes, element)}, {self}, align 1", element, lanes)

    def store(self, value: Operand) -> None:
        self.code.line(f"store {self.code.word(value)}, {self}, align 1")

    def copy(self, source: Value, size: Operand) -> None:
        self.code.call("llvm.memmove.p0.p0.i64", self, source, size, self.code.constant(0, "i1"))


Operand = Value | int | float


class Code:
    """One function. `shown` is its name in a message."""

    def __init__(self, name: str, parameters: Sequence[str], result: str = "void", shown: str = "") -> None:
        self.parameters = [Value(self, f"%p{number}", kind) for number, kind in enumerate(parameters)]
        self._heading = f"define {result} @{name}({', '.join(map(str, self.parameters))}) nounwind {{"
        self.name, self._result, self._shown = name, result, shown.encode()
        self._slots, self._lines, self._count = list[str](), list[str](), 0
        self.declarations = {"chip": f"@chip = external global [{WORD['end']} x i64]"}

    def definition(self) -> str:
        shown = "".join(f"\\{byte:02X}" for byte in self._shown + b"\0")
        name = f'@{self.name}.name = private constant [{len(self._shown) + 1} x i8] c"{shown}"'
        last = "ret void" if self._result == "void" else "unreachable"
        return "\n".join([name, self._heading, *self._slots, *self._lines, last, "}"])

    @property
    def own_name(self) -> Value:
        """The address of the name that is shown."""
        return Value(self, f"@{self.name}.name", "ptr")

    def _fresh(self) -> str:
        self._count += 1
        return f"v{self._count}"

    def line(self, text: str) -> None:
        self._lines.append(text)

    def emit(self, text: str, element: str, lanes: int = 0) -> Value:
        value = Value(self, f"%{self._fresh()}", element, lanes)
        self.line(f"{value.name} = {text}")
        return value

    def constant(self, number: float, element: str = "i64") -> Value:
        return Value(self, f"0x{struct.pack('>d', number).hex()}" if element in _FLOAT_BITS else str(number), element)

    def word(self, value: Operand) -> Value:
        return value if isinstance(value, Value) else self.constant(value)

    def call(self, name: str, *given: Operand, gives: str = "void", lanes: int = 0, notes: str = "") -> Value:
        arguments, result = list(map(self.word, given)), vector_of(lanes, gives)
        self.declarations[name] = f"declare {result} @{name}({', '.join(one.type for one in arguments)}) {notes}"
        text = f"call {result} @{name}({', '.join(map(str, arguments))})"
        if gives != "void":
            return self.emit(text, gives, lanes)
        self.line(text)
        return self.constant(0)

    def give(self, value: Value | None = None) -> None:
        self.line(f"ret {value or 'void'}\n{self._fresh()}:")

    def room(self, size: int) -> Value:
        """So many bytes on the stack."""
        pointer = Value(self, f"%{self._fresh()}", "ptr")
        self._slots.append(f"{pointer.name} = alloca [{size} x i8], align 64")
        return pointer

    def variable(self, first: Operand) -> Value:
        pointer = self.room(8)
        pointer.store(first)
        return pointer

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        inside, after = self._fresh(), self._fresh()
        self.line(f"br {condition}, label %{inside}, label %{after}\n{inside}:")
        yield
        self.line(f"br label %{after}\n{after}:")

    @contextmanager
    def loop(self, turns: Operand) -> Iterator[Value]:
        counter, top = self.variable(0), self._fresh()
        self.line(f"br label %{top}\n{top}:")
        turn = counter.load()
        with self.when(turn < turns):
            yield turn
            counter.store(turn + 1)
            self.line(f"br label %{top}\n{self._fresh()}:")

    def place(self, name: str) -> Value:
        """Of a word of the shared state."""
        return Value(self, "@chip", "ptr").plus(8 * WORD[name])

    def __getitem__(self, name: str) -> Value:
        return self.place(name).load()

    def __setitem__(self, name: str, value: Operand) -> None:
        self.place(name).store(value)

    def stop(self, why: Stop, value: Operand = 0) -> None:
        """Leaves all the native frames, since no exception can cross them."""
        self["stop"], self["stop_value"] = STOPS.index(why) + 1, value
        self["stop_name"] = self.own_name
        self.call("_longjmp", self.place("jump"), self.constant(1, "i32"), notes="noreturn cold")

    def stop_if(self, condition: Value, why: Stop, value: Operand = 0) -> None:
        with self.when(condition):
            self.stop(why, value)

    def spend(self, steps: Operand) -> None:
        left = self["fuel"] = self["fuel"] - steps
        self.stop_if(left < 0, Stop.ENDLESS)


def module(*functions: Code) -> str:
    declarations = {name: line for function in functions for name, line in function.declarations.items()}
    return "\n".join([*declarations.values(), *(function.definition() for function in functions), ""])

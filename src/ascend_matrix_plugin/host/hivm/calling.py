"""One call into the template library, for all the blocks of a batch."""

import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy

from ascend_matrix_plugin.host.contract import Culprit, KernelFault, Unsupported
from ascend_matrix_plugin.host.library.entries import Library
from ascend_matrix_plugin.host.library.state import GIVEN, GM_BASE, REGISTERS, SLOT, WORD, Stop
from ascend_matrix_plugin.host.mlir.reader import Op, Type
from ascend_matrix_plugin.shared.symptoms import Symptom

from .batches import Diverges
from .core import Core
from .elements import element
from .memory import View
from .steps import NotInTheLibrary

_STATE = struct.Struct(f"{len(REGISTERS) + len(GIVEN)}q")
_REGISTERS = struct.Struct(f"{len(REGISTERS)}q")
_ARGUMENTS, _VARIATIONS, _SLOT_BYTES = 8 * WORD["arguments"], WORD["variations"], 8 * SLOT
_ONCE_WITHOUT_MEMORY = (1, *[0] * (len(GIVEN) - 2))
_MOST_AXES = (SLOT - 3) // 2
# Where a descriptor has its offset.
_OFFSET = 2


def _wrapped(number: int) -> int:
    return (number + (1 << 63)) % (1 << 64) - (1 << 63)


def _descriptor(view: View) -> bytes:
    """MLIR's: two pointers, the offset, the sizes and the strides."""
    base = view.base + GM_BASE if view.memory.storage else view.base
    words = (base, base, view.offset if type(view.offset) is int else 0, *view.sizes, *view.strides)
    try:
        packed = struct.pack(f"{len(words)}q", *words)
    except struct.error:
        packed = struct.pack(f"{len(words)}q", *(_wrapped(int(word)) for word in words))
    view.descriptor = packed.ljust(_SLOT_BYTES, b"\0")
    return view.descriptor


def _bits(kind: Type) -> Callable[[Any], Any]:
    """Gives the words for scalars of a type."""
    scalar = element(kind.element)
    if scalar.is_float:
        return lambda values: scalar.encoded(values).view(f"i{scalar.width}").astype(numpy.int64)
    return lambda values: numpy.asarray(values).astype(numpy.int64)


def _packer(kind: Type) -> Callable[[Any], bytes]:
    if kind.shape is not None:
        return lambda view: view.descriptor or _descriptor(view)
    if kind.element == "f32":
        return struct.Struct(f"f{_SLOT_BYTES - 4}x").pack
    word, bits = struct.Struct(f"q{_SLOT_BYTES - 8}x"), _bits(kind)
    if element(kind.element).is_float:
        return lambda value: word.pack(bits(value))
    return lambda value: word.pack(_wrapped(int(value)))


class Call:
    """The library's code is compiled when a block first comes to it."""

    def __init__(self, op: Op, library: Library, memories: tuple[str, ...] = ("ub",)) -> None:
        self._library, self.chip, self._callee = library, library.chip, op.attributes["callee"]
        self._kinds = kinds = [operand.type for operand in op.operands]
        spaces = [kind.space if kind.shape is not None else None for kind in kinds]
        self._is_linked = op.name in ("function", "custom")
        if (
            (set(memories).isdisjoint(spaces) and op.name != "function")
            or spaces.count("gm") > 1
            or not {*memories, "gm", None}.issuperset(spaces)
        ):
            raise Unsupported(f"{op.name} between these memories: {', '.join(map(str, filter(None, spaces)))}")
        if any(len(kind.shape or ()) > _MOST_AXES for kind in kinds):
            raise Unsupported(f"{op.name} on more than {_MOST_AXES} axes")
        self.place_in_gm = spaces.index("gm") if "gm" in spaces else None
        self._scalars = [(place, _bits(kind)) for place, kind in enumerate(kinds) if kind.shape is None]
        self._packers, self._address, self._missing = list(map(_packer, kinds)), 0, b""

    def _link(self) -> None:
        entry = self._library.entry(self._callee)
        if entry is None:
            text = f"calls `{self._callee}`, which no library defines, so it would not link"
            raise KernelFault(Symptom.UNDEFINED_FUNCTION, text, culprit=Culprit.COMPILER)
        # The compiler gives some functions more arguments than they take, and some fewer.
        taken = len(entry.takes_memrefs)
        if any(is_memref != kind.is_memref for is_memref, kind in zip(entry.takes_memrefs, self._kinds, strict=False)):
            raise NotInTheLibrary(f"a call of {self._callee} with other types than it takes")
        self._packers, self._missing = self._packers[:taken], bytes(_SLOT_BYTES * max(taken - len(self._kinds), 0))
        self._address = entry.address

    def run(self, core: Core, operands: Sequence[Any], outside: int = 0) -> None:
        """On a vector core. `outside` is the byte that a load finds around its tensor."""
        chip, varying = self.chip, []
        for place, bits in self._scalars if core.count > 1 else ():
            if type(operands[place]) is numpy.ndarray:
                varying.append((place * SLOT, bits(operands[place])))
                operands = [*operands[:place], 0, *operands[place + 1 :]]
        tensor = (0, 0, 0, 0, 0)
        if self.place_in_gm is not None:
            view = operands[self.place_in_gm]
            tensor = view.memory.address, view.memory.size, outside, self.place_in_gm * SLOT, view.width
            if type(view.offset) is numpy.ndarray:
                varying.append((self.place_in_gm * SLOT + _OFFSET, numpy.ascontiguousarray(view.offset, numpy.int64)))
        for number, (word, values) in enumerate(varying):
            assert values.size == core.count
            chip.words[_VARIATIONS + 2 * number : _VARIATIONS + 2 * number + 2] = [word, values.ctypes.data]
        ub = core.local["ub"]
        self._enter(core, operands, (core.count, ub.address, ub.size, *tensor, len(varying)))

    def result(self, core: Core, scalars: Sequence[Any]) -> int:
        """The bits that a function of scalars returns. It is given no memory."""
        self._enter(core, scalars, _ONCE_WITHOUT_MEMORY)
        return int(self.chip.words[WORD["result"]])

    def instructions(self, core: Core, operands: Sequence[Any]) -> bytes:
        """On a cube core, where a call only lists them."""
        self._enter(core, operands, _ONCE_WITHOUT_MEMORY)
        return bytes(self.chip.stream[: self.chip.words[WORD["stream_used"]]])

    def _enter(self, core: Core, operands: Sequence[Any], given: tuple[int, ...]) -> None:
        if not self._address:
            self._link()
        chip, state = self.chip, self.chip.bytes
        arguments = b"".join([pack(one) for pack, one in zip(self._packers, operands, strict=False)]) + self._missing
        state[_ARGUMENTS : _ARGUMENTS + len(arguments)] = arguments
        _STATE.pack_into(state, 0, core.control, *core.registers, self._address, *given)
        if chip.run():
            raise self._stopped(core)
        core.control, *core.registers = _REGISTERS.unpack_from(state)

    def _stopped(self, core: Core) -> Exception:
        stop, text = self.chip.stopped()
        if stop is Stop.UNLIKE:
            return Diverges(numpy.arange(core.count))
        if stop is Stop.UNKNOWN:
            return NotInTheLibrary(text)
        symptom = _SYMPTOMS.get(stop, Symptom.REFUSED_OPERAND)
        whose, culprit = ("a linked", None) if self._is_linked else ("the template", Culprit.COMPILER)
        text = f"faults the device: {whose} library's `{self._callee}` {text}"
        return KernelFault(symptom, text, memory="UB" if stop is Stop.OUTSIDE_UB else None, culprit=culprit)


_SYMPTOMS = {
    Stop.OUTSIDE_UB: Symptom.LOCAL_OVERRUN,
    Stop.ENDLESS: Symptom.DEADLOCK,
    Stop.LACKING: Symptom.UNDEFINED_FUNCTION,
}

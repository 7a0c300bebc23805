"""A core's control register, which says how its stores combine with global memory and what its mask means."""

import numpy

from ascend_matrix_plugin.host.contract import Unsupported
from ascend_matrix_plugin.host.mlir.reader import Op

from .core import Core
from .elements import Element, element
from .global_memory import Atomic
from .steps import Step, operation

# Three bits give the element type of atomic stores, and the next two their kind.
_TYPE_BIT, _KIND_BIT, _AFTER_ATOMICS = 6, 9, 11
_TYPES = (None, "f32", "f16", "i16", "i32", "i8", "bf16", None)
_ATOMICS: dict[str, Atomic] = {"add": numpy.add, "max": numpy.maximum, "min": numpy.minimum}
_MASK_COUNTS = 56
# Every function for a 950 sets this one, and none for another chip does.
_BIT_OF_THE_950 = 60


def refuse_a_950(module: Op) -> None:
    if any(op.name == "set_ctrl" and op.attributes["idx"] == _BIT_OF_THE_950 for op in module.walk()):
        raise Unsupported("code for a 950")


def atomic_named(kind: str) -> Atomic | None:
    if kind != "none" and kind not in _ATOMICS:
        raise Unsupported(f"the atomic {kind}")
    return _ATOMICS.get(kind)


def atomic_element(control: int) -> Element | None:
    name = _TYPES[control >> _TYPE_BIT & 7]
    return element(name) if name else None


def atomic_of(control: int) -> Atomic | None:
    return atomic_named([*_ATOMICS, "of kind 3"][control >> _KIND_BIT & 3]) if control >> _TYPE_BIT & 7 else None


def _setting(cleared: int, bits: int) -> Step:
    def run(core: Core) -> None:
        core.control = core.control & ~cleared | bits

    return Step(run)


@operation("set_atomic")
def _set_atomic(op: Op) -> Step:
    kind, bits = op.attributes["kind"], 0
    if atomic_named(kind):
        name = str(op.attributes.get("data_type", "f32"))
        if name not in _TYPES:
            raise Unsupported(f"an atomic on {name}")
        bits = _TYPES.index(name) << _TYPE_BIT | list(_ATOMICS).index(kind) << _KIND_BIT
    return _setting((1 << _AFTER_ATOMICS) - (1 << _TYPE_BIT), bits)


@operation("set_ctrl")
def _set_bit(op: Op) -> Step:
    """Later compilers write `set_atomic` bit by bit."""
    bit = op.attributes["idx"]
    if not _TYPE_BIT <= bit < _AFTER_ATOMICS:
        raise Unsupported(f"set_ctrl of bit {bit}")
    return _setting(1 << bit, op.attributes["enable"] << bit)


@operation("set_mask_norm")
def _mask_of_bits(op: Op) -> Step:
    return _setting(1 << _MASK_COUNTS, 0)

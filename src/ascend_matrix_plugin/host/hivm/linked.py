"""Calls into bitcode that was linked with the kernel: libdevice's functions of scalars, and custom operations."""

from dataclasses import replace
from typing import Any

import numpy

from ascend_matrix_plugin.host.contract import Unsupported
from ascend_matrix_plugin.host.library.entries import Library
from ascend_matrix_plugin.host.mlir.reader import Op, unquoted

from . import calls
from .calling import Call
from .core import Core
from .elements import element
from .steps import ALL, Step


def mark(last: list[Op], earlier: Op) -> None:
    """Gives a callee to the calls that the compiler's last pass did not make, but only handed on."""
    called = {op.attributes["callee"] for op in earlier.walk() if op.name == "func.call"}
    for op in last:
        if op.name == "func.call" and op.attributes["callee"] in called:
            op.name = "function"
            op.attributes |= {"callee": unquoted(op.attributes["callee"]), "earlier": op}
        elif op.name == "custom" and "symbol" in op.attributes:
            # Compiler 1.1.0 leaves even the call to hivmc.
            op.attributes |= {"callee": op.attributes["symbol"], "earlier": op}


def step_of(op: Op, library: Library) -> Step:
    """For any operation that has a callee."""
    if op.name == "function":
        return _function(op, library)
    if op.name == "custom_macro":
        raise Unsupported("a custom operation that uses several pipes")
    step = calls.step_of(op, library)
    return replace(step, pipe=op.attributes["hivm.pipe"].removeprefix("PIPE_")) if op.name == "custom" else step


def _function(op: Op, library: Library) -> Step:
    if len(op.results) != 1 or any(value.type.shape is not None for value in (*op.operands, *op.results)):
        raise Unsupported(f"a call of {op.attributes['callee']}")
    call, kind = Call(op, library), element(op.type.element)

    def run(core: Core, *operands: Any) -> Any:
        together = numpy.broadcast(*operands)
        words = numpy.array([call.result(core, scalars) for scalars in together], numpy.int64)
        values = kind.decoded(words.astype(f"i{kind.width}").view(kind.stored))
        return values.reshape(together.shape) if together.shape else values.item()

    return Step(run, arrays=ALL)

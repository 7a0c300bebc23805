"""The cube core's steps that call the template library."""

from typing import Any

from ascend_matrix_plugin.host.contract import Culprit, KernelFault
from ascend_matrix_plugin.host.library.entries import Library
from ascend_matrix_plugin.host.mlir.reader import Op

from .calling import Call
from .core import Core
from .cube_instructions import actions_of
from .memory import View
from .steps import Step

# By an operation's name: the pipe on which it starts, and the memory of its first tile.
_OPERATIONS = {"nd2nz": ("MTE2", "gm"), "vbrc": ("MTE2", "cbuf"), "mmadL1": ("MTE1", "cbuf"), "fixpipe": ("FIX", "cc")}


def is_for_the_cube(op: Op) -> bool:
    spaces = [operand.type.space for operand in op.operands if operand.type.is_memref]
    return op.name in _OPERATIONS and spaces[:1] == [_OPERATIONS[op.name][1]]


def _span(view: View) -> tuple[int, int]:
    view.tile()
    return view.low, view.high


def cube_step(op: Op, library: Library) -> Step:
    call, callee = Call(op, library, ("cbuf", "cc")), op.attributes["callee"]
    place, in_l1 = call.place_in_gm, [number for number, one in enumerate(op.operands) if one.type.space == "cbuf"]

    def run(core: Core, *operands: Any) -> None:
        given, gm = list(operands), None
        if place is not None:
            # The instructions' addresses then count from the operand's start, which each block has elsewhere.
            gm = given[place]
            given[place] = View(gm.memory, gm.element, 0, 0, gm.sizes, gm.strides)
        records = call.instructions(core, given)
        try:
            for action in actions_of(records, core.local, tuple(_span(operands[one]) for one in in_l1)):
                action(core, gm)
        except KernelFault as fault:
            # Only the finding of a check names its accesses.
            if fault.accesses:
                raise
            text = f"faults the device: the template library's `{callee}` {fault.text}"
            raise KernelFault(fault.symptom, text, memory=fault.memory, culprit=Culprit.COMPILER) from None

    return Step(run, pipe=_OPERATIONS[op.name][0], stand_in="hf32" if "hf32" in callee else None)

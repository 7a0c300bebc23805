"""`tl.device_print` and `tl.device_assert`."""

from typing import Any

import numpy

from ascend_matrix_plugin.host.contract import Culprit, KernelFault
from ascend_matrix_plugin.host.mlir.reader import Op
from ascend_matrix_plugin.shared.symptoms import Symptom

from .core import Core
from .elements import Element, element
from .steps import Step, operation


def _shown(value: Any, kind: Element, in_hex: bool) -> str:
    if kind.is_float:
        return float(value).hex() if in_hex else f"{value:f}"
    return hex(int(value) % (1 << kind.bits)) if in_hex else str(int(value))


@operation("debug")
def _debug(op: Op) -> Step:
    kind, prefix = element(op.operands[0].type.element), op.attributes["prefix"]

    def run(core: Core, operand: Any) -> None:
        # The library waits for every pipe before it looks.
        core.watch.barrier("ALL")
        core.watch.issue(op, "S")
        if op.operands[0].type.shape is not None:
            operand = operand.decoded(core.fetch(operand))
        # The scalar pipe has used what it read before it issues anything else.
        core.watch.barrier("S")
        values = numpy.ravel(operand)
        if op.attributes["debugtype"] != "assert":
            shown = (_shown(value, kind, op.attributes.get("hex", False)) for value in values.tolist())
            core.run.printed.append(f"{prefix}{','.join(shown)}\n")
        elif not values.all():
            raise KernelFault(Symptom.DEVICE_ASSERT, f"fails a device assertion: {prefix}", culprit=Culprit.KERNEL)

    return Step(run, arrays=(0,))

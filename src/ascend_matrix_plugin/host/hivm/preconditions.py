"""What the template library demands of an operation's operands, for a compiler whose library we do not have.

The library of compiler 1.0.0 is not public. Each check here is an assert in the earliest source that is, commit
60e990c17 of AscendNPU-IR, for an operation that has no other way there for operands that break it. The asserts are
compiled out, so on a chip the address goes to a vector instruction, which faults.
A load has another way there: `load_gm_to_ubuf_1d_by_scalar` and its like, in include/DMA/DMAUtils.h.
"""

from dataclasses import replace
from typing import Any

from ascend_matrix_plugin.host.contract import Culprit, KernelFault
from ascend_matrix_plugin.host.mlir.reader import Op
from ascend_matrix_plugin.shared.symptoms import Symptom

from .core import Core
from .steps import Step
from .transfers import BLOCK_BYTES

# The functions, under bishengir/lib/Template, which assert that each tile starts at a multiple of 32 bytes.
_ALIGNED_STARTS = {
    # lib/Vector/Cast/Cast1D.cpp, and its like in Cast2D.cpp.
    "vcast": "check_inputs_of_vector_cast_1d_with_mode",
    # lib/Vector/CmpSel/Sel1D.cpp
    "vsel": "check_inputs_of_vector_select_1d_with_temp",
    # include/Vector/VecUtils.h, called from lib/Vector/CmpSel/Cmp1D.cpp.
    "vcmp": "check_inputs_of_vector_eltwise_vv_1d",
    # lib/Vector/Transpose/Transpose2D.cpp, and its like in Transpose3D.cpp.
    "vtranspose": "check_inputs_of_vnchwconv_2d",
    # include/Vector/Cumulative/CumOpUtils.h
    "vcumsum": "check_inputs_of_cumop",
    "vcumprod": "check_inputs_of_cumop",
}


def _by_scalars_if_unaligned(op: Op, step: Step) -> Step:
    padding = op.segments()[3]

    def run(core: Core, *operands: Any) -> None:
        step.run(core, *operands)
        source, target = operands[:2]
        if (target.start - sum(operands[place] for place in padding) * target.width) % BLOCK_BYTES and source.nbytes:
            core.load_through_cache(source)

    return replace(step, run=run)


def checked(op: Op, step: Step) -> Step:
    if op.name == "load" and op.operands[1].type.space == "ub":
        return _by_scalars_if_unaligned(op, step)
    if op.name not in _ALIGNED_STARTS:
        return step
    tiles = [place for place, operand in enumerate(op.operands) if operand.type.is_memref]

    def run(core: Core, *operands: Any) -> None:
        for place in tiles:
            view = operands[place]
            bit = 8 * view.base + view.offset * view.element.bits
            # The library moves a single element with the scalar unit.
            if bit % (8 * BLOCK_BYTES) and min(view.sizes) > 0 and (op.name != "vtranspose" or max(view.sizes) > 1):
                text = (
                    f"faults the device: `{op.name}` gets a tile at the address {bit // 8:#x} in the unified buffer, "
                    f"and the template library's `{_ALIGNED_STARTS[op.name]}` demands a multiple of {BLOCK_BYTES}"
                )
                raise KernelFault(Symptom.REFUSED_OPERAND, text, culprit=Culprit.COMPILER)
        step.run(core, *operands)

    return replace(step, run=run)

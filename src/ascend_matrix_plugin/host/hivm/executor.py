"""Runs one launch on the compiler's output."""

import threading
from functools import lru_cache

from ascend_matrix_plugin.host.contract import (
    Execution,
    KernelFault,
    Launch,
    OverBudget,
    Unsupported,
)

from .core import LaunchState
from .global_memory import GlobalMemory
from .program import Program

# There is one chip, whose local memories all kernels share.
_CHIP = threading.Lock()
_COST_OF_WATCHING_AN_ACCESS = 200


@lru_cache(maxsize=256)
def _program(hivm: str) -> Program | str:
    try:
        return Program(hivm)
    except Unsupported as missing:
        return str(missing)


class HivmExecutor:
    name = "hivm"

    def run(self, launch: Launch) -> Execution:
        program = _program(launch.kernel.hivm)
        if isinstance(program, str):
            raise Unsupported(program)
        blocks = min(launch.blocks, program.cores) if launch.kernel.loops_over_blocks else launch.blocks
        state = LaunchState(GlobalMemory(launch.others, program.rewrites_masked_lanes), blocks, launch.budget)
        fault = None
        try:
            with _CHIP:
                program.run(state, launch.grid, launch.arguments)
        except Unsupported:
            state.memory.take_back()
            raise
        except OverBudget as over:
            state.memory.take_back()
            over.spent = _spent(launch, state)
            raise
        except KernelFault as raised:
            fault = raised.with_traceback(None)
        return Execution(
            fault=fault,
            reaches=[(one.storage, one.reach) for one in state.memory.memories if one.storage],
            printed="".join(state.printed),
            stand_ins=program.stand_ins,
            operations=_spent(launch, state),
            traffic=dict(state.traffic),
            sees_addresses=program.sees_addresses,
        )


def _spent(launch: Launch, state: LaunchState) -> int:
    return launch.budget - state.left + _COST_OF_WATCHING_AN_ACCESS * state.watched

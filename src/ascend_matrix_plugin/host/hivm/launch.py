"""Runs one launch on the compiler's output."""

import threading
from collections.abc import Callable, Sequence
from functools import lru_cache

from ...observations import LaunchRefused, current
from ..compiler.ascend_compiler import Accepted
from ..launch.arguments import Call
from ..launch.overruns import Argument, Reach, Storage
from .core import Launch, OverBudget
from .global_memory import GlobalMemory
from .ir import Unsupported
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


def run(
    kernel: Accepted, call: Call, arguments: Sequence[Argument], others: Callable[[], list[Storage]], budget: int
) -> tuple[list[tuple[Storage, Reach]], str]:
    """After `Unsupported` or `OverBudget`, the tensors are as they were."""
    program = _program(kernel.hivm)
    if isinstance(program, str):
        raise Unsupported(program)
    blocks = min(call.blocks, program.cores) if kernel.loops_over_blocks else call.blocks
    launch = Launch(GlobalMemory(others, program.rewrites_masked_lanes), blocks, budget)
    try:
        with _CHIP:
            program.run(launch, call.grid, arguments)
    except (Unsupported, OverBudget):
        launch.memory.take_back()
        raise
    except LaunchRefused as fault:
        current().ran("hivm", program.stand_ins)
        fault.args = (f"{kernel.name} {fault}",)
        raise
    finally:
        current().operations += budget - launch.left + _COST_OF_WATCHING_AN_ACCESS * launch.watched
    current().ran("hivm", program.stand_ins)
    current().traffic[kernel.digest] = dict(launch.traffic)
    return [(one.storage, one.reach) for one in launch.memory.memories if one.storage], "".join(launch.printed)

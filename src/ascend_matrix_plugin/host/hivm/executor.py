"""Runs one launch on the compiler's output."""

import gc
import threading
from functools import lru_cache
from math import prod

from ascend_matrix_plugin.host.checks.footprints import Footprints
from ascend_matrix_plugin.host.checks.listening import Listener
from ascend_matrix_plugin.host.checks.pipes import NeedsValues
from ascend_matrix_plugin.host.contract import Execution, KernelFault, Launch, OverBudget, Unsupported

from .batches import Unbatchable
from .blocks import Blocks
from .core import Run
from .global_memory import GlobalMemory, Journal
from .program import Program
from .tensors import Tensors

# There is one chip, whose local memories all kernels share.
_CHIP = threading.Lock()


@lru_cache(maxsize=256)
def _program(hivm: str) -> Program | str:
    # Thousands of objects are made here, and all of them stay. Looking for garbage among them doubles the time.
    collecting = gc.isenabled()
    gc.disable()
    try:
        return Program(hivm)
    except Unsupported as missing:
        return str(missing)
    finally:
        if collecting:
            gc.enable()


class HivmExecutor:
    name = "hivm"

    def run(self, launch: Launch) -> Execution:
        program = _program(launch.kernel.hivm)
        if isinstance(program, str):
            raise Unsupported(program)
        with _CHIP:
            return execute(program, launch)


def execute(program: Program, launch: Launch) -> Execution:
    runs = _Runs(program, launch)
    try:
        run, fault = runs.settle()
    except (Unsupported, OverBudget) as stopped:
        runs.tensors.take_back()
        if isinstance(stopped, OverBudget):
            stopped.spent = launch.budget - runs.left
        raise
    return Execution(
        fault=fault,
        reaches=[(tensor.storage, reach) for tensor, reach in run.memory.reaches.items()],
        printed="".join(run.printed),
        stand_ins=program.stand_ins,
        operations=launch.budget - runs.left,
        traffic=dict(run.traffic),
        sees_addresses=program.sees_addresses,
    )


class _Runs:
    """A launch runs in the quickest way first, and again in a more careful one if that leaves a doubt."""

    def __init__(self, program: Program, launch: Launch) -> None:
        self._program, self._launch, self.left = program, launch, launch.budget
        self.tensors = Tensors(launch.others)
        self._parameters = program.parameters(launch, self.tensors)
        self._blocks = min(launch.blocks, program.cores) if launch.kernel.loops_over_blocks else launch.blocks
        self._in_batches, self._has_values = program.runs_in_batches and self._blocks > 1, False

    def settle(self) -> tuple[Run, KernelFault | None]:
        run, fault = self._run(Footprints if prod(self._launch.grid) > 1 else Listener)
        if run.journal and isinstance(run.listener, Footprints):
            contests = run.listener.contests().items()
            if not all(one.only_stores and run.journal.agrees(key, one.low, one.high) for key, one in contests):
                self._in_batches = False
                return self._run(Listener)
        return run, fault

    def _run(self, listener: type[Listener]) -> tuple[Run, KernelFault | None]:
        self.tensors.take_back()
        run = Run(
            tensors=self.tensors,
            memory=GlobalMemory(self._program.rewrites_masked_lanes),
            blocks=self._blocks,
            loops_over_blocks=self._launch.kernel.loops_over_blocks,
            left=self.left,
            listener=listener(),
            ordering=self._program.ordering,
            has_values=self._has_values,
            journal=Journal() if self._in_batches else None,
        )
        try:
            Blocks(self._program, run, self._parameters).run()
        except KernelFault as fault:
            return run, fault.with_traceback(None)
        except NeedsValues:
            self._has_values = True
        except Unbatchable:
            self._in_batches = False
        else:
            return run, None
        finally:
            self.left = run.left
        return self._run(listener)

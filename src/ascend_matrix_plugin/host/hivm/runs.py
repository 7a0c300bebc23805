"""Runs one launch as often as the checks ask, each time from the same bytes."""

import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from math import prod
from typing import Generic, TypeVar

from ascend_matrix_plugin.host.checks.listening import Listener
from ascend_matrix_plugin.host.checks.pipes import NeedsValues
from ascend_matrix_plugin.host.contract import KernelFault, Launch, OverBudget

from .batches import Unbatchable
from .blocks import Blocks
from .core import Run
from .global_memory import GlobalMemory, Journal
from .program import Program
from .tensors import Tensor, Tensors
from .undefined import NO_CHANGE, Change

# With other values a kernel may go round for ever. It may spend this many times what it did, and a little more.
_TIMES_AS_MUCH, _A_LITTLE = 4, 1_000_000
_DIVIDES_TILES = re.compile(r"arith\.(?:ceil|floor)?(?:div|rem)[su]i .*tensor<")

Hearing = TypeVar("Hearing", bound=Listener)


@dataclass
class Ended(Generic[Hearing]):
    run: Run
    listener: Hearing
    fault: KernelFault | None


@dataclass
class Difference:
    """What a run with other values did otherwise."""

    run: Run
    found: bool
    # The first byte that differs. None also where the run did not end.
    where: tuple[Tensor, int] | None


class Runs:
    def __init__(self, program: Program, launch: Launch) -> None:
        self._program, self.launch, self.programs = program, launch, prod(launch.grid)
        self.tensors = Tensors(launch.others)
        self._parameters = program.parameters(launch, self.tensors)
        self._blocks = min(launch.blocks, program.cores) if launch.kernel.loops_over_blocks else launch.blocks
        # The quickest way, until a run shows that it will not do.
        self.in_batches, self._has_values = program.runs_in_batches and self._blocks > 1, False
        self.has_order = bool(program.ordering) or program.has_barrier
        self.spent = self._cost = 0

    def run(self, listen: Callable[[], Hearing], within_budget: bool = True) -> Ended[Hearing]:
        before = self.spent
        ended = self._run(listen, NO_CHANGE, self.launch.budget - before if within_budget else sys.maxsize)
        self._cost = self.spent - before
        return ended

    def compare(self, change: Change, listen: Callable[[], Listener] = Listener) -> Difference:
        """Runs it with other values. The tensors then hold what they held."""
        kept = self.tensors.keep()
        try:
            ended = self._run(listen, change, _TIMES_AS_MUCH * self._cost + _A_LITTLE).fault is None
        except OverBudget:
            ended = False
        where = self.tensors.go_back_to(kept)
        return Difference(self._last, not ended or where is not None, where if ended else None)

    def _run(self, listen: Callable[[], Hearing], change: Change, budget: int) -> Ended[Hearing]:
        self.tensors.take_back()
        listener, kernel = listen(), self.launch.kernel
        self.in_batches &= not listener.needs_values
        run = self._last = Run(
            tensors=self.tensors,
            memory=GlobalMemory(change),
            blocks=self._blocks,
            loops_over_blocks=kernel.loops_over_blocks,
            divides_integers=bool(_DIVIDES_TILES.search(kernel.linalg)),
            left=budget,
            listener=listener,
            ordering=self._program.ordering,
            has_values=self._has_values,
            journal=Journal() if self.in_batches else None,
            change=change,
        )
        try:
            Blocks(self._program, run, self._parameters).run()
        except KernelFault as fault:
            return Ended(run, listener, fault.with_traceback(None))
        except NeedsValues:
            self._has_values = True
        except Unbatchable:
            self.in_batches = False
        else:
            return Ended(run, listener, None)
        finally:
            self.spent += budget - run.left
        return self._run(listen, change, run.left)

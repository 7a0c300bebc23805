"""Run the cells of one stack, in a process of its own. All that it learns goes into the cells' folders."""

import contextlib
import itertools
import json
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from ascend_matrix.checks.all_checks import check_declared
from ascend_matrix.envs import bytecode
from ascend_matrix.envs.bytecode import drop_stale_bytecode
from ascend_matrix.envs.reuse import Installed, environment
from ascend_matrix.envs.uv import InstallError
from ascend_matrix.errors import LabError, UsageError
from ascend_matrix.files import replace_file
from ascend_matrix.lab.leases import lease
from ascend_matrix.plan.cells import PlannedCell
from ascend_matrix.plan.stacks import Stack
from ascend_matrix.results.record.records import BUILD_FILE, Evidence, RawCell, Severity, Status
from ascend_matrix.run import provenance
from ascend_matrix.run.cell import CellRun
from ascend_matrix.run.cell_folder import CellFolder
from ascend_matrix.run.hardware import find_hardware
from ascend_matrix.run.order import Turn, by_row, row_of
from ascend_matrix.run.processes import Launcher
from ascend_matrix.run.progress import note
from ascend_matrix.run.request import RunRequest
from ascend_matrix.run.resume import refusal
from ascend_matrix.run.setting import prepare
from ascend_matrix_plugin.shared.variables import set_variables


def run_stack(request: RunRequest, stack: Stack, out: Path) -> None:
    """All of its cells at once, where no other stack shares the CPUs."""
    for cells in by_row(cell for cell in request.cells if cell.stack.id == stack.id).values():
        run_turns(request, out, (Turn(cell, request.cpus) for cell in cells))


def run_turns(request: RunRequest, out: Path, turns: Iterator[Turn]) -> None:
    """The turns are of one stack and chip. If that cannot run, all of its cells are given up."""
    first = next(turns)
    stack, chip = first.cell.stack, first.cell.chip

    def say(text: str) -> None:
        note(out, f"{stack.id}: {text}")

    set_variables({"PYTHONPYCACHEPREFIX": str(bytecode.prefix())})
    drop_stale_bytecode(request.suite)
    if not stack.existing:
        set_variables({"PYTHONPATH": None})
    cells = by_row(request.cells)[row_of(first.cell)]
    try:
        _run_on(request, stack, chip, itertools.chain([first], turns), out, say)
    except InstallError as error:
        give_up(request, cells, out, str(error), error.status)
    except (LabError, UsageError, OSError) as error:
        give_up(request, cells, out, str(error), Status.NOT_RUN)


def _run_on(
    request: RunRequest, stack: Stack, chip: str | None, turns: Iterator[Turn], out: Path, say: Callable[[str], None]
) -> None:
    hardware = find_hardware(request, stack, chip)
    if request.evidence == "npu" and not hardware.chips:
        raise LabError(hardware.lacking)
    own = contextlib.nullcontext(Installed(python=stack.existing)) if stack.existing else None
    with own or environment(stack, request.suite, say, for_npu=bool(hardware.chips)) as built, Launcher() as launcher:
        setting = prepare(request, stack, chip, built, hardware, say)
        for cell, cpus in turns:
            folder = CellFolder(out, cell)
            header = provenance.starting(request, cell, setting)
            earlier = folder.header() if folder.passes() else None
            if earlier and (why := refusal(earlier, header)):
                # Even if it is complete: its results are not those of what was asked for now.
                folder.write_header(replace(earlier, stopped=Status.FAIL, reason=why))
                raise UsageError(why)
            header = replace(header, duration=earlier.duration) if earlier else header
            folder.write_header(header)
            if "triton-ascend" in setting.environment.distributions:
                replace_file(folder.path / BUILD_FILE, json.dumps(setting.environment.wheel_files("triton-ascend")))
            if header.evidence is not Evidence.NONE:
                # Each chip has one worker, and each worker needs a CPU.
                chips = lease(hardware.chips, cpus, request.lock_dir, say) if hardware.chips else None
                with chips or contextlib.nullcontext() as held:
                    _run_cell(
                        CellRun(
                            request=request,
                            planned=cell,
                            setting=setting,
                            header=header,
                            folder=folder,
                            cpus=cpus,
                            lease=held,
                            launcher=launcher,
                        )
                    )
            folder.done.touch()


def _run_cell(run: CellRun) -> None:
    header, held, folder = run.header, run.lease, run.folder
    if held:
        header = replace(header, provenance=replace(header.provenance, device=", ".join(map(str, held.chips))))
        folder.write_header(header)
    started = time.monotonic()
    trouble = run.execute()
    warnings = (*header.warnings, *(held.faults() if held else ()))
    header = replace(header, warnings=warnings, duration=round(header.duration + time.monotonic() - started, 1))
    folder.write_header(replace(header, stopped=Status.FAIL, reason=trouble) if trouble else header)


def give_up(request: RunRequest, cells: Sequence[PlannedCell], out: Path, reason: str, status: Status) -> None:
    for cell in cells:
        folder = CellFolder(out, cell)
        if folder.done.exists():
            continue
        earlier = folder.header() if folder.passes() else None
        if earlier is None:
            folder.write_header(with_declarations(provenance.unstarted(request, cell, reason, status)))
        elif not folder.tally().complete:
            folder.write_header(replace(earlier, stopped=Status.FAIL, reason=reason))
        folder.done.touch()


def with_declarations(cell: RawCell) -> RawCell:
    """What is declared and known of a stack shows even where nothing could run."""
    checks = check_declared(cell.pins) if cell.pins else ()
    return replace(cell, checks=checks, warnings=tuple(c.message for c in checks if c.severity is not Severity.OK))

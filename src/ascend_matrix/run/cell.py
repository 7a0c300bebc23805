"""Run one cell: start pytest until every test has a result, then retry the failures."""

import contextlib
import os
import shutil
import signal
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from ascend_matrix.files import home, replace_file
from ascend_matrix.index import without_secrets
from ascend_matrix.lab.leases import Lease
from ascend_matrix.plan.cells import PlannedCell
from ascend_matrix.results.records import RawCell
from ascend_matrix.results.verdicts import FAILURES
from ascend_matrix.run import pytest_command
from ascend_matrix.run.cell_folder import CellFolder
from ascend_matrix.run.events import DEADLINE, ENDING_FILE, Pass, read_pass
from ascend_matrix.run.processes import ended_within, supervised
from ascend_matrix.run.provenance import effective_variables
from ascend_matrix.run.request import RunRequest
from ascend_matrix.run.setting import Setting
from ascend_matrix_plugin.cell_spec import CellSpec

# Each worker loads torch, so more than this cost more memory and start-up than they save.
MAX_WORKERS = 16
# Beyond the limit for a test, how long pytest may stay silent: at its start, between tests and at its exit.
_SILENCE_SECONDS = 120
_PYTEST_FINISHED = ("0", "1", "5")


@dataclass(frozen=True, kw_only=True)
class CellRun:
    request: RunRequest
    planned: PlannedCell
    setting: Setting
    header: RawCell
    folder: CellFolder
    cpus: int
    lease: Lease | None

    def execute(self) -> str | None:
        """Returns what went wrong with pytest itself, if anything did."""
        deadline = time.monotonic() + self.request.deadline
        earlier = self.folder.passes()
        with tempfile.TemporaryDirectory(prefix="ascend-matrix-") as scratch:
            # Triton's cache is never kept: its key omits a kernel's global constants, the flags, CANN and the driver.
            trouble = self._complete(self.request.only_for(self.planned), Path(scratch, "first"), deadline)
            for retry in range(1, self.request.retries + 1):
                attempts = self.folder.tally().attempts
                failing = [t for t, tries in attempts.items() if tries[-1].outcome in FAILURES and len(tries) <= retry]
                if failing and not trouble:
                    empty = Path(scratch, f"retry-{retry}")
                    trouble = self._complete(tuple(failing), empty, deadline, retrying=True)
        if earlier and earlier == self.folder.passes() and (last := read_pass(earlier[-1])).ending:
            # A resume that had nothing to run must not forget how pytest ended.
            return trouble or self._trouble(last, unfinished=False)
        return trouble

    def _complete(
        self, only: tuple[str, ...] | None, cache: Path, deadline: float, retrying: bool = False
    ) -> str | None:
        tally = self.folder.tally()
        if tally.complete and not retrying:
            return None
        done = set() if retrying else set(tally.attempts)
        while True:
            if self.lease and not self.lease.chips:
                return "no healthy chip was left to run on"
            one = self._run_pytest(only, sorted(done), cache, deadline, retrying)
            progressed = bool(one.results.keys() - done)
            done |= one.results.keys()
            unfinished = one.collected is None or bool(one.collected.keys() - done)
            if self.lease:
                self.lease.faults()
            if one.ending == DEADLINE or not (unfinished and one.a_process_died and progressed):
                return self._trouble(one, unfinished)

    def _trouble(self, one: Pass, unfinished: bool) -> str | None:
        if one.ending == DEADLINE:
            return f"the cell was ended: it reached --deadline, or was silent past --timeout. {self._log_end()}"
        broke = one.ending not in _PYTEST_FINISHED and not (one.results and one.a_process_died)
        return f"pytest ended with status {one.ending}. {self._log_end()}" if unfinished or broke else None

    def _log_end(self) -> str:
        lines = self.folder.log.read_bytes()[-4000:].decode(errors="replace").strip().splitlines()
        return "Its log ends:\n" + without_secrets("\n".join(lines[-8:]))

    def _run_pytest(
        self, only: tuple[str, ...] | None, done: list[str], cache: Path, deadline: float, empty: bool
    ) -> Pass:
        request, setting, provenance = self.request, self.setting, self.header.provenance
        workers = len(self.lease.chips) if self.lease else min(self.cpus, MAX_WORKERS, len(only or ()) or self.cpus)
        threads = max(1, self.cpus // workers)
        events, tools = self.folder.new_pass(), setting.compilers
        spec = CellSpec(
            evidence=self.header.evidence,
            suite_root=str(request.suite.root),
            outside_suite=not request.suite.is_bundled,
            events=str(events),
            timeout=request.timeout,
            launch_options=provenance.launch_options,
            flag_variables=list(provenance.variables),
            run_skipped=request.run_skipped,
            sample=request.sample,
            only=None if only is None else list(only),
            done=done,
            chip=self.header.chip,
            compiler_bin=str(tools.compiler_bin) if tools.compiler_bin else None,
            lowering_bin=str(tools.lowering_bin or ""),
            cache=str(cache / "host" if empty else home() / "host"),
            threads=threads,
            executor=request.executor,
        )
        replace_file(events / "spec.json", spec.dump())
        cache.mkdir(parents=True, exist_ok=True)
        variables = {
            **effective_variables(request, self.planned),
            **(self.lease.environ if self.lease else {}),
            "TRITON_CACHE_DIR": str(cache),
            **({} if spec.evidence.runs_kernels else {"TRITON_COMPILE_ONLY": "1"}),
        }
        env = pytest_command.environment(setting.environ, variables, setting.libraries, threads, request.full)
        with contextlib.ExitStack() as held:
            # In its default place, pytest would spend its end on deleting the temporary folders of other runs.
            temporary = held.enter_context(tempfile.TemporaryDirectory(prefix="pytest-", ignore_cleanup_errors=True))
            arguments = (f"--basetemp={temporary}", *request.pytest_args)
            command = pytest_command.command(
                setting.environment.python, request.suite, events / "spec.json", workers, arguments
            )
            process = held.enter_context(supervised(command, self.folder.log, env, cwd=request.suite.project))
            watch = _Silence(events, request.timeout + _SILENCE_SECONDS)
            while not ended_within(process, 0.5):
                if time.monotonic() > deadline or watch.too_long():
                    _ask_for_tracebacks(events, process.pid)
                    break
            ending = DEADLINE if process.returncode is None else str(process.returncode)
        replace_file(events / ENDING_FILE, ending)
        shutil.rmtree(events / "pytest-cache", ignore_errors=True)
        return read_pass(events)


class _Silence:
    def __init__(self, events: Path, limit: float) -> None:
        self._events, self._limit = events, limit
        self._size, self._since = 0, time.monotonic()

    def too_long(self) -> bool:
        size = sum(path.stat().st_size for path in self._events.glob("*.jsonl"))
        if size != self._size:
            self._size, self._since = size, time.monotonic()
        return time.monotonic() - self._since > self._limit


def _ask_for_tracebacks(events: Path, group: int) -> None:
    for fault_log in events.glob("*.fault"):
        with contextlib.suppress(ProcessLookupError):
            if os.getpgid(int(fault_log.stem)) == group:
                os.kill(int(fault_log.stem), signal.SIGUSR1)
    time.sleep(0.3)

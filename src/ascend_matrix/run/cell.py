"""Run one cell: start pytest until every test has a result, then retry the failures."""

import contextlib
import math
import os
import re
import shutil
import signal
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from ascend_matrix.envs.entry_points import import_folders
from ascend_matrix.envs.plugin_copy import exposed_folder
from ascend_matrix.envs.scratch import scratch_folder
from ascend_matrix.files import digest_of, home, replace_file
from ascend_matrix.index import without_secrets
from ascend_matrix.lab.leases import Lease
from ascend_matrix.plan.cells import PlannedCell
from ascend_matrix.results.judge.catalogue import signs_in
from ascend_matrix.results.record.records import FAILURES, RawCell
from ascend_matrix.run import debugging, pytest_command
from ascend_matrix.run.cell_folder import CellFolder
from ascend_matrix.run.events import DEADLINE, ENDING_FILE, Pass, read_pass
from ascend_matrix.run.processes import Launcher
from ascend_matrix.run.provenance import effective_variables
from ascend_matrix.run.request import RunRequest
from ascend_matrix.run.setting import Setting
from ascend_matrix_plugin.shared.cell_spec import CellSpec

# Each worker loads torch, so more than this cost more memory and start-up than they save.
MAX_WORKERS = 16
# Beyond the limit for a test, how long pytest may stay silent: at its start, between tests and at its exit.
_SILENCE_SECONDS = 120
# So few tests, so soon done, end before xdist's workers have started.
_BRIEF_TESTS, _BRIEF_SECONDS = 8, 3
_PYTEST_FINISHED = ("0", "1", "5")
_USAGE_ERROR = "4"
_NO_TESTS = "5"
_PYTEST_BROKE = ("3", _USAGE_ERROR)
_CONFTEST_ERROR = re.compile(
    r"^ImportError while loading conftest '(.*)'\.\n(?:.*\n)*?E +(\w[\w.]*(?::.*)?)$", re.MULTILINE
)


@dataclass(frozen=True, kw_only=True)
class CellRun:
    request: RunRequest
    planned: PlannedCell
    setting: Setting
    header: RawCell
    folder: CellFolder
    cpus: int
    lease: Lease | None
    launcher: Launcher

    def execute(self) -> str | None:
        """Returns what went wrong with pytest itself, if anything did."""
        deadline = time.monotonic() + self.request.deadline
        earlier = self.folder.passes()
        with scratch_folder() as scratch:
            # Triton's cache is never kept: its key omits a kernel's global constants, the flags, CANN and the driver.
            trouble = self._complete(self.request.only_for(self.planned), scratch / "first", deadline)
            for retry in range(1, self.request.retries + 1):
                attempts = self.folder.tally().attempts
                failing = [t for t, tries in attempts.items() if tries[-1].outcome in FAILURES and len(tries) <= retry]
                if failing and not trouble:
                    empty = scratch / f"retry-{retry}"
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
        alone = False
        while True:
            if self.lease and not self.lease.chips:
                return "no healthy chip was left to run on"
            workers = 0 if alone else self._workers(only)
            spec = self._spec(only, sorted(done), workers, own_cache=cache if retrying else None)
            one = self._run_pytest(spec, cache, deadline)
            if not done and only is None:
                self._note_whether_brief(one)
            progressed = bool(one.results.keys() - done)
            done |= one.results.keys()
            unfinished = one.collected is None or bool(one.collected.keys() - done)
            if self.lease:
                self.lease.faults()
            if workers and not self.lease and _may_be_xdists_doing(one, unfinished):
                alone = True
                with self.folder.log.open("a", encoding="utf-8") as log:
                    log.write("ascend-matrix: this suite may not work under xdist, so the rest runs in one process\n")
            elif one.ending == DEADLINE or not (unfinished and one.a_process_died and progressed):
                return self._trouble(one, unfinished)

    @property
    def _was_brief(self) -> Path:
        """Present if this selection was brief when it last ran, as when someone edits a test and runs it again."""
        request = self.request
        selection = digest_of(request.suite.path, request.pytest_args, request.full, request.sample, request.affected)
        return home() / "host" / "brief" / selection

    def _note_whether_brief(self, one: Pass) -> None:
        seconds = sum(result.duration for result in one.results.values())
        if one.collected and len(one.collected) <= _BRIEF_TESTS and seconds < _BRIEF_SECONDS:
            replace_file(self._was_brief, "")
        else:
            self._was_brief.unlink(missing_ok=True)

    def _workers(self, only: tuple[str, ...] | None) -> int:
        """Chips are handed out by xdist's controller. Elsewhere, one worker would only add the cost of that process."""
        if self.lease:
            return len(self.lease.chips)
        if self._was_brief.exists():
            return 0
        workers = min(self.cpus, MAX_WORKERS, len(only or ()) or self.cpus)
        return workers if workers > 1 else 0

    def _trouble(self, one: Pass, unfinished: bool) -> str | None:
        if one.ending == DEADLINE:
            return f"the cell was ended: it reached --deadline, or was silent past --timeout. {self._log_end()}"
        explained = one.a_process_died and any(result.outcome in FAILURES for result in one.results.values())
        if one.ending == _USAGE_ERROR and (error := self._conftest_error()):
            return f"pytest ended with status {one.ending}: {error}. {self._log_end()}"
        if unfinished or (one.ending not in _PYTEST_FINISHED and not explained):
            xdist = self.lease and _may_be_xdists_doing(one, unfinished)
            hint = "If the suite cannot take xdist, add `-- -n0`. " if xdist else ""
            return f"pytest ended with status {one.ending}. {hint}{self._log_end()}"
        if one.overruled:
            return f"a plugin or a conftest.py failed the run, apart from its tests. {self._log_end()}"
        return None

    def _conftest_error(self) -> str | None:
        found = _CONFTEST_ERROR.findall(self.folder.log.read_text(encoding="utf-8", errors="replace"))
        if not found:
            return None
        conftest, error = found[-1]
        name = os.path.relpath(conftest, self.request.suite.project)
        return without_secrets(f"{name} cannot be imported: {error.rstrip('.')}")

    def _log_end(self) -> str:
        lines = self.folder.log.read_bytes()[-4000:].decode(errors="replace").strip().splitlines()
        return "Its log ends:\n" + without_secrets("\n".join(lines[-8:]))

    def _spec(self, only: tuple[str, ...] | None, done: list[str], workers: int, own_cache: Path | None) -> CellSpec:
        request, provenance, compilers = self.request, self.header.provenance, self.setting.compilers
        only = request.affected if only is None else only
        return CellSpec(
            evidence=self.header.evidence,
            suite_root=str(request.suite.root),
            outside_suite=not request.suite.is_bundled,
            events=str(self.folder.new_pass()),
            timeout=request.timeout,
            launch_options=provenance.launch_options,
            flag_variables=list(provenance.variables),
            run_skipped=request.run_skipped,
            sample=request.sample,
            only=None if only is None else list(only),
            done=done,
            chip=self.header.chip,
            compiler_bin=str(compilers.compiler_bin) if compilers.compiler_bin else None,
            lowering_bin=str(compilers.lowering_bin or ""),
            cache=str((own_cache or home()) / "host"),
            threads=max(1, self.cpus // max(workers, 1)),
            workers=workers,
            stand_in_modules=list(request.suite.stand_in_modules),
            executor=request.executor,
            reuse=not request.no_reuse,
            known_faults=[] if request.suite.is_bundled else signs_in(self.header),
        )

    def _environment(self, spec: CellSpec, cache: Path) -> dict[str, str]:
        variables = {
            **effective_variables(self.request, self.planned),
            **(self.lease.environ if self.lease else {}),
            **({"TORCH_DEVICE_BACKEND_AUTOLOAD": "0"} if spec.evidence.on_cpu else {}),
            **({} if spec.evidence.runs_kernels else {"TRITON_COMPILE_ONLY": "1"}),
            **(debugging.variables() if self.request.debugging else {}),
            "TRITON_CACHE_DIR": str(cache),
        }
        setting, suite = self.setting, self.request.suite
        folders = [exposed_folder(setting.llvmlite), *setting.libraries, *import_folders(suite)]
        return pytest_command.environment(setting.environ, variables, folders, spec.threads, self.request.full)

    def _run_pytest(self, spec: CellSpec, cache: Path, deadline: float) -> Pass:
        suite, events = self.request.suite, Path(spec.events)
        replace_file(events / "spec.json", spec.dump())
        cache.mkdir(parents=True, exist_ok=True)
        # In its default place, pytest would spend its end on deleting the temporary folders of other runs.
        with tempfile.TemporaryDirectory(prefix="", ignore_cleanup_errors=True) as temporary:
            # xdist's controller hands out the chips, so on them only -n0 keeps the tests in its process.
            for_debugging = [*debugging.arguments(), *["-n0"] * bool(spec.workers)] if self.request.debugging else []
            user_args = (f"--basetemp={temporary}", *for_debugging, *self.request.pytest_args)
            imports = pytest_command.shared_imports(spec, self.setting.llvmlite)
            self.launcher.start(
                python=self.setting.environment.python,
                cwd=suite.project,
                env=self._environment(spec, cache),
                spec=events / "spec.json",
                arguments=pytest_command.arguments(suite, events / "spec.json", spec.workers, user_args),
                log=self.folder.log,
                imports=imports,
                chip=spec.chip if imports else None,
                pass_fds=debugging.terminal() if self.request.debugging else (),
            )
            ending = self._wait(events, deadline)
        replace_file(events / ENDING_FILE, ending)
        shutil.rmtree(events / "pytest-cache", ignore_errors=True)
        return read_pass(events)

    def _wait(self, events: Path, deadline: float) -> str:
        watch = _Silence(events, math.inf if self.request.debugging else self.request.timeout + _SILENCE_SECONDS)
        while (status := self.launcher.status_within(0.5)) is None:
            if time.monotonic() > deadline or watch.too_long():
                _ask_for_tracebacks(events, self.launcher.descendants())
                self.launcher.close()
                return DEADLINE
        return str(status)


def _may_be_xdists_doing(one: Pass, unfinished: bool) -> bool:
    """Hooks that share state break its controller, a suite may block it, and workers may collect different tests.

    If every worker dies as it starts, xdist drops their last words and reports that there are no tests.
    """
    none_started = one.ending == _NO_TESTS and one.collected is None
    return none_started or one.ending in _PYTEST_BROKE or (one.ending == "1" and unfinished and not one.a_process_died)


class _Silence:
    def __init__(self, events: Path, limit: float) -> None:
        self._events, self._limit = events, limit
        self._size, self._since = 0, time.monotonic()

    def too_long(self) -> bool:
        size = sum(path.stat().st_size for path in self._events.glob("*.jsonl"))
        if size != self._size:
            self._size, self._since = size, time.monotonic()
        return time.monotonic() - self._since > self._limit


def _ask_for_tracebacks(events: Path, processes: set[int]) -> None:
    for process in processes.intersection(int(fault_log.stem) for fault_log in events.glob("*.fault")):
        with contextlib.suppress(ProcessLookupError):
            os.kill(process, signal.SIGUSR1)
    time.sleep(0.3)

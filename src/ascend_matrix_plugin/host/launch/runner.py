"""One launch: finds the tensors, chooses the executor, and notes what ran."""

import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any

from ascend_matrix_plugin.host.contract import (
    Argument,
    Execution,
    Executor,
    Kernel,
    Launch,
    OverBudget,
    Pointer,
    Storage,
    Unsupported,
)
from ascend_matrix_plugin.host.hivm.executor import HivmExecutor
from ascend_matrix_plugin.host.launch import replay, snapshots
from ascend_matrix_plugin.host.launch.arguments import Call
from ascend_matrix_plugin.host.launch.findings import Locate, tell
from ascend_matrix_plugin.host.launch.reuse import MOST_KEPT_BYTES, Reusing
from ascend_matrix_plugin.host.torch import tensors
from ascend_matrix_plugin.host.torch.buffers import dtype_of
from ascend_matrix_plugin.shared.cache import BoundedCache, Cache
from ascend_matrix_plugin.shared.cell_spec import HostSettings
from ascend_matrix_plugin.shared.observations import ExecutorFault, HostGap, LaunchRefused, current
from ascend_matrix_plugin.shared.symptoms import Symptom

# Under `auto`, a launch that needs more operations than this runs on `linalg`. It is half a minute's work.
BUDGET = 200_000_000
# So do the remaining launches of a test that has spent this many.
TEST_BUDGET = 600_000_000

_forced: list[str] = []


@contextmanager
def forced(executor: str) -> Iterator[None]:
    """Run on one executor, whatever the settings say."""
    _forced.append(executor)
    try:
        yield
    finally:
        _forced.pop()


class Runner:
    def __init__(self, settings: HostSettings, cache: Cache) -> None:
        self._settings, self._cache = settings, cache
        # The device has one stream, so the launches of several threads follow each other.
        self._stream = threading.Lock()
        self._hivm: Executor = HivmExecutor()
        self._reusing: Reusing | None = None
        if settings.reuse:
            self._reusing = Reusing(self._hivm, BoundedCache(cache.folder / "launches", MOST_KEPT_BYTES))

    @cached_property
    def _linalg(self) -> Executor:
        # Imported late: most workers never need LLVM.
        from ascend_matrix_plugin.host.linalg.executor import LinalgExecutor

        return LinalgExecutor(self._cache, self._settings.lowering_bin / "bishengir-opt", self._settings.threads)

    def launch(self, kernel: Kernel, call: Call, locate: Locate) -> None:
        __tracebackhide__ = True
        with self._stream:
            self._launch(kernel, call, locate)

    def _launch(self, kernel: Kernel, call: Call, locate: Locate) -> None:
        __tracebackhide__ = True
        wanted = _forced[-1] if _forced else self._settings.executor
        launch = Launch(
            kernel=kernel,
            grid=call.grid,
            blocks=call.blocks,
            arguments=[_argument(kernel.name, name, value) for name, value in call.arguments.items()],
            others=_all_storages,
            budget=BUDGET if wanted == "auto" else sys.maxsize,
        )
        journal = replay.journal
        notes = journal is not None and journal.has_room and not _forced
        # Threads often share a storage, and what another writes meanwhile must be neither kept nor undone.
        reusing = self._reusing if threading.current_thread() is threading.main_thread() else None
        watched = snapshots.watch(launch) if (notes or reusing) and kernel.hivm and wanted != "linalg" else None
        on_hivm = partial(reusing.run, watched=watched) if reusing and watched else self._hivm.run
        try:
            executor, execution = self._run(launch, wanted, on_hivm)
        except (HostGap, ExecutorFault, MemoryError):
            raise
        except Exception as error:
            raise ExecutorFault(f"running {kernel.name} raised {error!r}") from error
        _note(kernel, executor, execution)
        entry = None
        if notes and watched and executor is self._hivm:
            entry = replay.Entry(
                launch=launch,
                dtypes={name: dtype_of(value) for name, value in call.arguments.items() if hasattr(value, "data_ptr")},
                before=watched.before,
                written=watched.written,
                on_input=self._on_input,
                locate=locate,
            )
        if journal and executor is self._hivm:
            journal.add(entry)
        try:
            tell(kernel, execution, locate)
        except LaunchRefused:
            if entry:
                entry.faulted = True
            raise

    def _on_input(self, launch: Launch) -> Execution:
        return self._linalg.run(launch)

    def _run(self, launch: Launch, wanted: str, on_hivm: Callable[[Launch], Execution]) -> tuple[Executor, Execution]:
        fallback = None
        if launch.kernel.hivm is None:
            if wanted == "hivm":
                raise HostGap("a kernel on hivm, since this stack has no Ascend compiler")
        elif wanted == "auto" and current().operations > TEST_BUDGET:
            fallback = f"the test needs more than {TEST_BUDGET:,} operations"
        elif wanted != "linalg":
            try:
                return self._hivm, on_hivm(launch)
            except Unsupported as missing:
                if wanted == "hivm":
                    raise HostGap(f"{missing} on hivm") from None
                fallback = f"hivm cannot run {missing}"
            except OverBudget as over:
                current().operations += over.spent
                fallback = f"a launch needs more than {BUDGET:,} operations"
        try:
            execution = self._linalg.run(launch)
        except Unsupported as missing:
            raise HostGap(str(missing)) from None
        if fallback:
            current().fallbacks.add(fallback)
        return self._linalg, execution


def _note(kernel: Kernel, executor: Executor, execution: Execution) -> None:
    seen = current()
    seen.ran(executor.name, execution.stand_ins)
    seen.library_operations |= execution.library_operations
    seen.own_operations |= execution.own_operations
    seen.operations += execution.operations
    if execution.traffic:
        seen.traffic.setdefault(kernel.digest, Counter()).update(execution.traffic)


def _all_storages() -> list[Storage]:
    return [Storage("a tensor reached by its address", *extent) for extent in tensors.all_extents()]


def _argument(kernel: str, name: str, value: Any) -> Argument:
    if value is None:
        return Pointer(0, Storage(name))
    if isinstance(value, int | float):
        return value
    extent = tensors.extent(value)
    if extent is None and value.data_ptr():
        refusal = f"{kernel}: {name} is a CPU tensor, which the device cannot reach; move it with .npu()"
        raise LaunchRefused(Symptom.CPU_TENSOR, refusal)
    return Pointer(value.data_ptr(), Storage(name, *extent or ()))

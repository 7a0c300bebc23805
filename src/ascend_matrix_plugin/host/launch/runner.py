"""One launch: finds the tensors, chooses the executor, and reports what went wrong."""

import os
import sys
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ...observations import ExecutorFault, HostGap, LaunchRefused, current
from ..cache import Cache
from ..compiler.ascend_compiler import Accepted
from ..device import tensors
from ..hivm import launch as hivm
from ..hivm.core import OverBudget
from ..hivm.ir import Unsupported
from ..hivm.pipes import SyncFault
from ..settings import HostSettings
from .arguments import Call
from .choice import chosen
from .overruns import Argument, Pointer, Reach, Storage, judge
from .places import CompiledFrom, places_of

if TYPE_CHECKING:
    from ..linalg.launch import NativeRunner

# Under `auto`, a launch that needs more operations than this runs on `linalg`. It is a few seconds' work.
BUDGET = 30_000_000
# So do the remaining launches of a test that has spent this many.
TEST_BUDGET = 100_000_000


class Runner:
    def __init__(self, settings: HostSettings, cache: Cache) -> None:
        self._settings, self._cache = settings, cache

    @cached_property
    def _native(self) -> "NativeRunner":
        # Imported late: most workers never need LLVM.
        from ..linalg.launch import NativeRunner

        return NativeRunner(self._cache, self._settings.lowering_bin / "bishengir-opt", self._settings.threads)

    def launch(self, kernel: Accepted, call: Call, compiled_from: CompiledFrom) -> None:
        arguments = [_argument(kernel.name, name, value) for name, value in call.arguments.items()]
        try:
            reaches, printed = self._run(kernel, call, arguments)
        except SyncFault as fault:
            fault.args = (str(fault).format(*places_of(fault.ops, kernel, compiled_from)),)
            # The executor's own frames would only bury the place in the kernel.
            raise fault.with_traceback(None) from None
        except (LaunchRefused, HostGap, ExecutorFault, MemoryError):
            raise
        except Exception as error:
            raise ExecutorFault(f"running {kernel.name} raised {error!r}") from error
        # As on the device, `tl.device_print` is silent without its variable.
        if printed and os.environ.get("TRITON_DEVICE_PRINT", "").lower() in ("1", "true"):
            sys.stdout.write(printed)
        for storage, reach in reaches:
            judge(kernel.name, storage, reach)

    def _run(
        self, kernel: Accepted, call: Call, arguments: Sequence[Argument]
    ) -> tuple[list[tuple[Storage, Reach]], str]:
        wanted = chosen(self._settings.executor)
        if wanted == "hivm" and kernel.hivm is None:
            raise HostGap("a kernel on hivm, since this stack has no Ascend compiler")
        fallback = None
        if wanted == "auto" and kernel.hivm is not None and current().operations > TEST_BUDGET:
            fallback = f"the test needs more than {TEST_BUDGET:,} operations"
        elif wanted != "linalg" and kernel.hivm is not None:
            try:
                return hivm.run(kernel, call, arguments, _all_storages, BUDGET if wanted == "auto" else sys.maxsize)
            except Unsupported as missing:
                if wanted == "hivm":
                    raise HostGap(f"{missing} on hivm") from None
                fallback = f"hivm cannot run {missing}"
            except OverBudget:
                fallback = f"a launch needs more than {BUDGET:,} operations"
        try:
            return self._native.run(kernel, call.grid, arguments, _all_storages)
        except HostGap:
            # Neither executor can run it, so no result comes from a fallback.
            fallback = None
            raise
        finally:
            if fallback:
                current().fallbacks.add(fallback)


def _all_storages() -> list[Storage]:
    return [Storage("a tensor reached by its address", *extent) for extent in tensors.all_extents()]


def _argument(kernel: str, name: str, value: Any) -> Argument:
    if value is None:
        return Pointer(0, Storage(name))
    if isinstance(value, int | float):
        return value
    extent = tensors.extent(value)
    if extent is None and value.data_ptr():
        raise LaunchRefused(f"{kernel}: {name} is a CPU tensor, which the device cannot reach; move it with .npu()")
    return Pointer(value.data_ptr(), Storage(name, *extent or ()))

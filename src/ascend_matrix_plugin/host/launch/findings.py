"""Tells the running test what an execution found."""

import sys
from collections.abc import Callable, Sequence

from ascend_matrix_plugin.host.contract import Execution, Kernel, Place, Reach, Storage
from ascend_matrix_plugin.shared.observations import LaunchRefused, current
from ascend_matrix_plugin.shared.symptoms import Symptom
from ascend_matrix_plugin.shared.variables import is_on

# Puts places in the compiler's output into words, by their lines in the kernel's source.
Locate = Callable[[Sequence[Place]], list[str]]


def tell(kernel: Kernel, execution: Execution, locate: Locate) -> None:
    __tracebackhide__ = True
    if fault := execution.fault:
        text = fault.text.format(*locate(fault.places)) if fault.places else fault.text
        raise LaunchRefused(fault.symptom, f"{kernel.name} {text}", memory=fault.memory)
    # As on the device, `tl.device_print` is silent without its variable.
    if is_on("TRITON_DEVICE_PRINT"):
        sys.stdout.write(execution.printed)
    for storage, reach in execution.reaches:
        _judge(kernel.name, storage, reach)


def _judge(kernel: str, storage: Storage, reach: Reach) -> None:
    name, padding = storage.name, storage.padding
    if not storage.begin and reach != Reach():
        raise LaunchRefused(
            Symptom.NULL_POINTER, f"{kernel} goes through {name}, which points to no memory of the device"
        )
    if reach.wrote_before:
        overrun = f"{kernel} writes {reach.wrote_before} bytes before the start of {name}"
        raise LaunchRefused(Symptom.OVERRUN, overrun, overrun_bytes=reach.wrote_before)
    end, warn = f"past the end of {name} ({storage.size} bytes)", current().overrun
    if reach.wrote_past > padding:
        overrun = f"{kernel} writes {reach.wrote_past} bytes {end}, beyond the allocator's {padding} bytes of padding"
        raise LaunchRefused(Symptom.OVERRUN, overrun, overrun_bytes=reach.wrote_past)
    warn(f"{kernel} writes", reach.wrote_past, f"{end}, inside the allocator's padding")
    warn(f"{kernel} reads", reach.read_before, f"before the start of {name}")
    if reach.read_past > padding:
        warn(f"{kernel} reads", reach.read_past, f"past the end of {name}, beyond the allocator's padding")

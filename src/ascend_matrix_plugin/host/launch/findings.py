"""Tells the running test what an execution found. Every report has one shape: what happened, each access with its
program and its line, the element, and whose fault it is."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod

from ascend_matrix_plugin.host.contract import (
    Access,
    Culprit,
    Execution,
    Kernel,
    KernelFault,
    Place,
    Reach,
    Spot,
    Storage,
    Stray,
)
from ascend_matrix_plugin.shared.observations import LaunchRefused, current
from ascend_matrix_plugin.shared.symptoms import Symptom
from ascend_matrix_plugin.shared.variables import is_on

_CULPRITS = {Culprit.KERNEL: "the kernel", Culprit.LOWERING: "triton-ascend", Culprit.COMPILER: "the Ascend compiler"}
_REWRITE = (
    "Clamp the offsets, as in `tl.where(mask, offsets, 0)`, "
    "or mask by `offsets < n` alone and leave the rest of the condition to `tl.where`."
)
_WHOLE_TILE = f"The mask is right, but the whole tile is accessed. {_REWRITE}"
_NO_SHAPE = "It does not keep a descriptor's tile inside its shape. Use a mask, or `boundary_check` on a block pointer."
_PUTS_BACK = (
    "Under this mask it loads the whole tile and stores it back, which can undo another program's store. "
    "Give each program a tile of its own, or make the mask a bound on the offsets, such as `offsets < n`."
)
_RESULT_APART = (
    "It reads the atomic's result with a plain load, so two programs can get the same one. Leave the result unused."
)
_SPARE_TURN = "Under all-blocks-parallel, a core with no program left runs program 0 again."
_ADVICE = {
    Symptom.OVERRUN: "No mask covers this lane.",
    Symptom.PROGRAM_RACE: "Programs run at the same time. Give each its own elements, or use an atomic.",
    Symptom.UNDEFINED_VALUE: "Mask the lane in the store, or replace the operand with `tl.where`.",
}


@dataclass(frozen=True, kw_only=True)
class Line:
    """Where an operation of the compiler's output stands in the kernel's source, and what the source says there."""

    # As "FILE:LINE", and the code on that line if it is known.
    name: str
    code: str = ""
    # False if only the line of the compiler's output is known.
    is_in_source: bool = True
    # The kernel loads there with no mask.
    is_bare_load: bool = False
    is_descriptor: bool = False
    is_store: bool = False
    is_atomic: bool = False
    is_masked_atomic: bool = False
    # triton-ascend turned the mask there into a select.
    selects: bool = False


Locate = Callable[[Sequence[Place]], list[Line]]


def tell(kernel: Kernel, execution: Execution, locate: Locate) -> None:
    __tracebackhide__ = True
    # As on the device, `tl.device_print` is silent without its variable.
    if is_on("TRITON_DEVICE_PRINT"):
        sys.stdout.write(execution.printed)
    overruns = [_of_stray(stray, locate) for stray in execution.strays]
    overruns += [one for storage, reach in execution.reaches for one in _of_reach(kernel, storage, reach)]
    # A lane that the kernel itself sends outside may be the cause of all else.
    overruns.sort(key=lambda one: (one.fault.culprit is not Culprit.KERNEL, not one.writes))
    for overrun in overruns:
        if not overrun.is_harmless:
            raise _refusal(kernel, overrun.fault, execution.grid, locate, overrun)
    if execution.fault:
        raise _refusal(kernel, execution.fault, execution.grid, locate, None)
    for overrun in overruns:
        current().hazard("overrun", _report(kernel, overrun.fault, execution.grid, locate)[0])


@dataclass
class _Overrun:
    fault: KernelFault
    writes: bool
    distance: int
    # The kernel's mask may well be right, and the access stays in the allocator's block.
    is_harmless: bool


def _overrun(
    storage: Storage, writes: bool, before: int, past: int, culprit: Culprit | None, is_masked: bool
) -> _Overrun:
    verb, leaves_the_block = "writes" if writes else "reads", before > 0 or past > storage.padding
    symptom, end = Symptom.OVERRUN, f"{verb} {past} bytes past the end of {storage.name} ({storage.size} bytes)"
    if not storage.begin:
        symptom, text = Symptom.NULL_POINTER, f"goes through {storage.name}, which points to no memory of the device"
    elif before:
        text = f"{verb} {before} bytes before the start of {storage.name}"
    elif leaves_the_block:
        text = f"{end}, beyond the allocator's {storage.padding} bytes of padding"
    else:
        text = f"{end}, inside the allocator's padding"
    is_harmless = is_masked and bool(storage.begin) and not leaves_the_block
    return _Overrun(KernelFault(symptom, text, culprit=culprit), writes, before or past, is_harmless)


def _of_stray(stray: Stray, locate: Locate) -> _Overrun:
    """The kernel's mask is right if the lanes outside make no difference, and the mask did not cut the access short."""
    access = stray.access
    (line,) = locate([access.place])
    has_mask = line.is_masked_atomic or (access.verb == "reads" and not line.is_bare_load)
    is_whole = has_mask and not stray.is_sliced
    is_masked = access.idle and not stray.is_the_compilers and (line.selects or is_whole or not line.is_in_source)
    culprit: Culprit | None
    if stray.is_the_compilers:
        culprit = Culprit.COMPILER
    elif is_masked or (line.is_descriptor and not stray.is_sliced):
        culprit = Culprit.LOWERING
    elif line.is_masked_atomic and is_whole and not line.selects:
        # Nothing is left of the mask, so we cannot tell whether it covered this lane.
        culprit = None
    else:
        culprit = Culprit.KERNEL
    overrun = _overrun(stray.storage, access.verb != "reads", stray.before, stray.past, culprit, is_masked)
    overrun.fault.accesses, overrun.fault.spot = [access], stray.spot
    return overrun


def _of_reach(kernel: Kernel, storage: Storage, reach: Reach) -> list[_Overrun]:
    """The linalg executor names no access, so nobody is blamed. It leaves out the masked lanes of what writes."""
    reads_masked_lanes = "arith.select" in kernel.linalg or "memref.load" in kernel.linalg
    reading = _overrun(storage, False, reach.read_before, reach.read_past, None, reads_masked_lanes)
    writing = _overrun(storage, True, reach.wrote_before, reach.wrote_past, None, False)
    return [one for one in (writing, reading) if one.distance]


def _refusal(
    kernel: Kernel, fault: KernelFault, grid: Sequence[int], locate: Locate, overrun: _Overrun | None
) -> LaunchRefused:
    """Making one fails the test, whether or not it is raised."""
    report, culprit = _report(kernel, fault, grid, locate)
    lines = locate([access.place for access in fault.accesses]) if fault.accesses else []
    figures: dict[str, int | str | None] = {"memory": fault.memory, "culprit": culprit and culprit.value}
    figures["place"] = next((line.name for line in lines if line.is_in_source), None)
    figures |= {"overrun_bytes": overrun.distance, "writes": overrun.writes} if overrun else {}
    return LaunchRefused(fault.symptom, report, **{name: one for name, one in figures.items() if one})


def _report(kernel: Kernel, fault: KernelFault, grid: Sequence[int], locate: Locate) -> tuple[str, Culprit | None]:
    lines = locate([access.place for access in fault.accesses]) if fault.accesses else []
    culprit, advice = _blame(fault, grid, lines)
    where = " and ".join(dict.fromkeys(line.name for line in lines))
    report = [f"{kernel.name} {fault.text}" + (f", at {where}" if where else "")]
    report += [described(access, grid, line) for access, line in zip(fault.accesses, lines, strict=True)]
    if fault.spot:
        report.append(_element(fault.spot))
    if culprit:
        report.append(f"at fault: {_CULPRITS[culprit]}. {advice}".rstrip())
    elif advice:
        report.append(advice)
    return "\n  ".join(report), culprit


def _blame(fault: KernelFault, grid: Sequence[int], lines: Sequence[Line]) -> tuple[Culprit | None, str]:
    if fault.lost_atomics:
        deleted = f"The Ascend compiler deleted {fault.lost_atomics} of the kernel's atomics"
        return None, f"{deleted}, which may be the cause."
    if fault.symptom is Symptom.DEADLOCK and fault.culprit is None:
        return None, "The stack's code for an atomic or a flag may be at fault, even if the kernel is right."
    if fault.symptom is Symptom.PROGRAM_RACE:
        if any(access.program >= prod(grid) for access in fault.accesses):
            return Culprit.COMPILER, _SPARE_TURN
        if any(one.idle and line.is_store and line.selects for one, line in zip(fault.accesses, lines, strict=True)):
            return Culprit.LOWERING, _PUTS_BACK
        if all(line.is_atomic for line in lines):
            return Culprit.LOWERING, _RESULT_APART
    if fault.symptom is Symptom.OVERRUN and fault.culprit is Culprit.LOWERING:
        return fault.culprit, _NO_SHAPE if lines[0].is_descriptor else _WHOLE_TILE
    if fault.symptom is Symptom.OVERRUN and fault.culprit is None:
        return None, f"Either no mask covers the lane, or triton-ascend does not keep to the mask. {_REWRITE}"
    return fault.culprit, _ADVICE.get(fault.symptom, "") if fault.culprit is Culprit.KERNEL else ""


def described(access: Access, grid: Sequence[int], line: Line) -> str:
    # The compiler counts the programs with the last axis fastest.
    _, ys, zs = grid
    program = f"program {access.program // (ys * zs), access.program // zs % ys, access.program % zs}"
    who = program if access.program < prod(grid) else "program (0, 0, 0), run again,"
    how = f" ({access.unit})" if access.unit else ""
    return f"{who} {access.verb}{how} at {line.name}" + (f": {line.code}" if line.code else "")


def _element(spot: Spot) -> str:
    index, first = ((byte - spot.origin) // spot.width for byte in (spot.byte, 0))
    count = spot.size // spot.width
    whole = f", from {spot.argument}[{first}]" if first else ""
    return f"element: {spot.argument}[{index}], where the tensor's storage has {count} elements{whole}"

"""What is said of a kernel in one cell."""

from collections.abc import Iterator

from ascend_matrix.report.text import shorten
from ascend_matrix.results.record.kernels import Compiled
from ascend_matrix.results.record.records import Cell


def assignments(constants: dict[str, str]) -> str:
    return shorten(", ".join(f"{name}={value}" for name, value in constants.items()), 1_000)


def phrases(one: Compiled, cell: Cell) -> Iterator[str]:
    kernel = one.kernel
    in_buffer = kernel.overflow and kernel.memory in (None, "UB")
    if kernel.accepted:
        yield "lowered, but no Ascend compiler checked it" if cell.evidence.on_cpu and not cell.compiler else "accepted"
    elif in_buffer:
        yield "refused"
    else:
        yield (
            f"refused: it overflows {kernel.memory}: {kernel.refusal}"
            if kernel.memory
            else f"refused: {kernel.refusal}"
        )
    if kernel.ub_bits:
        capacity = kernel.ub_capacity_bits
        share = f" of {capacity:,} bits ({kernel.ub_bits / capacity:.0%})" if capacity else " bits"
        yield f"{'it overflows the unified buffer with' if in_buffer else 'unified buffer'} {kernel.ub_bits:,}{share}"
    if kernel.fitting:
        yield f"it compiles with {assignments(kernel.fitting.constants)}"
    if kernel.traffic:
        yield "bytes moved: " + ", ".join(f"{pipe} {moved:,}" for pipe, moved in kernel.traffic.items())
    if one.changes:
        yield f"changed: {', '.join(one.changes)}"

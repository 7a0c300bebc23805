"""What the host executor needs to be told."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class HostSettings:
    chip: str
    # The folder with `bishengir-compile` of the stack's CANN release; None where that release has no public wheel.
    compiler_bin: Path | None
    # The folder with `bishengir-opt` of the one release that lowers every stack's kernels for the CPU.
    lowering_bin: Path
    # Keyed by content, and shared by workers, variants and stacks.
    cache: Path
    threads: int
    # `hivm` runs the compiler's output and `linalg` its input. `auto` takes `hivm` where it can.
    executor: str = "auto"

"""What the runner tells one pytest process, in a JSON file."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from ascend_matrix_plugin.shared.evidence import Evidence

DEFAULT_CHIP = "Ascend910B4"
EXECUTORS = ("auto", "hivm", "linalg")
# In a launch option, this stands for the path of the release's device library.
LIBDEVICE = "{libdevice}"


@dataclass(frozen=True, kw_only=True)
class CellSpec:
    evidence: Evidence
    suite_root: str
    outside_suite: bool
    # The folder for this process's events and fault logs.
    events: str
    timeout: float
    launch_options: dict[str, Any] = field(default_factory=dict)
    # Variables that change what is compiled without being in Triton's cache key.
    flag_variables: list[str] = field(default_factory=list)
    run_skipped: bool = False
    # At most this many cases of each test function; None for all.
    sample: int | None = None
    # The only tests or files to run; None for all.
    only: list[str] | None = None
    # Tests and files that have a result already.
    done: list[str] = field(default_factory=list)
    chip: str = DEFAULT_CHIP
    compiler_bin: str | None = None
    lowering_bin: str = ""
    cache: str = ""
    threads: int = 1
    # xdist's workers; with none, pytest runs the tests itself.
    workers: int = 0
    # Modules that need a device's libraries, and get a stand-in on the CPU.
    stand_in_modules: list[str] = field(default_factory=list)
    executor: str = "auto"
    # A launch whose result is known need not run again.
    reuse: bool = False
    # The stack's faults that a kernel's TTIR can show, as `hooks.known_faults` takes them.
    known_faults: list[dict[str, Any]] = field(default_factory=list)

    def dump(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def load(cls, path: Path) -> "CellSpec":
        given = json.loads(path.read_bytes())
        return cls(**given | {"evidence": Evidence(given["evidence"])})


@dataclass(frozen=True, kw_only=True)
class Order:
    """How the keeper is to start that process."""

    spec: str
    arguments: list[str]
    log: str
    # Laid over this process's own, in the fork alone.
    variables: dict[str, str]
    # Libraries that read none of those variables.
    imports: list[str]
    # The chip for which torch_npu is imported too, if it is.
    chip: str | None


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
    # A launch whose result is known need not run again.
    reuse: bool = False

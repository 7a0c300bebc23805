"""What results.json holds. Every report is drawn from these records alone."""

from dataclasses import dataclass, field
from enum import Enum
from typing import Any, Literal

from ascend_matrix.plan.pins import Pins

SCHEMA_VERSION = 1


class _Word(str, Enum):
    def __str__(self) -> str:
        return str(self.value)


class Evidence(_Word):
    NONE = "none"
    HOST = "host"
    NPU = "npu"
    CUDA = "cuda"


class Outcome(_Word):
    PASSED = "passed"
    FAILED = "failed"
    ERROR = "error"
    SKIPPED = "skipped"
    UNAVAILABLE = "unavailable"
    COMPILED = "compiled"
    CRASHED = "crashed"
    TIMEOUT = "timeout"
    NOT_RUN = "not_run"


class Verdict(_Word):
    OK = "ok"
    KNOWN = "known"
    UNEXPECTED = "unexpected"
    FIXED = "fixed"
    FLAKY = "flaky"


class Status(_Word):
    NOT_RUN = "not_run"
    BROKEN = "broken"
    FAIL = "fail"
    PARTIAL = "partial"
    PASS = "pass"


class Severity(_Word):
    OK = "ok"
    WARNING = "warning"
    # Known to break where `host` cannot see: the kernels still run, and the cell is `partial` at best.
    INCOMPATIBLE = "incompatible"
    BROKEN = "broken"


@dataclass(frozen=True, slots=True, kw_only=True)
class Check:
    """One finding about a stack that needed no kernel."""

    name: str
    severity: Severity
    message: str
    remedy: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class Failure:
    """How a test failed, so that a known failure can be seen to get worse. Null means not measured."""

    wrong_values: int | None = None
    total_values: int | None = None
    # The largest absolute error among the wrong values whose error is finite.
    worst_error: float | None = None
    # Wrong values where one side is NaN or infinite.
    non_finite_values: int | None = None
    overrun_bytes: int | None = None
    key_line: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class Hazard:
    """A warning that `--strict` refuses: an `overrun` of a tensor, or an `autotune` configuration that disagrees."""

    kind: str
    message: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Attempt:
    outcome: Outcome
    message: str = ""
    kind: str = ""
    duration: float = 0.0


@dataclass(frozen=True, slots=True, kw_only=True)
class Accuracy:
    """The largest errors of one function in one dtype, each with the input that gave it."""

    function: str
    dtype: str
    max_abs: float
    max_rel: float
    max_ulp: float
    abs_input: str = ""
    rel_input: str = ""
    ulp_input: str = ""
    # (input, largest ULP error near it), across the domain.
    curve: tuple[tuple[float, float], ...] = ()
    # The host's math library stood in for CANN's, so the figure says nothing about the stack.
    stand_in: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class CaseResult:
    """One test in one cell. The outcome is that of the last attempt."""

    id: str
    feature: str
    outcome: Outcome
    verdict: Verdict
    message: str = ""
    # How it failed: mismatch, compile, launch, device, exception, crash, timeout or collection. Else empty.
    kind: str = ""
    # The traceback of a failure.
    detail: str = ""
    duration: float = 0.0
    # Every attempt in order, when there was more than one.
    attempts: tuple[Attempt, ...] = ()
    # The reason of the expectation that applies to this test.
    expected: str | None = None
    warnings: tuple[str, ...] = ()
    accuracy: tuple[Accuracy, ...] = ()
    # The most unified buffer that one of the test's kernels needs, where the compiler reports it.
    ub_bits: int | None = None
    # A digest of what was compiled; it tells whether a variant had any effect.
    kernels: str | None = None
    # How many kernels it ran. Null in results that did not record it.
    launches: int | None = None
    # `hivm` if all its launches ran the compiler's output, `linalg` if any did not. Null with no launch on the host.
    executor: Literal["hivm", "linalg"] | None = None
    # Why launches ran on `linalg` although the stack has a compiler.
    fallbacks: tuple[str, ...] = ()
    # The operations that our code computed in place of the stack's. Null in results that did not record them.
    stand_ins: tuple[str, ...] | None = None
    # `compiler` for a failure on `hivm` that passes on `linalg`; `lowering` for one that fails on both.
    layer: Literal["compiler", "lowering"] | None = None
    failure: Failure | None = None
    hazards: tuple[Hazard, ...] = ()

    @property
    def history(self) -> "tuple[Attempt | CaseResult, ...]":
        """Every attempt in order, even where there was only one."""
        return self.attempts or (self,)


@dataclass(frozen=True, slots=True, kw_only=True)
class Provenance:
    installed: dict[str, str] = field(default_factory=dict)
    # For the stack's own distributions: a hash over the files that each wheel installed.
    wheel_hashes: dict[str, str] = field(default_factory=dict)
    # The file name of a candidate wheel.
    wheel: str | None = None
    # False when the stack had no current lock and was resolved on the spot.
    locked: bool = False
    driver: str | None = None
    device: str | None = None
    # The variant's effective variables; null means unset.
    variables: dict[str, str | None] = field(default_factory=dict)
    launch_options: dict[str, Any] = field(default_factory=dict)
    suite: str = ""
    # A hash of the suite's files.
    suite_revision: str = ""
    suite_commit: str | None = None
    pytest_args: tuple[str, ...] = ()
    # The suite ran with --full.
    full: bool = False
    # The command that runs this cell again, without pytest arguments.
    rerun: str = ""
    runner: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class Cell:
    stack: str
    variant: str
    chip: str
    arch: str
    evidence: Evidence
    compiler: str | None = None
    status: Status
    reason: str | None = None
    warnings: tuple[str, ...] = ()
    tests: tuple[CaseResult, ...] = ()
    pins: Pins | None = None
    checks: tuple[Check, ...] = ()
    # This variant is what the release does when no flag is set.
    default_variant: bool = False
    # Whether the variant changed what was compiled, against `baseline`; null where that was not measured.
    effect: bool | None = None
    # Only a part of the suite was selected.
    filtered: bool = False
    # The test patterns of the expectations that apply to this cell and name none of its tests.
    unmatched: tuple[str, ...] = ()
    # The cell's folder of logs, relative to results.json. It holds pytest.log.
    logs: str | None = None
    duration: float = 0.0
    provenance: Provenance = field(default_factory=Provenance)

    @property
    def key(self) -> tuple[str, str, str, str]:
        return self.stack, self.variant, self.chip, self.arch

    @property
    def name(self) -> str:
        """As in `Run.planned`."""
        return f"{self.stack}/{self.variant}/{self.chip}"


class ChangeKind(_Word):
    REGRESSED = "regressed"
    VANISHED = "vanished"
    NEW_FAILURE = "new_failure"
    NEW_FLAKE = "new_flake"
    CHANGED_KIND = "changed_kind"
    WEAKER_EVIDENCE = "weaker_evidence"
    LESS_ACCURATE = "less_accurate"
    MORE_BUFFER = "more_buffer"
    STILL_FAILING = "still_failing"
    FIXED = "fixed"
    ADDED = "added"


@dataclass(frozen=True, slots=True, kw_only=True)
class Change:
    """One difference, and the cells that show it. Without a test, it is about those cells as a whole."""

    kind: ChangeKind
    test: str | None = None
    feature: str | None = None
    message: str
    cells: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class Diff:
    before: str
    after: str
    # For each pair of stacks, every component that differs.
    components: tuple[str, ...] = ()
    changes: tuple[Change, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class Reason:
    kind: str
    test: str | None = None
    feature: str | None = None
    message: str
    cells: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class Gate:
    ship: bool
    # What blocks the release; empty for "ship".
    reasons: tuple[Reason, ...] = ()
    warnings: tuple[Reason, ...] = ()
    headline: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class Run:
    schema_version: Literal[1] = 1
    cells: tuple[Cell, ...]
    gate: Gate | None = None
    # In the results of `qualify` and `diff --out`: these cells against the baseline's.
    diff: Diff | None = None
    started: str = ""
    # The run ended before all of its cells did.
    interrupted: bool = False
    # "I/N" for one shard of a run.
    shard: str | None = None
    # "STACK/VARIANT/CHIP" of every cell of the whole run, other shards' included.
    planned: tuple[str, ...] = ()

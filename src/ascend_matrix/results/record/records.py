"""What results.json holds. Every report is drawn from these records alone."""

from dataclasses import dataclass, field
from enum import Enum
from typing import Any, Literal

from ascend_matrix.plan.pins import Pins
from ascend_matrix_plugin.shared.evidence import Evidence as Evidence

SCHEMA_VERSION = 1
# From the second edition on, a run fails unasked if it checked too little, and `--strict` refuses a flake.
RULES = 2
# The `kind` of an error in our own code. No expectation can make it known.
OWN_FAULT = "own_fault"
# The `kind` of a test that is `skipped` because it met a gap of the host before it compiled anything.
HOST_GAP = "host_gap"
# The variant that sets no flag.
BASELINE = "baseline"
# In a cell's folder of logs: each file of its triton-ascend with that file's hash, as one JSON object.
BUILD_FILE = "build.json"


class _Word(str, Enum):
    def __str__(self) -> str:
        return str(self.value)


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


FAILURES = frozenset({Outcome.FAILED, Outcome.ERROR, Outcome.CRASHED, Outcome.TIMEOUT})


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
    # Whether that overrun is a write.
    writes: bool | None = None
    # A digest of the wrong values and their places.
    digest: str | None = None
    key_line: str = ""
    # One of the plugin's `Symptom`s. It is text, so that a later release's results still open.
    symptom: str | None = None
    # For `overflow` and `local_overrun`: UB, L1, L0A, L0B or L0C.
    memory: str | None = None
    # For a kernel that did not compile: `frontend` (triton-ascend's Python), `lowering` or `compiler`.
    stage: str | None = None
    # Whose fault it is, where a check can tell: `kernel`, `triton-ascend` or `compiler`.
    culprit: str | None = None
    # The line of the kernel at which a check stopped it, as "FILE:LINE".
    place: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Hazard:
    """A warning that `--strict` refuses: an `overrun` of a tensor, or an `autotune` configuration that disagrees."""

    kind: str
    message: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Attempt:
    outcome: Outcome
    message: str = ""
    # How it failed: mismatch, compile, launch, device, exception, crash, timeout, collection or own_fault.
    kind: str = ""
    duration: float = 0.0
    failure: Failure | None = None

    @property
    def key_line(self) -> str:
        """The line that says why it did not pass."""
        return (self.failure and self.failure.key_line) or self.message.strip().partition("\n")[0]

    @property
    def symptom(self) -> str | None:
        return self.failure.symptom if self.failure else None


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
class RawCase(Attempt):
    """What happened to one test in one cell. The outcome is that of the last attempt."""

    id: str
    feature: str
    # The traceback of a failure.
    detail: str = ""
    # Every attempt in order, when there was more than one.
    attempts: tuple[Attempt, ...] = ()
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
    # The operations on tiles in the kernels that `hivm` ran: those whose values came from the vendor's template
    # library, and those whose values came from our code. Null in results that did not record them.
    library_operations: tuple[str, ...] | None = None
    own_operations: tuple[str, ...] | None = None
    # `compiler` for a failure on `hivm` that passes on `linalg`; `lowering` for one that fails on both.
    layer: Literal["compiler", "lowering"] | None = None
    hazards: tuple[Hazard, ...] = ()
    # In an outside suite: the Triton name for lack of which the test is `unavailable`.
    missing_name: str | None = None
    # A comparison failed after a launch, and an xfail or a skip took the failure's place.
    had_wrong_values: bool = False

    @property
    def history(self) -> tuple[Attempt, ...]:
        """Every attempt in order, even where there was only one."""
        return self.attempts or (self,)

    @property
    def last_failure(self) -> Attempt:
        """A flaky test's last attempt may be the one that passed. A test that never failed gives itself."""
        return next((attempt for attempt in reversed(self.attempts) if attempt.outcome in FAILURES), self)

    @property
    def flaked(self) -> bool:
        """Its attempts disagree."""
        return len({one.outcome in FAILURES for one in self.attempts if one.outcome is not Outcome.NOT_RUN}) > 1

    def as_attempt(self) -> Attempt:
        return Attempt(**fields_of(self, Attempt))

    @property
    def stage(self) -> str | None:
        """Where its kernel did not compile. In results that did not record it, the vendor's error names the tool."""
        if self.failure and self.failure.stage:
            return self.failure.stage
        text = self.message.lower() if self.kind == "compile" else ""
        if "[converttritonirtolinalgir]" in text:
            return "lowering"
        return "compiler" if "[convertlinalgrtobinary]" in text or "bishengir" in text else None

    @property
    def is_file(self) -> bool:
        """It stands for a file that did not get through its import."""
        return self.id.endswith(".py") and "::" not in self.id

    @property
    def passed_without_kernel(self) -> bool:
        """Such a pass is no evidence about the stack."""
        return self.outcome is Outcome.PASSED and self.launches == 0


@dataclass(frozen=True, slots=True, kw_only=True)
class CaseResult(RawCase):
    """A test, held against the expectations."""

    verdict: Verdict
    # The reason of the expectation that applies to this test.
    expected: str | None = None
    # The id of the catalogue's fault that this expectation names.
    fault: str | None = None
    # That expectation's bound, in words.
    bound: str | None = None
    # Why the verdict is `unexpected`, where the message does not say: a bound exceeded, or a name that no stack has.
    objection: str | None = None
    # What an expectation excuses in this test: compiled, unavailable, fallback, flaky, overrun or autotune.
    excused: tuple[str, ...] = ()
    # For an unexpected failure: a cell in which the test passes, with another stack or with no flag.
    passes_in: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Provenance:
    installed: dict[str, str] = field(default_factory=dict)
    # For the stack's own distributions: a hash over the files that each wheel installed.
    wheel_hashes: dict[str, str] = field(default_factory=dict)
    # The file name of a candidate wheel.
    wheel: str | None = None
    # The sha256 of that file.
    wheel_sha256: str | None = None
    # The version of triton-ascend that took the place of the stack's own.
    candidate: str | None = None
    # In the shipped results: the commit of the source from which we built that wheel, which is not the vendor's.
    built_from: str | None = None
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
    # The hash of each file of the project that the tests imported or read, by its path from the suite's root.
    project_files: dict[str, str] = field(default_factory=dict)
    pytest_args: tuple[str, ...] = ()
    # Tests that `-k`, `-m` or `--deselect` dropped, in `addopts` too.
    deselected: int = 0
    # At most this many cases of each test function ran.
    sample: int | None = None
    # Only the failures of an earlier run ran.
    only_failed: bool = False
    # Only the tests that a change can affect ran, and those need not launch a kernel.
    only_affected: bool = False
    # The executor that was asked for: auto, hivm or linalg. Null off the host.
    executor: str | None = None
    # The suite ran with --full.
    full: bool = False
    # The command that runs this cell again, without pytest arguments.
    rerun: str = ""
    runner: str = ""
    # A digest of the plugin's source.
    plugin_revision: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class CellFacts:
    """What a cell is, whether or not it has been judged."""

    stack: str
    variant: str
    chip: str
    arch: str
    evidence: Evidence
    compiler: str | None = None
    # On the CPU: `wheel` if the stack's own torch_npu ran, over stubs of CANN, and `stand-in` if ours did.
    torch_npu_ran: Literal["wheel", "stand-in"] | None = None
    warnings: tuple[str, ...] = ()
    pins: Pins | None = None
    checks: tuple[Check, ...] = ()
    # This variant is what the release does when no flag is set.
    default_variant: bool = False
    # Only a part of the suite was selected.
    filtered: bool = False
    # The variant asks for a library, and none was linked.
    unlinked: bool = False
    # The cell's folder of logs, relative to results.json. It holds pytest.log.
    logs: str | None = None
    duration: float = 0.0
    # How pytest itself last exited.
    pytest_status: int | None = None
    provenance: Provenance = field(default_factory=Provenance)

    @property
    def key(self) -> tuple[str, str, str, str]:
        return self.stack, self.variant, self.chip, self.arch

    @property
    def name(self) -> str:
        """As in `Run.planned`."""
        return f"{self.stack}/{self.variant}/{self.chip}"

    @property
    def own_suite(self) -> bool:
        """The tests are the user's, and may be at fault themselves. The bundled ones are known to be right."""
        return self.provenance.suite not in ("", "bundled")

    @property
    def had_compiler(self) -> bool:
        """An Ascend compiler built its kernels. Without one, fewer faults can show."""
        return self.evidence is Evidence.NPU or self.compiler is not None

    @property
    def short_commit(self) -> str:
        """Empty unless its triton-ascend was built from source."""
        return (self.provenance.built_from or "")[:9]

    @property
    def torch_npu_in_words(self) -> str | None:
        words = {"wheel": "its own torch_npu", "stand-in": "our stand-in for torch_npu", None: None}
        return words[self.torch_npu_ran]

    @property
    def stack_label(self) -> str:
        """The stack's id names the release that a candidate replaced, so the label adds the one that ran."""
        if self.short_commit:
            return f"{self.stack} built from source at {self.short_commit}"
        candidate = self.provenance.candidate or (self.provenance.wheel and self.pins and self.pins.triton_ascend)
        return f"{self.stack} with triton-ascend {candidate}" if candidate else self.stack


@dataclass(frozen=True, slots=True, kw_only=True)
class RawCell(CellFacts):
    """What happened in a cell, before anything is judged."""

    # Set, with its reason, where the cell could not start (`not_run`, `broken`) or pytest itself broke (`fail`).
    stopped: Status | None = None
    reason: str | None = None
    tests: tuple[RawCase, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class Cell(CellFacts):
    """A judged cell."""

    status: Status
    reason: str | None = None
    # Whether the variant changed what was compiled, against `baseline`; null where that was not measured.
    effect: bool | None = None
    # The test patterns of the expectations that apply to this cell and name none of its tests.
    unmatched: tuple[str, ...] = ()
    # What an expectation excuses under `--strict`: not_run or no_kernel.
    excused: tuple[str, ...] = ()
    # The folders of logs of the `--failed` runs that were folded into this cell.
    rerun_logs: tuple[str, ...] = ()
    # The edition of the rules by which it was judged, and by which its run's exit status is still given.
    rules: int = 1
    tests: tuple[CaseResult, ...] = ()

    @property
    def stopped(self) -> Status | None:
        """The status of a cell that could not start or finish, which its tests do not decide."""
        stopped = self.evidence is Evidence.NONE or (self.status is Status.FAIL and self.reason)
        return self.status if stopped else None

    def raw(self) -> RawCell:
        """This cell as it was before it was judged."""
        return RawCell(
            **fields_of(self, CellFacts),
            stopped=self.stopped,
            reason=self.reason if self.stopped else None,
            tests=tuple(RawCase(**fields_of(test, RawCase)) for test in self.tests),
        )


def fields_of(record: object, base: "type[Attempt | CellFacts | Reason]") -> dict[str, Any]:
    """The fields that a record has from its base class."""
    return {name: getattr(record, name) for name in base.__dataclass_fields__}


class ChangeKind(_Word):
    REGRESSED = "regressed"
    WORSENED = "worsened"
    VANISHED = "vanished"
    NEW_FAILURE = "new_failure"
    NEW_FLAKE = "new_flake"
    NEW_HAZARD = "new_hazard"
    CHANGED_KIND = "changed_kind"
    WEAKER_EVIDENCE = "weaker_evidence"
    LESS_ACCURATE = "less_accurate"
    MORE_BUFFER = "more_buffer"
    NOT_COMPARABLE = "not_comparable"
    STILL_FAILING = "still_failing"
    FIXED = "fixed"
    ADDED = "added"


@dataclass(frozen=True, slots=True, kw_only=True)
class IrChange:
    """The first stage at which one of a test's kernels differs between two sides."""

    kernel: str
    # ttir, linalg or hivm.
    stage: str
    # A unified diff, cut short where it is long.
    diff: str


@dataclass(frozen=True, slots=True, kw_only=True)
class BuildChange:
    """The files that differ between two builds of triton-ascend."""

    before: str
    after: str
    changed: tuple[str, ...] = ()
    added: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class Wheel:
    # candidate or baseline.
    side: str
    name: str
    sha256: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Reason:
    """One statement, and the cells that it holds for. Without a test, it is about those cells as a whole."""

    kind: str
    test: str | None = None
    feature: str | None = None
    message: str
    cells: tuple[str, ...] = ()
    # In a comparison, the test on each side in the first of those cells: its outcome, and how it failed.
    before: str = ""
    after: str = ""
    # The outcome that `after` tells of.
    outcome: Outcome | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Change(Reason):
    """One difference between two sides."""

    kind: ChangeKind
    ir: IrChange | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Diff:
    before: str
    after: str
    # For each pair of stacks, every component that differs.
    components: tuple[str, ...] = ()
    builds: tuple[BuildChange, ...] = ()
    changes: tuple[Change, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class Gate:
    ship: bool
    # What blocks the release; empty for "ship".
    reasons: tuple[Reason, ...] = ()
    warnings: tuple[Reason, ...] = ()
    # The verdict, what it rests on, and how much was compared.
    headline: str = ""
    # The wheel files that either side ran.
    wheels: tuple[Wheel, ...] = ()
    # The releases that either side took from an index. Each hash is over the files that the wheel installed.
    releases: tuple[Wheel, ...] = ()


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
    # The run was asked for `--strict`.
    strict: bool = False
    # The run was asked for `--evidence npu`, so a cell that did not run fails it.
    npu_required: bool = False

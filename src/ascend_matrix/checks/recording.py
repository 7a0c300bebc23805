"""Whether a run may be recorded, and whether the recorded results still describe the bundled matrix."""

from collections.abc import Iterator
from dataclasses import asdict, replace

import ascend_matrix_plugin
from ascend_matrix.envs.lock import lock_lines, own_pins
from ascend_matrix.errors import UsageError
from ascend_matrix.files import bundled, digest_of, read_toml
from ascend_matrix.plan.config import Config, load_config
from ascend_matrix.plan.declared import public_version
from ascend_matrix.plan.stacks import Stack
from ascend_matrix.plan.suite import Suite, bundled_suite
from ascend_matrix.results.judge.catalogue import catalogue
from ascend_matrix.results.judge.expectations import load_expectations
from ascend_matrix.results.judge.verdicts import judge
from ascend_matrix.results.record.records import CaseResult, Cell, Provenance, Run, Severity, Status
from ascend_matrix.results.record.shipped import Recording
from ascend_matrix_plugin.shared.cache import source_digest

_EXPECTATIONS = "expectations.toml"
# What the catalogue says of a fault beyond these can change a verdict.
_PROSE = {
    "title",
    "condition",
    "example",
    "workaround",
    "gone_in",
    "reproducer",
    "confirmed_by",
    "kernel",
    "rewrite",
    "proof",
    "sign",
}


def _config() -> Config:
    return load_config(bundled() / "matrix.toml")


def _suite_revision() -> str:
    return Suite(path=bundled_suite(), project=bundled()).revision()


def current_inputs() -> dict[str, str]:
    """Comments and layout do not count, but in the tests and the plugin."""
    config = _config()
    stacks = [stack for stack in config.stacks if stack.default]
    planned = [(stack.id, asdict(stack.pins), stack.chips, stack.ascendnpu_ir) for stack in stacks]
    faults = [[str(value) for key, value in fault if key not in _PROSE] for fault in catalogue().values()]
    return {
        "tests": _suite_revision(),
        "src/ascend_matrix_plugin": source_digest(ascend_matrix_plugin),
        "faults.toml": digest_of(faults),
        _EXPECTATIONS: digest_of(read_toml(bundled() / _EXPECTATIONS)),
        "matrix.toml": digest_of(planned, config.chips, [asdict(variant) for variant in config.default_variants]),
        **{f"constraints/{stack.id}.txt": digest_of(_locked(stack)) for stack in stacks},
    }


def _locked(stack: Stack) -> list[str]:
    own = [f"{name}=={version}" for name, version in own_pins(stack).items()]
    return [*(line for line in lock_lines(stack) if not line.startswith("#")), *own]


def changed_since(recording: Recording) -> list[str]:
    then, now = recording.inputs, current_inputs()
    return [name for name in then | now if then.get(name) != now.get(name)]


def recording_of(run: Run) -> Recording:
    """The run is judged again, so that a change to the expectations alone needs no new run."""
    expectations = load_expectations(bundled() / _EXPECTATIONS)
    cells = [judge(cell.raw(), expectations) for cell in run.cells]
    objection = next(_objections(run, cells), None)
    if objection:
        raise UsageError(
            f"That run cannot be recorded: {objection}. `nox -s record` with no folder makes one that can."
        )
    return Recording(date=run.started.partition("T")[0], inputs=current_inputs(), cells=tuple(map(_brief, cells)))


def _brief(cell: Cell) -> Cell:
    """Without what names this machine or differs from run to run."""
    flags = Provenance(variables=cell.provenance.variables, launch_options=cell.provenance.launch_options)
    checks = tuple(check for check in cell.checks if check.severity is not Severity.OK and check.sources)
    tests = tuple(sorted(map(_brief_test, cell.tests), key=lambda test: test.id))
    return replace(cell, provenance=flags, checks=checks, tests=tests, warnings=(), unmatched=(), logs=None, duration=0)


def _brief_test(test: CaseResult) -> CaseResult:
    kept = ("id", "feature", "outcome", "verdict", "kind", "fault", "launches", "executor", "layer", "stand_ins")
    return CaseResult(
        **{name: getattr(test, name) for name in kept},
        fallbacks=test.fallbacks,
        had_wrong_values=test.had_wrong_values,
        expected=None if test.fault else test.expected,
        failure=test.failure and replace(test.failure, key_line="", digest=None, stage=test.stage),
        hazards=tuple(replace(hazard, message="") for hazard in test.hazards),
    )


def _objections(run: Run, cells: list[Cell]) -> Iterator[str]:
    config, revision = _config(), _suite_revision()
    stacks = {stack.id: stack for stack in config.stacks if stack.default}
    planned = {(stack, variant.name) for stack in stacks for variant in config.default_variants}
    present = {(cell.stack, cell.variant) for cell in cells}
    if run.interrupted:
        yield "it was interrupted"
    yield from (f"it lacks {'/'.join(cell)}" for cell in sorted(planned - present))
    yield from (f"{'/'.join(cell)} is not in the default matrix" for cell in sorted(present - planned))
    for cell in cells:
        yield from (f"{cell.name} {why}" for why in _unfit(cell, stacks[cell.stack], revision))
    if len({(cell.evidence, cell.arch, cell.chip) for cell in cells}) > 1:
        yield "its cells differ in evidence, architecture or chip"


def _unfit(cell: Cell, stack: Stack, revision: str) -> Iterator[str]:
    record = cell.provenance
    if not cell.evidence.runs_kernels:
        yield "ran no kernel"
    if cell.filtered or record.deselected:
        yield "ran only a part of the suite"
    if record.suite != "bundled" or record.suite_revision != revision:
        yield "ran other tests than today's"
    if record.plugin_revision not in ("", source_digest(ascend_matrix_plugin)):
        yield "ran another plugin than today's"
    if cell.pins != stack.pins or record.wheel or not record.locked:
        yield "did not run the locked stack of matrix.toml"
    locked = {line.partition(" ")[0] for line in _locked(stack)}
    for name, version in record.installed.items():
        if not {f"{name}=={version}", f"{name}=={public_version(name, version)}"} & locked:
            yield f"ran {name} {version}, which is not in today's lock"
    if record.executor not in (None, "auto"):
        yield f"ran with --executor {record.executor}"
    if cell.status not in (Status.PASS, Status.PARTIAL):
        yield f"is `{cell.status}` under today's expectations"

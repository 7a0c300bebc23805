"""Whether a run may be recorded, and whether the recorded results still describe the bundled matrix."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict

from ascend_matrix.envs.lock import lock_lines
from ascend_matrix.errors import UsageError
from ascend_matrix.files import bundled, digest_of, read_toml
from ascend_matrix.plan.config import Config, load_config
from ascend_matrix.plan.declared import public_version
from ascend_matrix.plan.stacks import Stack
from ascend_matrix.plan.suite import Suite, bundled_suite
from ascend_matrix.results.advise.advice import merit
from ascend_matrix.results.advise.recorded import Origin, Recording, measure
from ascend_matrix.results.judge.expectations import load_expectations
from ascend_matrix.results.judge.verdicts import judge
from ascend_matrix.results.record.records import Cell, Run, Status

_EXPECTATIONS = "expectations.toml"


def _config() -> Config:
    return load_config(bundled() / "matrix.toml")


def _suite_revision() -> str:
    return Suite(path=bundled_suite(), project=bundled()).revision()


def current_inputs() -> dict[str, str]:
    """Comments and layout do not count, but in the tests."""
    config = _config()
    stacks = [stack for stack in config.stacks if stack.default]
    planned = [(stack.id, asdict(stack.pins), stack.chips, stack.ascendnpu_ir) for stack in stacks]
    return {
        "tests": _suite_revision(),
        _EXPECTATIONS: digest_of(read_toml(bundled() / _EXPECTATIONS)),
        "matrix.toml": digest_of(planned, config.chips, [asdict(variant) for variant in config.default_variants]),
        **{f"constraints/{stack.id}.txt": digest_of(_locked(stack)) for stack in stacks},
    }


def _locked(stack: Stack) -> list[str]:
    return [line for line in lock_lines(stack) if not line.startswith("#")]


def changed_since(recording: Recording) -> list[str]:
    then, now = recording.origin.inputs, current_inputs()
    return [name for name in then | now if then.get(name) != now.get(name)]


def recording_of(run: Run) -> Recording:
    """The run is judged again, so that a change to the expectations alone needs no new run."""
    expectations = load_expectations(bundled() / _EXPECTATIONS)
    cells = [judge(cell.raw(), expectations) for cell in run.cells]
    if objection := next(_objections(run, cells), None):
        raise UsageError(
            f"That run cannot be recorded: {objection}. `nox -s record` with no folder makes one that can."
        )
    stacks: dict[str, list[Cell]] = defaultdict(list)
    for cell in cells:
        stacks[cell.stack].append(cell)
    first = cells[0]
    origin = Origin(
        date=run.started.partition("T")[0],
        evidence=first.evidence.value,
        arch=first.arch,
        runner=first.provenance.runner,
        inputs=current_inputs(),
    )
    measured = sorted(map(measure, stacks.values()), key=lambda one: merit(one.advice), reverse=True)
    return Recording(origin, tuple(measured))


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

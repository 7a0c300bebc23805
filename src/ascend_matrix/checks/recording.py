"""Which runs may be recorded, and whether the recorded results still describe the bundled matrix."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace

from packaging.version import Version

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
from ascend_matrix.results.record.grouping import grouped
from ascend_matrix.results.record.records import (
    BASELINE,
    CaseResult,
    Cell,
    Outcome,
    Provenance,
    Run,
    Severity,
    Status,
    Verdict,
)
from ascend_matrix.results.record.shipped import SUITE, Origin, Recording
from ascend_matrix_plugin.shared.cache import source_digest

_EXPECTATIONS, _PLUGIN = "expectations.toml", "src/ascend_matrix_plugin"
# What the catalogue says of a fault beyond these can change a verdict.
_PROSE = {
    "title",
    "condition",
    "example",
    "workaround",
    "tried",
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


def current_inputs() -> dict[str, dict[str, str]]:
    """By stack. Comments and layout do not count, but in the tests and the plugin."""
    config = _config()
    faults = [[str(value) for key, value in fault if key not in _PROSE] for fault in catalogue().values()]
    common = {
        SUITE: Suite(path=bundled_suite(), project=bundled()).revision(),
        _PLUGIN: source_digest(ascend_matrix_plugin),
        "faults.toml": digest_of(faults),
        _EXPECTATIONS: digest_of(read_toml(bundled() / _EXPECTATIONS)),
    }
    variants = [asdict(variant) for variant in config.default_variants]
    return {
        stack.id: {
            **common,
            "matrix.toml": digest_of(asdict(stack.pins), stack.chips, stack.ascendnpu_ir, config.chips, variants),
            f"constraints/{stack.id}.txt": digest_of(_locked(stack)),
        }
        for stack in config.stacks
    }


def _locked(stack: Stack) -> list[str]:
    own = [f"{name}=={version}" for name, version in own_pins(stack).items()]
    return [*(line for line in lock_lines(stack) if not line.startswith("#")), *own]


def _differing(then: Mapping[str, str], now: Mapping[str, str]) -> tuple[str, ...]:
    return tuple(name for name in now if then.get(name) != now[name])


def changed_since(recording: Recording) -> list[str]:
    """For the default stacks alone, since a plain `nox -s record` can renew no other."""
    now = current_inputs()
    changed: list[str] = []
    for stack in (stack for stack in _config().stacks if stack.default):
        origin = recording.origins.get(stack.id)
        changed += _differing(origin.inputs, now[stack.id]) if origin else ["matrix.toml"]
    return list(dict.fromkeys(changed))


def with_run(recording: Recording, run: Run, built_from: str | None = None) -> Recording:
    """The run's stacks replace those of the same ids, and the others are kept.

    The run is judged again, so that a change to the expectations alone needs no new run.
    """
    config, now = _config(), current_inputs()
    stacks = {stack.id: stack for stack in config.stacks}
    expectations = load_expectations(bundled() / _EXPECTATIONS)
    judged = [judge(cell.raw(), expectations) for cell in run.cells]
    _refuse(_objections(run, judged, stacks, now, built_from))
    cells, origins = grouped(recording.cells, lambda cell: cell.stack), dict(recording.origins)
    for name, own in grouped(judged, lambda cell: cell.stack).items():
        origin = Origin(date=run.started.partition("T")[0], inputs=_inputs_of(own[0], now[name]))
        briefs = [_brief(cell, stacks[name], built_from) for cell in own]
        # The variants of one build may have run apart.
        alike = name in origins and origins[name].inputs == origin.inputs
        earlier = [cell for cell in cells[name] if _build(cell) == _build(briefs[0])] if alike else []
        by_variant = {cell.variant: cell for cell in (*earlier, *briefs)}
        needed = [one.name for one in config.default_variants if stacks[name].default or one.name == BASELINE]
        _refuse(f"it lacks {name}/{variant}" for variant in needed if variant not in by_variant)
        cells[name] = [by_variant[one.name] for one in config.default_variants if one.name in by_variant]
        origins[name] = origin
    listed = [name for name in stacks if name in origins]
    kept = tuple(cell for name in listed for cell in cells[name])
    if len({(cell.evidence, cell.chip) for cell in kept}) > 1:
        _refuse(iter(["its cells differ in evidence or chip, from each other or from the stacks that are kept"]))
    return _aged(Recording(origins={name: origins[name] for name in listed}, cells=kept), now)


def _refuse(objections: Iterator[str]) -> None:
    objection = next(objections, None)
    if objection:
        raise UsageError(f"That run cannot be recorded: {objection}. docs/releases.md says which runs can.")


def _inputs_of(cell: Cell, now: Mapping[str, str]) -> dict[str, str]:
    return {**now, SUITE: cell.provenance.suite_revision, _PLUGIN: cell.provenance.plugin_revision or now[_PLUGIN]}


def _build(cell: Cell) -> tuple[str | None, ...]:
    return cell.arch, cell.provenance.built_from, cell.provenance.wheel_sha256


def _aged(recording: Recording, now: Mapping[str, Mapping[str, str]]) -> Recording:
    """Say of each stack what it did not go through, so that a reader of the recording need not work it out."""
    changes = {name: _differing(origin.inputs, now[name]) for name, origin in recording.origins.items()}
    todays = {test.id for cell in recording.cells if SUITE not in changes[cell.stack] for test in cell.tests}
    variants = [variant.name for variant in _config().default_variants]
    origins = {}
    for name, cells in grouped(recording.cells, lambda cell: cell.stack).items():
        ran = tuple(cell.variant for cell in cells)
        origins[name] = replace(
            recording.origins[name],
            only_variants=ran if len(ran) < len(variants) else (),
            outdated_by=changes[name],
            doubted=_doubted(cells, todays) if changes[name] else (),
        )
    return replace(recording, origins=origins)


def _doubted(cells: Sequence[Cell], todays: set[str]) -> tuple[str, ...]:
    """Tests that today's suite has dropped, and passes under `baseline` that today's checks are expected to fail."""
    expectations = load_expectations(bundled() / _EXPECTATIONS)
    (plain,) = (judge(cell.raw(), expectations) for cell in cells if cell.variant == BASELINE)
    dropped = {test.id for test in plain.tests} - todays if todays else set()
    passes = (test for test in plain.tests if test.outcome is Outcome.PASSED)
    return tuple(sorted(dropped | {test.id for test in passes if test.verdict is Verdict.FIXED}))


def _brief(cell: Cell, stack: Stack, built_from: str | None) -> Cell:
    """Without what names this machine or differs from run to run. A build goes by the release that it stands for."""
    record = cell.provenance
    kept = Provenance(suite=record.suite, variables=record.variables, launch_options=record.launch_options)
    if record.wheel and cell.pins:
        kept = replace(kept, built_from=built_from, wheel=record.wheel, wheel_sha256=record.wheel_sha256)
        kept = replace(kept, candidate=Version(cell.pins.triton_ascend).public)
    checks = tuple(check for check in cell.checks if check.severity is not Severity.OK and check.sources)
    tests = tuple(sorted(map(_brief_test, cell.tests), key=lambda test: test.id))
    bare = replace(cell, warnings=(), unmatched=(), logs=None, duration=0)
    return replace(bare, pins=stack.pins, provenance=kept, checks=checks, tests=tests)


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


def _objections(
    run: Run,
    cells: Sequence[Cell],
    stacks: Mapping[str, Stack],
    now: Mapping[str, Mapping[str, str]],
    built_from: str | None,
) -> Iterator[str]:
    variants = {variant.name for variant in _config().default_variants}
    if run.interrupted or not cells:
        yield "it was interrupted"
    for cell in cells:
        if cell.stack not in stacks or cell.variant not in variants:
            yield f"{cell.stack}/{cell.variant} is not in the bundled matrix.toml"
        stack = stacks[cell.stack]
        yield from (f"{cell.name} {why}" for why in _unfit(cell, stack, now[stack.id]))
        wheels = _unfit_build(cell, stack, built_from) if cell.provenance.wheel else _unfit_release(cell, stack)
        yield from (f"{cell.name} {why}" for why in wheels)
    for name, own in grouped(cells, lambda cell: cell.stack).items():
        ran = {(cell.arch, cell.provenance.suite_revision, cell.provenance.plugin_revision) for cell in own}
        if len(ran) > 1 or len({cell.variant for cell in own}) < len(own):
            yield f"the cells of {name} differ in architecture, chip, tests or plugin"
    builds = {cell.provenance.wheel_sha256 or cell.provenance.wheel for cell in cells} - {None}
    if built_from and len(builds) != 1:
        yield f"--built-from names one wheel's commit, and it ran {len(builds)} wheels from files"


def _unfit(cell: Cell, stack: Stack, now: Mapping[str, str]) -> Iterator[str]:
    record = cell.provenance
    # Any other stack may be hard to run again, so it is taken, and shown as out of date.
    changed = _differing(_inputs_of(cell, now), now) if stack.default else ()
    if not cell.evidence.runs_kernels:
        yield "ran no kernel"
    if cell.filtered or record.deselected:
        yield "ran only a part of the suite"
    if record.suite != "bundled" or SUITE in changed:
        yield "ran other tests than today's"
    if record.full:
        yield "ran with --full, so its count of passes would not compare with the others'"
    if _PLUGIN in changed:
        yield "ran another plugin than today's"
    if record.executor not in (None, "auto"):
        yield f"ran with --executor {record.executor}"
    if cell.status not in (Status.PASS, Status.PARTIAL):
        first = next((f", first in {test.id}" for test in cell.tests if test.verdict is Verdict.UNEXPECTED), "")
        yield f"is `{cell.status}` under today's expectations{first}"


def _unfit_release(cell: Cell, stack: Stack) -> Iterator[str]:
    locked = {line.partition(" ")[0] for line in _locked(stack)}
    if cell.pins != stack.pins or (locked and not cell.provenance.locked):
        yield "did not run the locked stack of matrix.toml"
    for name, version in cell.provenance.installed.items() if locked else ():
        if not {f"{name}=={version}", f"{name}=={public_version(name, version)}"} & locked:
            yield f"ran {name} {version}, which is not in today's lock"


def _unfit_build(cell: Cell, stack: Stack, built_from: str | None) -> Iterator[str]:
    if stack.default or not cell.pins or replace(cell.pins, triton_ascend=stack.pins.triton_ascend) != stack.pins:
        yield "did not run the locked stack of matrix.toml"
        return
    version = Version(cell.pins.triton_ascend)
    if version.release != Version(stack.pins.triton_ascend).release:
        yield f"ran a build of {version}, which is not one of {stack.pins.triton_ascend}"
    if not built_from:
        yield f"ran the file {cell.provenance.wheel}, so give the commit of its source with --built-from"
        return
    # triton-ascend's build writes its commit into the version.
    stamped = re.search(r"git([0-9a-f]{7,})", version.local or "")
    if stamped and not (built_from.startswith(stamped[1]) or stamped[1].startswith(built_from)):
        yield f"ran a build that says it is of commit {stamped[1]}, not of {built_from}"

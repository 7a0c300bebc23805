"""The record of what a cell is, written before it runs."""

import functools
import hashlib
import importlib.metadata
import os
import platform
import shlex
from dataclasses import replace
from pathlib import Path

import ascend_matrix_plugin
from ascend_matrix.checks.environment import Environment, wheel_hashes
from ascend_matrix.cli import VIA_NOX
from ascend_matrix.files import digest_of
from ascend_matrix.index import variables_without_secrets, without_secrets
from ascend_matrix.plan.cells import PlannedCell
from ascend_matrix.results.record.records import Evidence, Provenance, RawCell, Severity, Status
from ascend_matrix.run.request import RunRequest, Use, command_words
from ascend_matrix.run.setting import Setting
from ascend_matrix_plugin.shared.cache import source_digest
from ascend_matrix_plugin.shared.cell_spec import DEFAULT_CHIP


def _release(cell: PlannedCell) -> str:
    # Under `cuda` there is no triton-ascend, and its flags do nothing.
    return cell.stack.pins.triton_ascend or "0.0"


def effective_variables(request: RunRequest, cell: PlannedCell) -> dict[str, str | None]:
    return dict.fromkeys(request.variant_variables) | cell.variant.variables(_release(cell))


def _rerun(request: RunRequest, cell: PlannedCell, evidence: Evidence) -> str:
    alone = replace(request.narrowed([cell]), pytest_args=())
    if evidence is Evidence.NPU or evidence.on_cpu:
        alone = replace(alone, evidence=evidence.value)
    command = ["nox", "-s", alone.verb, "--"] if os.environ.get(VIA_NOX) else ["ascend-matrix", alone.verb]
    words = command_words(alone, Use.RERUN_ON_CPU if evidence.on_cpu else Use.RERUN_ON_CHIPS)
    return without_secrets(shlex.join([*command, *words]))


@functools.cache
def _sha256(wheel: Path) -> str:
    return hashlib.sha256(wheel.read_bytes()).hexdigest()


def _builds(environment: Environment) -> dict[str, str]:
    """The stack's wheels, and copies of a local project, which can change under one version."""
    origins = {name: found.read_text("direct_url.json") or "" for name, found in environment.metadata.items()}
    copies = [name for name, origin in origins.items() if '"file://' in origin and '"editable"' not in origin]
    digests = {name: digest_of(sorted(environment.wheel_files(name).items())) for name in copies}
    return digests | wheel_hashes(environment)


def unstarted(request: RunRequest, cell: PlannedCell, reason: str, status: Status = Status.NOT_RUN) -> RawCell:
    """A cell in which nothing has run."""
    return RawCell(
        stack=cell.stack.id,
        variant=cell.variant.name,
        chip=cell.chip or DEFAULT_CHIP,
        arch=platform.machine(),
        evidence=Evidence.NONE,
        stopped=status,
        reason=without_secrets(reason),
        pins=cell.stack.pins,
        default_variant=cell.variant.is_default_of(_release(cell)),
        filtered=request.filtered,
        provenance=Provenance(
            wheel=cell.stack.wheel.name if cell.stack.wheel else None,
            wheel_sha256=_sha256(cell.stack.wheel) if cell.stack.wheel else None,
            candidate=cell.stack.pins.triton_ascend if request.is_candidate(cell.stack) else None,
            sample=request.sample,
            only_failed=request.only is not None,
            only_affected=request.only_affected,
            variables=variables_without_secrets(effective_variables(request, cell)),
            launch_options=cell.variant.launch_options(),
            suite="bundled" if request.suite.is_bundled else str(request.suite.path),
            pytest_args=tuple(map(without_secrets, request.pytest_args)),
            full=request.full,
            rerun=_rerun(request, cell, Evidence.NONE),
            plugin_revision=source_digest(ascend_matrix_plugin),
            runner=importlib.metadata.version("ascend-matrix"),
        ),
    )


def with_paths_of(request: RunRequest, cell: PlannedCell, header: RawCell) -> RawCell:
    """A cell's record from another machine, naming the files as `request` does."""
    own = unstarted(request, cell, "").provenance
    rerun, commit = _rerun(request, cell, header.evidence), request.suite.commit()
    record = replace(header.provenance, suite=own.suite, pytest_args=own.pytest_args, rerun=rerun, suite_commit=commit)
    return replace(header, provenance=record)


def starting(request: RunRequest, cell: PlannedCell, setting: Setting) -> RawCell:
    """A cell as it stands before its tests: `broken` if a check says so, else still to be judged."""
    broken = [check.message for check in setting.checks if check.severity is Severity.BROKEN]
    flagged = [check.message for check in setting.checks if check.severity in (Severity.WARNING, Severity.INCOMPATIBLE)]
    blank = unstarted(request, cell, "")
    return replace(
        blank,
        chip=setting.chip,
        evidence=Evidence.NONE if broken else setting.evidence,
        compiler=None if broken else setting.compilers.label,
        stopped=Status.BROKEN if broken else None,
        reason=" ".join(broken) or None,
        warnings=(*flagged, *setting.built.warnings, *setting.compilers.warnings),
        checks=setting.checks,
        provenance=replace(
            blank.provenance,
            installed=setting.environment.distributions,
            wheel_hashes=_builds(setting.environment),
            locked=setting.built.locked,
            driver=setting.driver,
            executor=request.executor if setting.evidence is Evidence.HOST else None,
            suite_revision=request.suite.revision(),
            suite_commit=request.suite.commit(),
            rerun=_rerun(request, cell, setting.evidence),
        ),
    )

"""What must be the same for results to be continued."""

import os
from dataclasses import asdict, replace
from pathlib import Path

from ascend_matrix.errors import UsageError
from ascend_matrix.results.record.records import RawCell
from ascend_matrix.run import provenance
from ascend_matrix.run.cell_folder import CellFolder
from ascend_matrix.run.request import RunRequest
from ascend_matrix.terminal import say
from ascend_matrix_plugin.shared.project_files import MOST_FILES, changed_file, fingerprint, note_project

# The first release did not record these.
_ADDED_LATER = ("the wheel's sha256", "the executor")
_HOW = "Restore it, or start a new run without --resume."


def _asked(cell: RawCell) -> dict[str, object]:
    record = cell.provenance
    return {
        **{name.replace("_", "-"): version for name, version in (asdict(cell.pins) if cell.pins else {}).items()},
        "the wheel": record.wheel,
        "the wheel's sha256": record.wheel_sha256,
        "--sample": record.sample,
        "the suite": record.suite,
        "the suite's revision": record.suite_revision,
        "the pytest arguments": record.pytest_args,
        "--full": record.full,
        "the variant's variables": record.variables,
        "the launch options": record.launch_options,
        "the architecture": cell.arch,
    }


def _found(cell: RawCell) -> dict[str, object]:
    return {
        "the evidence": cell.evidence.value,
        "the chip": cell.chip,
        "the compiler": cell.compiler,
        "the executor": cell.provenance.executor,
        **{f"the version of {name}": version for name, version in cell.provenance.installed.items()},
        **{f"the build of {name}": build for name, build in cell.provenance.wheel_hashes.items()},
    }


def _difference(cell: RawCell, before: dict[str, object], now: dict[str, object]) -> str | None:
    for what, value in before.items():
        if value != now.get(what) and not (value is None and what in _ADDED_LATER):
            return (
                f"Cannot resume {cell.stack}/{cell.variant}: {what} was {value!r} and is now {now.get(what)!r}. {_HOW}"
            )
    return None


def refusal(earlier: RawCell, now: RawCell) -> str | None:
    return _difference(earlier, _asked(earlier) | _found(earlier), _asked(now) | _found(now))


def prepare(request: RunRequest, out: Path) -> None:
    """At the start of a new run. The bundled suite's revision covers all of its files already."""
    suite, judged_anew = request.suite, [request.config, *filter(None, [request.expectations])]
    if not suite.is_bundled and not note_project([suite.root, suite.project], out, apart=judged_anew):
        say(f"{suite.project} has over {MOST_FILES:,} files. --resume checks that many, and those that tests read.")


def reopen(request: RunRequest, out: Path) -> None:
    """Refuse before anything is installed or changed, as far as that can be known by then."""
    revision = request.suite.revision()
    folders = [CellFolder(out, cell) for cell in request.cells]
    for cell, folder in zip(request.cells, folders, strict=True):
        earlier = folder.read() if folder.passes() else None
        if earlier is None:
            continue
        now = provenance.unstarted(request, cell, "")
        now = replace(now, provenance=replace(now.provenance, suite_revision=revision))
        why = _difference(earlier, _asked(earlier), _asked(now))
        if why:
            raise UsageError(why)
        for name, content in earlier.provenance.project_files.items():
            path = Path(os.path.normpath(request.suite.root / name))
            if fingerprint(path) != content:
                raise UsageError(f"Cannot resume: the tests that have run used {path}, which has changed since. {_HOW}")
    changed = changed_file(out)
    if changed:
        raise UsageError(f"Cannot resume: {changed} has changed since the run began. {_HOW}")
    ours = {folder.path for folder in folders}
    stray = sorted({path.parent for path in out.glob("logs/*/*/pass-*")} - ours)
    if stray:
        raise UsageError(
            f"Cannot resume: {stray[0]} holds results of a cell that this run does not have. "
            "Resume without --stack, --variant and --chip, or start a new run without --resume."
        )
    for folder in folders:
        folder.done.unlink(missing_ok=True)

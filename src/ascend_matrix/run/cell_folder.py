"""A cell's folder of logs, which holds all that is known of it at any moment.

`cell.json` is the cell without its tests. Each start of pytest adds a `pass-N` folder of events.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from ascend_matrix.checks.flags import as_it_ran
from ascend_matrix.files import replace_file
from ascend_matrix.plan.cells import PlannedCell
from ascend_matrix.plan.names import file_name
from ascend_matrix.report.text import plural
from ascend_matrix.results.record.records import Evidence, Outcome, RawCase, RawCell, Status
from ascend_matrix.results.record.store import dump_cell, load_raw_cell
from ascend_matrix.run.events import Pass, read_pass
from ascend_matrix_plugin.shared.torch_npu_note import TorchNpuNote


@dataclass(frozen=True)
class Tally:
    collected: dict[str, str] | None
    attempts: dict[str, list[RawCase]]
    # Failures of a full disk or a download. They say nothing about the test or file, which --resume must run again.
    spoiled: dict[str, RawCase]

    @property
    def missing(self) -> list[str]:
        return [test for test in {**(self.collected or {}), **self.spoiled} if test not in self.attempts]

    @property
    def complete(self) -> bool:
        return self.collected is not None and not self.missing

    def tests(self) -> tuple[RawCase, ...]:
        collected = self.collected or {}
        found = dict(self.spoiled)
        found |= {test: _last(attempts) for test, attempts in self.attempts.items()}
        return tuple(
            found.get(test) or _not_run(test, collected[test])
            for test in (*collected, *sorted(found.keys() - collected.keys()))
        )


def _last(attempts: list[RawCase]) -> RawCase:
    history = [attempt.as_attempt() for attempt in attempts]
    return replace(attempts[-1], attempts=tuple(history)) if len(attempts) > 1 else attempts[0]


def _not_run(test: str, feature: str) -> RawCase:
    message = "collected, but the run ended before it had a result; --resume runs it"
    return RawCase(id=test, feature=feature, outcome=Outcome.NOT_RUN, message=message)


class CellFolder:
    def __init__(self, out: Path, cell: PlannedCell) -> None:
        self.relative = "/".join(["logs", file_name(cell.stack.id), "@".join(map(file_name, cell.parts[1:]))])
        self._variant = cell.variant
        self.path = out / self.relative
        self.log = self.path / "pytest.log"
        # Present once this run has nothing more to do for the cell.
        self.done = self.path / "done"

    def header(self) -> RawCell | None:
        path = self.path / "cell.json"
        return load_raw_cell(path) if path.exists() else None

    def write_header(self, cell: RawCell) -> None:
        replace_file(self.path / "cell.json", dump_cell(replace(cell, logs=self.relative)))
        self.log.touch()

    def passes(self) -> list[Path]:
        return sorted(self.path.glob("pass-*"))

    def new_pass(self) -> Path:
        folder = self.path / f"pass-{len(self.passes()) + 1:04}"
        folder.mkdir()
        return folder

    def tally(self) -> Tally:
        return _tally(map(read_pass, self.passes()))

    def read(self) -> RawCell | None:
        """The header with all that its passes add to it."""
        header = self.header()
        if header is None:
            return None
        passes = [read_pass(folder) for folder in self.passes()]
        files = {name: content for one in reversed(passes) for name, content in one.project_files.items()}
        deselected = max((one.deselected for one in passes), default=0)
        unasked = list(dict.fromkeys(option for one in passes for option in one.filters))
        cell = replace(
            header,
            tests=_tally(passes).tests(),
            filtered=header.filtered or bool(deselected or unasked),
            warnings=(*header.warnings, *_filter_warning(unasked, 0 if header.provenance.pytest_args else deselected)),
            pytest_status=passes[-1].status if passes else None,
            provenance=replace(header.provenance, project_files=files, deselected=deselected),
        )
        return as_it_ran(_with_torch_npu(cell, self.passes()), self._variant, self.passes())


def _with_torch_npu(cell: RawCell, passes: list[Path]) -> RawCell:
    notes = list(filter(None, map(TorchNpuNote.read, passes)))
    if not notes:
        return cell
    if notes[-1].ran is None:
        stopped = replace(cell, evidence=Evidence.NONE, compiler=None, tests=())
        return replace(stopped, stopped=Status.BROKEN, reason=notes[-1].reason)
    # A resume may have had another choice, and the weaker one counts.
    note = next((note for note in notes if note.ran == "stand-in"), notes[-1])
    return replace(cell, torch_npu_ran=note.ran, warnings=(*cell.warnings, *filter(None, [note.reason])))


def _tally(passes: Iterable[Pass]) -> Tally:
    collected: dict[str, str] | None = None
    attempts: dict[str, list[RawCase]] = defaultdict(list)
    spoiled: dict[str, RawCase] = {}
    for one in passes:
        spoiled = {test: result for test, result in spoiled.items() if test not in one.imported}
        if one.collected is not None:
            collected = (collected or {}) | one.collected
        for result in (*one.results.values(), *_imported_at_last(one, attempts)):
            if result.outcome is Outcome.NOT_RUN:
                spoiled[result.id] = result
            else:
                attempts[result.id].append(result)
    return Tally(collected, dict(attempts), spoiled)


def _filter_warning(options: list[str], deselected: int) -> Iterator[str]:
    dropped = f"dropped {plural(deselected, 'test')}" if deselected else "filter the tests"
    if options:
        yield f"The suite's own pytest settings {dropped}: {', '.join(options)}."
    elif deselected:
        yield f"A plugin or a conftest.py {dropped}."


def _imported_at_last(one: Pass, earlier: dict[str, list[RawCase]]) -> list[RawCase]:
    """Files that failed to import before, and did import in this pass."""
    return [
        RawCase(id=file, feature=file, outcome=Outcome.PASSED)
        for file in sorted(one.imported & earlier.keys() - one.results.keys())
        if earlier[file][-1].outcome is not Outcome.PASSED
    ]

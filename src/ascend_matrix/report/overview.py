"""Everything that the reports say about a run, worked out once."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from ascend_matrix.report.accuracy import Function, functions_of
from ascend_matrix.report.features import Feature, features_of
from ascend_matrix.report.table import Row, rows_of, variants_of
from ascend_matrix.report.text import plural, some
from ascend_matrix.results.diagnosis import Finding, find_causes
from ascend_matrix.results.records import Change, Reason, Run, Verdict

FAULTS = {
    "stack": "Faults of the stack",
    "suite": "Faults of the tests or their kernels",
    "unknown": "Cause not identified",
    "lab": "Faults of the lab, which say nothing about the stack",
}
KNOWN = "Known faults of the stacks"


class Overview:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.variants = variants_of(run.cells)
        self.rows = rows_of(run.cells)
        self.measured_rows: list[Row] = [
            row for row in self.rows if any(entry.cell.tests for entry in row.entries.values())
        ]

    @cached_property
    def features(self) -> list[Feature]:
        return features_of(self.measured_rows)

    @cached_property
    def functions(self) -> list[Function]:
        return functions_of(self.measured_rows)

    @cached_property
    def findings(self) -> list[Finding]:
        return find_causes(self.run.cells)

    def findings_by_fault(self, limit: int) -> dict[str, list[Finding]]:
        """The `limit` most urgent findings, under their headings, with the known ones last."""
        groups: dict[str, list[Finding]] = {title: [] for title in (*FAULTS.values(), KNOWN)}
        for finding in self.findings[:limit]:
            groups[KNOWN if finding.verdict is Verdict.KNOWN else FAULTS[finding.diagnosis.fault]].append(finding)
        return {title: group for title, group in groups.items() if group}

    def reach(self, finding: Finding) -> str:
        """Such as "12 tests of tl.cumprod in 4 cells"."""
        tests = f"{plural(len(finding.tests), 'test')} of {some(finding.features, 4)} in " if finding.tests else ""
        return tests + plural(len(finding.cells), "cell")

    def stacks(self, finding: Finding) -> list[str]:
        return list(dict.fromkeys(self.run.cells[index].stack for index in finding.cells))


@dataclass(frozen=True)
class Statement:
    """Changes, or reasons of a verdict, that read the same."""

    message: str
    feature: str | None
    tests: list[str]
    cells: list[str]

    @property
    def reach(self) -> str:
        parts = [plural(len(names), noun) for names, noun in ((self.tests, "test"), (self.cells, "cell")) if names]
        return " in ".join(parts)


def the_rest(left_out: Sequence[Statement]) -> str:
    """Stand for statements that there is no room for, without hiding which features they are about."""
    features = dict.fromkeys(statement.feature for statement in left_out if statement.feature)
    return f"and {len(left_out):,} more" + (f", about {some(features, 300)}" if features else "")


def statements(items: Iterable[Change | Reason]) -> dict[str, list[Statement]]:
    """Group by kind, then by message."""
    groups: dict[str, dict[str, list[Change | Reason]]] = defaultdict(lambda: defaultdict(list))
    for item in items:
        groups[str(item.kind)][item.message].append(item)
    return {
        kind: [
            Statement(
                message,
                alike[0].feature,
                list(dict.fromkeys(item.test for item in alike if item.test)),
                list(dict.fromkeys(cell for item in alike for cell in item.cells)),
            )
            for message, alike in sorted(by_message.items())
        ]
        for kind, by_message in groups.items()
    }

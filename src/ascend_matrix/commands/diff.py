"""`diff`: compare two runs, or two stacks of a run or of the results that ship with the package."""

import argparse
import contextlib
from dataclasses import replace
from pathlib import Path

from ascend_matrix.commands.sides import load_side, stack_of
from ascend_matrix.errors import UsageError
from ascend_matrix.report.terminal.summary import print_diff
from ascend_matrix.report.text import plural
from ascend_matrix.results.compare.diff import diff_pairs
from ascend_matrix.results.compare.pairing import pair_cells
from ascend_matrix.results.record.records import Cell, Run
from ascend_matrix.results.record.shipped import Recording, load_recording
from ascend_matrix.run.output import LATEST, claimed
from ascend_matrix.terminal import say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("before", metavar="A", help="a results folder, FOLDER:STACK, or a stack of --results or of the shipped results")
    add("after", metavar="B", help="likewise; the changes are from A to B")
    add("--results", type=Path, metavar="DIR", help=f"default: {LATEST} if it has both, else the shipped results")
    add("--out", type=Path, metavar="DIR", help="also write B's reports there, with the changes")
    add("--verbose", action="store_true", help="print every change")


def run(args: argparse.Namespace) -> int:
    before, after = _sides(args)
    pairs = pair_cells(before.cells, after.cells, {})
    diff = diff_pairs(pairs, before=_named(before, args.before), after=_named(after, args.after))
    if args.out:
        # Importing it takes as long as all the rest.
        from ascend_matrix.commands.report import publish

        with claimed(args.out) as out:
            publish(replace(after, gate=None, diff=diff), out, args.verbose, before.cells)
    else:
        print_diff(diff, verbose=args.verbose, after=after.cells)
    return 0


def _named(side: Run, typed: str) -> str:
    """The id of a stack would pass a build from source off as the vendor's wheel."""
    return next((cell.stack_label for cell in side.cells if cell.short_commit and not _is_folder(typed)), typed)


def _sides(args: argparse.Namespace) -> list[Run]:
    """Two names are looked up in one place, since the stacks of two runs may have run different tests."""
    texts = args.before, args.after
    try:
        return [load_side(text, args.results or LATEST, args.out) for text in texts]
    except UsageError as error:
        if args.results:
            raise
        recording = load_recording()
        with contextlib.suppress(UsageError):
            sides = [_shipped_or_folder(text, Run(cells=recording.cells), args.out) for text in texts]
            shipped = [side.cells[0] for side, text in zip(sides, texts, strict=True) if not _is_folder(text)]
            say("From the shipped results:")
            for cell in shipped:
                say(f"  {_origin(cell, recording)}")
            return _common_part(*sides) if len(shipped) == len(sides) else sides
        stacks = ", ".join(dict.fromkeys(cell.stack for cell in recording.cells))
        raise UsageError(f"{error} The shipped results have: {stacks}.") from None


def _is_folder(text: str) -> bool:
    return ":" in text or Path(text).exists()


def _shipped_or_folder(text: str, shipped: Run, out: Path | None) -> Run:
    return load_side(text, LATEST, out) if _is_folder(text) else stack_of(shipped, text, "stack")


def _origin(cell: Cell, recording: Recording) -> str:
    origin = recording.origins[cell.stack]
    wheel = ", and not the vendor's wheel" if cell.short_commit else ""
    age = f" It is out of date: it ran suite {origin.suite}." if origin.outdated_by else ""
    return f"{cell.stack_label}{wheel}: recorded on {origin.date} with {cell.evidence} evidence.{age}"


def _common_part(before: Run, after: Run) -> list[Run]:
    """A variant or a test that only one side was given is no change of the stack."""
    sides = before, after
    variants = [{cell.variant for cell in side.cells} for side in sides]
    tests = [{test.id for cell in side.cells for test in cell.tests} for side in sides]
    shared_variants, shared_tests = set.intersection(*variants), set.intersection(*tests)
    left_out = sorted(variants[0] ^ variants[1])
    if tests[0] != tests[1]:
        left_out.append(plural(len(tests[0] ^ tests[1]), "test"))
    if left_out:
        say(f"Not compared, since only one side ran them: {', '.join(left_out)}.")

    def narrowed(cell: Cell) -> Cell:
        return replace(cell, tests=tuple(test for test in cell.tests if test.id in shared_tests))

    kept = ([cell for cell in side.cells if cell.variant in shared_variants] for side in sides)
    return [Run(cells=tuple(map(narrowed, cells))) for cells in kept]

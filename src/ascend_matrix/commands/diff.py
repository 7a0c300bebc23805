"""`diff`: compare two runs, or two stacks of a run or of the results that ship with the package."""

import argparse
import contextlib
from dataclasses import replace
from pathlib import Path

from ascend_matrix.commands.sides import load_side, stack_of
from ascend_matrix.errors import UsageError
from ascend_matrix.report.terminal.summary import print_diff
from ascend_matrix.results.compare.diff import diff_pairs
from ascend_matrix.results.compare.pairing import pair_cells
from ascend_matrix.results.record.records import Run
from ascend_matrix.results.record.shipped import load_recording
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
    diff = diff_pairs(pair_cells(before.cells, after.cells, {}), before=args.before, after=args.after)
    if args.out:
        # Importing it takes as long as all the rest.
        from ascend_matrix.commands.report import publish

        with claimed(args.out) as out:
            publish(replace(after, gate=None, diff=diff), out, args.verbose, before.cells)
    else:
        print_diff(diff, verbose=args.verbose, after=after.cells)
    return 0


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
            cell = recording.cells[0]
            say(f"From the shipped results, recorded on {recording.date} with {cell.evidence} evidence.")
            return sides
        stacks = ", ".join(dict.fromkeys(cell.stack for cell in recording.cells))
        raise UsageError(f"{error} The shipped results have: {stacks}.") from None


def _shipped_or_folder(text: str, shipped: Run, out: Path | None) -> Run:
    return load_side(text, LATEST, out) if ":" in text or Path(text).exists() else stack_of(shipped, text, "stack")

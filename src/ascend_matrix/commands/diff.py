"""`diff`: compare two runs, or two stacks of one run."""

import argparse
from dataclasses import replace
from pathlib import Path

from ascend_matrix.commands import options
from ascend_matrix.commands.report import publish
from ascend_matrix.errors import UsageError
from ascend_matrix.plan.names import pick
from ascend_matrix.report.terminal.summary import print_diff
from ascend_matrix.results.compare.diff import diff_pairs
from ascend_matrix.results.compare.pairing import pair_cells
from ascend_matrix.results.judge.merge import select_cells
from ascend_matrix.results.record.folders import load_source
from ascend_matrix.results.record.records import Run
from ascend_matrix.run.output import LATEST, claimed


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("before", metavar="A", help="a results folder, FOLDER:STACK, or a stack of --results")
    parser.add_argument("after", metavar="B", help="likewise; the changes are from A to B")
    parser.add_argument("--results", type=Path, default=LATEST, metavar="DIR", help=f"default: {LATEST}")
    parser.add_argument("--out", type=Path, metavar="DIR", help="also write B's reports there, with the changes")
    options.add_verbose_option(parser)


def run(args: argparse.Namespace) -> int:
    before, after = _load(args.before, args), _load(args.after, args)
    diff = diff_pairs(pair_cells(before.cells, after.cells, {}), before=args.before, after=args.after)
    if args.out:
        with claimed(args.out) as out:
            publish(replace(after, gate=None, diff=diff), out, args.verbose, before.cells)
    else:
        print_diff(diff, verbose=args.verbose)
    return 0


def _load(text: str, args: argparse.Namespace) -> Run:
    if Path(text).exists():
        return load_source(Path(text), args.out)
    folder, _, name = text.rpartition(":")
    source = Path(folder) if folder else args.results
    if not source.exists():
        raise UsageError(
            f"{text} is no results folder, and {source} is not there to hold such a stack. Check the path."
        )
    whole = load_source(source, args.out)
    stacks = {cell.stack: cell.stack for cell in whole.cells}
    return select_cells(whole, [pick(name, stacks, f"folder, or stack of {source}")])

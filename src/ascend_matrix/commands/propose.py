"""`propose`: print expectations.toml entries for a run's unexpected failures, or bounds for its known ones."""

import argparse
from pathlib import Path

from ascend_matrix.results.advise.propose import propose, with_bounds
from ascend_matrix.results.record.store import load_run
from ascend_matrix.run.output import LATEST
from ascend_matrix.terminal import say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("results", nargs="*", type=Path, default=[LATEST], help=f"results folders; default: {LATEST}")
    parser.add_argument(
        "--bound", type=Path, metavar="FILE", help="print this expectations.toml with the bounds that it lacks"
    )


def run(args: argparse.Namespace) -> int:
    cells = [cell for folder in args.results for cell in load_run(folder).cells]
    if args.bound:
        print(with_bounds(args.bound, cells), end="")
        return 0
    proposal = propose(cells)
    print(proposal, end="")
    say(
        "Trace each failure to the stack, and write its reason, before you add it to expectations.toml."
        if proposal
        else "No test failed unexpectedly, so there is nothing to propose."
    )
    return 0

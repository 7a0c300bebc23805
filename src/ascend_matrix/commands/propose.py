"""`propose`: print expectations.toml entries for a run's unexpected failures."""

import argparse
from pathlib import Path

from ascend_matrix.results.propose import propose
from ascend_matrix.results.store import load_run
from ascend_matrix.run.output import LATEST
from ascend_matrix.terminal import say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("results", nargs="?", type=Path, default=LATEST, help=f"a results folder; default: {LATEST}")


def run(args: argparse.Namespace) -> int:
    proposal = propose(load_run(args.results).cells)
    print(proposal, end="")
    say(
        "Trace each failure to the stack, and write its reason, before you add it to expectations.toml."
        if proposal
        else "No test failed unexpectedly, so there is nothing to propose."
    )
    return 0

"""`merge`: join the results folders of several hosts or shards."""

import argparse
from pathlib import Path

from ascend_matrix.commands.report import publish
from ascend_matrix.errors import UsageError
from ascend_matrix.results.folders import load_source
from ascend_matrix.results.merge import inconsistencies, join_runs, missing_cells
from ascend_matrix.results.verdicts import exit_status
from ascend_matrix.run.output import claimed


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("results", nargs="+", type=Path, help="results folders")
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: a new folder in results/")


def run(args: argparse.Namespace) -> int:
    joined = join_runs({str(path): load_source(path, args.out) for path in args.results})
    if conflicts := inconsistencies(joined.cells):
        told = "; ".join(f"{conflict.message} (compare {' and '.join(conflict.cells)})" for conflict in conflicts)
        raise UsageError(f"The folders conflict: {told}. Leave one out, or run it again.")
    with claimed(args.out) as out:
        publish(joined, out)
    return 1 if missing_cells(joined) else exit_status(joined, npu_required=False)

"""`merge`: join the results folders of several hosts or shards, or of a run and its `--failed` reruns."""

import argparse
from dataclasses import replace
from pathlib import Path

from ascend_matrix.commands import options
from ascend_matrix.commands.report import publish
from ascend_matrix.errors import UsageError
from ascend_matrix.results.judge.merge import inconsistencies, join_runs
from ascend_matrix.results.judge.reasons import exit_status
from ascend_matrix.results.record.folders import load_source
from ascend_matrix.run.output import claimed


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("results", nargs="+", type=Path, help="results folders")
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: a new folder in results/")
    options.add_options(parser, "strict", "verbose")


def run(args: argparse.Namespace) -> int:
    joined = join_runs({str(path): load_source(path, args.out) for path in args.results})
    conflicts = inconsistencies(joined.cells)
    if conflicts:
        told = "; ".join(f"{conflict.message} (compare {' and '.join(conflict.cells)})" for conflict in conflicts)
        raise UsageError(f"The folders conflict: {told}. Leave one out, or run it again.")
    joined = replace(joined, strict=joined.strict or args.strict)
    with claimed(args.out) as out:
        publish(joined, out, args.verbose)
    return exit_status(joined)

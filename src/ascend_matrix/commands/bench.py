"""`bench`: the speed and memory targets, as ratios measured in one run."""

import argparse

from ascend_matrix.commands.checkout import run_module


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help="executor, reports, startup, time_to_table; default: all"
    )


def run(args: argparse.Namespace) -> int:
    return run_module("benchmarks", *args.names)

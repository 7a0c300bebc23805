"""`selftest`: this project's own tests."""

import argparse

from ascend_matrix.commands.checkout import run_module


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="*", metavar="PATH", help="default: all; pytest's options go after --")


def run(args: argparse.Namespace) -> int:
    spread = ["-n", "auto", "--maxprocesses=4", "--dist=loadfile"]
    return run_module("pytest", "--import-mode=importlib", *spread, *(args.paths or ["selftests"]), *args.pytest_args)

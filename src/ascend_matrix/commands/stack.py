"""`stack ID`: the matrix of one stack."""

import argparse

from ascend_matrix.commands import matrix


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help="as `nox -l` or `ascend-matrix plan` lists it")
    matrix.add_arguments(parser)


def run(args: argparse.Namespace) -> int:
    args.stack = [args.id, *args.stack]
    return matrix.run(args)

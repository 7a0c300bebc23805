"""`matrix`: run the cells, print the table and write the reports."""

import argparse
from dataclasses import replace

from ascend_matrix.commands import again, options
from ascend_matrix.errors import UsageError
from ascend_matrix.report.terminal import print_run
from ascend_matrix.results.verdicts import exit_status
from ascend_matrix.run.matrix import Executor, Interrupted, run_matrix
from ascend_matrix.run.request import RunRequest
from ascend_matrix.run.schedule import run_sessions
from ascend_matrix.terminal import say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_run_options(parser)
    again.add_arguments(parser)
    parser.add_argument("--triton-ascend", metavar="VERSION|WHEEL", help="use this one in every chosen stack")


def run(args: argparse.Namespace) -> int:
    return run_and_print(again.continued(args, _request), run_sessions)


def _request(args: argparse.Namespace) -> RunRequest:
    request = options.request_from(args)
    if not request.stacks:
        raise UsageError(f"Every stack of {request.config} has default = false. Add --all, or name one with --stack.")
    if args.triton_ascend:
        return replace(request, stacks=tuple(stack.with_triton_ascend(args.triton_ascend) for stack in request.stacks))
    return request


def run_and_print(request: RunRequest, execute: Executor) -> int:
    if request.only is not None and not request.cells:
        say("No test failed in that run, so there is nothing to rerun.")
        return 0
    try:
        result = run_matrix(request, execute)
    except Interrupted as interruption:
        result = interruption.run
    print_run(result)
    return exit_status(result, npu_required=request.evidence == "npu")

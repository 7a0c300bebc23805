"""`matrix`: run the cells, print the table and write the reports."""

import argparse
import contextlib
import shlex
from collections.abc import Iterator
from dataclasses import replace

from ascend_matrix.commands import again, options
from ascend_matrix.errors import UsageError
from ascend_matrix.fleet.executor import on_ray
from ascend_matrix.report.terminal.summary import print_run
from ascend_matrix.results.judge.reasons import exit_status
from ascend_matrix.run.as_options import near
from ascend_matrix.run.matrix import Executor, Interrupted, run_matrix
from ascend_matrix.run.output import LATEST
from ascend_matrix.run.request import RunRequest, stored_request
from ascend_matrix.run.schedule import run_sessions
from ascend_matrix.run.standing import Standing
from ascend_matrix.terminal import say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_run_options(parser)
    options.add_strict_option(parser)
    options.add_verbose_option(parser)
    again.add_arguments(parser)
    parser.add_argument("--triton-ascend", metavar="VERSION|WHEEL", help="use this one in every chosen stack")
    add_ray_option(parser)


def add_ray_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--ray", metavar="ADDRESS", help="run the cells on this Ray cluster: HOST:PORT, or auto")


def run(args: argparse.Namespace) -> int:
    with executor_for(again.continued(args, _request), args.ray, args.cpus) as (request, execute):
        return run_and_print(request, execute)


@contextlib.contextmanager
def executor_for(
    request: RunRequest, ray_address: str | None, cpus_for_a_cell: int | None
) -> Iterator[tuple[RunRequest, Executor]]:
    """What runs the cells, here or on a cluster, and the request with the CPUs that it has."""
    if ray_address is None:
        yield request, run_sessions
        return
    with on_ray(ray_address, cpus_for_a_cell) as cluster:
        yield cluster.sized(request), cluster.execute


def _request(args: argparse.Namespace) -> RunRequest:
    if args.newest and args.triton_ascend:
        raise UsageError("--newest and --triton-ascend both choose the release. Give one of them.")
    request = options.request_from(args)
    if not request.stacks:
        raise UsageError(f"Every stack of {request.config} has default = false. Add --all, or name one with --stack.")
    if args.triton_ascend:
        return replace(request, stacks=tuple(stack.with_triton_ascend(args.triton_ascend) for stack in request.stacks))
    return request


def run_and_print(request: RunRequest, execute: Executor) -> int:
    earlier = (request.out or LATEST).resolve()
    if request.only is not None and not request.cells:
        say("No test failed in those cells of that run, so there is nothing to rerun. Its exit status stands.")
        asked = replace(stored_request(earlier), strict=request.strict, expectations=request.expectations)
        return exit_status(Standing(asked, earlier).run())
    try:
        result = run_matrix(request, execute)
    except Interrupted as interruption:
        result = interruption.run
    print_run(result, verbose=request.verbose)
    if request.only is not None and not request.resume:
        folders = (max(earlier.glob("earlier/*")), earlier) if request.out else (earlier, LATEST.resolve())
        say(f"To fold this rerun into its run: ascend-matrix merge {shlex.join(str(near(one)) for one in folders)}")
    return exit_status(result)

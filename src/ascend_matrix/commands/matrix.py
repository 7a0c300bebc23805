"""`matrix`: run the cells, print the table and write the reports."""

import argparse
import importlib.util
import os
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
    options.add_strict_option(parser)
    options.add_verbose_option(parser)
    again.add_arguments(parser)
    parser.add_argument("--triton-ascend", metavar="VERSION|WHEEL", help="use this one in every chosen stack")
    parser.add_argument("--ray", metavar="ADDRESS", help="run the cells on this Ray cluster: HOST:PORT, or auto")


def run(args: argparse.Namespace) -> int:
    request = again.continued(args, _request)
    return run_and_print(request, run_sessions) if args.ray is None else _run_on_ray(request, args.ray, args.cpus)


def _run_on_ray(request: RunRequest, address: str, cpus_for_a_cell: int | None) -> int:
    if not importlib.util.find_spec("ray"):
        raise UsageError("--ray needs Ray, in the cluster's own release. Install ascend-matrix with its `ray` extra.")
    # Under `uv run`, Ray would otherwise send the working folder and build an environment from it on every node.
    os.environ["RAY_ENABLE_UV_RUN_RUNTIME_ENV"] = "0"
    from ascend_matrix.fleet import cluster, dispatch, shipment

    packed = shipment.pack(request)
    with cluster.joined(address) as nodes:
        executor = dispatch.RayExecutor(nodes=nodes, shipment=packed, most=cpus_for_a_cell)
        return run_and_print(replace(request, cpus=sum(node.cpus for node in nodes)), executor)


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

"""`matrix`, `stack` and `here`: run the cells, print the table and write the reports."""

import argparse
import importlib.util
import os
import shlex
from dataclasses import replace
from pathlib import Path

from ascend_matrix.checks.environment import inspect_environment
from ascend_matrix.commands import options, resuming
from ascend_matrix.errors import LabError, UsageError
from ascend_matrix.files import near
from ascend_matrix.lab.cann import active_in
from ascend_matrix.plan.cann import CannVersion
from ascend_matrix.plan.stacks import Stack
from ascend_matrix.report.terminal.summary import print_run
from ascend_matrix.report.text import some
from ascend_matrix.results.judge.reasons import exit_status
from ascend_matrix.results.record.records import Run, Verdict
from ascend_matrix.run.changed.selection import select
from ascend_matrix.run.matrix import Interrupted, LoggedRun, run_matrix
from ascend_matrix.run.output import LATEST, RESULTS
from ascend_matrix.run.request import RunRequest, stored_request
from ascend_matrix.terminal import say
from ascend_matrix_plugin.shared import releases
from ascend_matrix_plugin.shared.variables import set_variables


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, verb = parser.add_argument, parser.get_default("verb")
    if verb == "stack":
        add("id", metavar="ID", help="as `nox -l` or `ascend-matrix plan` lists it")
    if verb == "here":
        add("--python", type=Path, metavar="PATH", help="an interpreter, or its environment (default: python3 on PATH)")
        add("--cann", metavar="VERSION", help="default: the active CANN, else the one made for this triton-ascend")
        options.add_run_options(parser, without=("stack", "all", "triton_ascend", "newest", "shard", "ray"))
    else:
        options.add_run_options(parser)
    resuming.add_arguments(parser)


def run(args: argparse.Namespace) -> int:
    if args.verb == "stack":
        args.stack = [args.id, *args.stack]
    args = resuming.with_earlier_options(args)
    existing = _existing_stack(args) if args.verb == "here" else None
    request = resuming.what_is_left(options.request_from(args, existing), args)
    earlier = (request.out or LATEST).resolve()
    if request.only is not None and not request.cells:
        say("No test failed in those cells of that run, so there is nothing to rerun. Its exit status stands.")
        asked = replace(stored_request(earlier), strict=request.strict, expectations=request.expectations)
        return exit_status(LoggedRun(asked, earlier).run())
    nearest = None
    if request.changed is not None and not args.failed:
        nearest, request = _with_affected(request, request.changed)
        if request.affected == ():
            return 0
    try:
        result = (nearest and _failed_run(nearest, args)) or run_where_asked(request, args)
    except Interrupted as interruption:
        result = interruption.run
    print_run(result, verbose=request.verbose)
    if args.failed:
        folders = (max(earlier.glob("earlier/*")), earlier) if request.out else (earlier, LATEST.resolve())
        say(f"To fold this rerun into its run: ascend-matrix merge {shlex.join(str(near(one)) for one in folders)}")
    return exit_status(result)


def _with_affected(request: RunRequest, ref: str) -> tuple[RunRequest | None, RunRequest]:
    """For the tests nearest to the change, if they run first, and for all that it can affect."""
    results = [folder.resolve() for folder in (RESULTS, request.out) if folder]
    selection = select(ref, request.suite, request.pytest_args, results)
    # Shards must all run the same selection.
    first = () if request.shard or (request.resume and request.affected == selection.files) else selection.first
    if request.resume and request.affected != (first or selection.files):
        raise UsageError(f"Cannot resume: --changed {ref} now selects other tests. Start a new run without --resume.")
    say(selection.why)
    if not first:
        return None, replace(request, affected=selection.files)
    return replace(request, affected=first), replace(request, affected=selection.files, resume=False)


def _failed_run(nearest: RunRequest, args: argparse.Namespace) -> Run | None:
    say(f"The nearest run first: {some(nearest.affected or (), 3)}")
    result = run_where_asked(nearest, args)
    if any(test.verdict is Verdict.UNEXPECTED for cell in result.cells for test in cell.tests):
        say("A test among the nearest failed, so the others were not run.")
        return result
    say("None of the nearest failed. Now all the selected tests run.")
    return None


def run_where_asked(request: RunRequest, args: argparse.Namespace) -> Run:
    """On this machine, or on the cluster of --ray."""
    if args.ray is None:
        return run_matrix(request)
    if request.debugging:
        raise UsageError("A debugger cannot reach a Ray node. Drop --ray, or pytest's --pdb and --trace.")
    if not importlib.util.find_spec("ray"):
        raise UsageError("--ray needs Ray, in the cluster's own release. Install ascend-matrix with its `ray` extra.")
    # Under `uv run`, Ray would send the working folder and build an environment from it on every node.
    # It reads this as it is imported.
    set_variables({"RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0"})
    from ascend_matrix.fleet.dispatch import run_on_ray

    return run_on_ray(request, args.ray, args.cpus)


def _existing_stack(args: argparse.Namespace) -> Stack:
    if args.extra:
        raise UsageError("`here` installs nothing into your environment. Install it yourself, and drop --with.")
    environment = inspect_environment(args.python or Path("python3"))
    installed = environment.distributions
    if "triton-ascend" in installed:
        pins = environment.pins(_cann(args.cann, installed["triton-ascend"]))
        name = f"ta{pins.triton_ascend}-torch{pins.torch}-cann{pins.cann}"
    elif "triton" in installed:
        pins = environment.pins("")
        name = f"triton{installed['triton']}-torch{pins.torch}"
    else:
        raise UsageError(f"{environment.python} has no triton-ascend. Name the environment that has it with --python.")
    return Stack(id=name, pins=pins, existing=environment.python)


def _cann(named: str | None, release: str) -> str:
    try:
        if named:
            return str(CannVersion.parse(named))
        active = active_in(os.environ)
    except (LabError, ValueError) as error:
        raise UsageError(str(error)) from error
    return str(active.version) if active else releases.of(release).cann

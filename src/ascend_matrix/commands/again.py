"""--resume and --failed: runs that start from an earlier one."""

import argparse
from collections.abc import Callable
from dataclasses import replace

from ascend_matrix import cli
from ascend_matrix.errors import UsageError
from ascend_matrix.results.record.records import FAILURES, Cell, Outcome, Status, Verdict
from ascend_matrix.run.as_options import as_options, verb_of
from ascend_matrix.run.output import LATEST
from ascend_matrix.run.request import RunRequest, stored_request
from ascend_matrix.run.standing import Standing


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_mutually_exclusive_group()
    where = "of the run in --out, or of the latest; options that are left out are taken from that run"
    group.add_argument("--resume", action="store_true", help=f"run only what is missing {where}")
    group.add_argument("--failed", action="store_true", help=f"rerun only the failures {where}")


def continued(args: argparse.Namespace, request_from: Callable[[argparse.Namespace], RunRequest]) -> RunRequest:
    """The request of `args`. Pins and variants are read anew from the configuration, so that a change shows."""
    if not (args.resume or args.failed):
        return request_from(args)
    folder = args.out or LATEST
    earlier = stored_request(folder)
    verb = verb_of(earlier)
    if (verb == "here") != (args.verb == "here"):
        raise UsageError(f"{folder} holds a run of `{verb}`. Continue it with `{verb}`, or name another with --out.")
    inherited = cli.parse([verb, *as_options(replace(earlier, deadline=RunRequest.deadline), portable=False)])
    given = {name: value for name, value in vars(args).items() if value not in (None, [], ()) and value is not False}
    request = request_from(argparse.Namespace(**vars(inherited) | given))
    if not args.chip:
        chips = {stack.id: stack.chips for stack in earlier.stacks}
        request = replace(request, stacks=tuple(replace(s, chips=chips.get(s.id, s.chips)) for s in request.stacks))
    if args.resume:
        return replace(request, out=folder, resume=True, only=earlier.only)
    cells = Standing(replace(earlier, expectations=request.expectations), folder).run().cells
    failures = {planned.name: _failures(cell) for planned, cell in zip(earlier.cells, cells, strict=True)}
    return replace(request, shard=None, only={name: tests for name, tests in failures.items() if tests != ()})


def _failures(cell: Cell) -> tuple[str, ...] | None:
    """None where the fault lies with the cell as a whole, so that all of it must run."""
    failed = tuple(
        test.id
        for test in cell.tests
        if test.outcome in (*FAILURES, Outcome.NOT_RUN) or test.verdict is Verdict.UNEXPECTED
    )
    if not cell.tests or (cell.status is Status.FAIL and cell.reason and not _cut_short(cell)):
        return None
    return failed


def _cut_short(cell: Cell) -> bool:
    return any(test.outcome is Outcome.NOT_RUN for test in cell.tests)

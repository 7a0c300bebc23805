"""--resume and --failed: runs that start from an earlier one."""

import argparse
from collections.abc import Callable
from dataclasses import replace

from ascend_matrix.errors import UsageError
from ascend_matrix.results.records import Outcome, Status
from ascend_matrix.results.verdicts import FAILURES
from ascend_matrix.run.cell_folder import CellFolder
from ascend_matrix.run.output import LATEST
from ascend_matrix.run.request import RunRequest
from ascend_matrix.run.schedule import stored_request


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
    if bool(earlier.stacks[0].existing) != (args.verb == "here"):
        verb = "here" if earlier.stacks[0].existing else "matrix"
        raise UsageError(f"{folder} holds a run of `{verb}`. Continue it with `{verb}`, or name another with --out.")
    inherited = _options_of(earlier)
    given = {name: value for name, value in vars(args).items() if value not in (None, [], ()) and value is not False}
    request = request_from(argparse.Namespace(**{**vars(args), **inherited, **given}))
    if not args.chip:
        chips = {stack.id: stack.chips for stack in earlier.stacks}
        request = replace(request, stacks=tuple(replace(s, chips=chips.get(s.id, s.chips)) for s in request.stacks))
    if args.resume:
        return replace(request, out=folder, resume=True, only=earlier.only)
    failures = {cell.name: _failures(CellFolder(folder, cell)) for cell in earlier.cells}
    return replace(request, shard=None, only={name: tests for name, tests in failures.items() if tests != ()})


def _options_of(earlier: RunRequest) -> dict[str, object]:
    first = earlier.stacks[0]
    same = ("config", "full", "pytest_args", "run_skipped", "evidence", "timeout", "retries", "shard", "lock_dir")
    same += ("executor", "sample", "strict")
    return {name: getattr(earlier, name) for name in same} | {
        "stack": [stack.id for stack in earlier.stacks],
        "variant": [variant.name for variant in earlier.variants],
        "suite": earlier.suite.path,
        "extra": earlier.suite.extra,
        "cann_prefix": earlier.cann_prefixes,
        "python": first.existing,
        "cann": first.pins.cann if first.existing else None,
        "triton_ascend": None if first.lock or first.existing else str(first.wheel or first.pins.triton_ascend),
    }


def _failures(folder: CellFolder) -> tuple[str, ...] | None:
    """None where the cell never got as far as knowing its tests, so that all must run."""
    header, tally = folder.header(), folder.tally()
    if header and header.status is Status.NOT_RUN:
        return ()
    if tally.collected is None or not tally.tests():
        return None
    return tuple(test.id for test in tally.tests() if test.outcome in (*FAILURES, Outcome.NOT_RUN))

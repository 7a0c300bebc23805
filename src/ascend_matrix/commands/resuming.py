"""--resume and --failed, for every verb: the options that are left out are taken from the earlier run."""

import argparse
import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from ascend_matrix.errors import UsageError
from ascend_matrix.files import replace_file
from ascend_matrix.index import without_secrets
from ascend_matrix.results.record.records import FAILURES, Cell, Outcome, Status, Verdict
from ascend_matrix.run.matrix import LoggedRun
from ascend_matrix.run.output import LATEST
from ascend_matrix.run.request import OPTIONS, RunRequest, Use, options_of, stored_request

# These make several runs, so no one request holds their options.
_SERIES = ("qualify", "bisect")
_NOT_KEPT = {"run", "resume", "ray", *(option.name for option in OPTIONS.values() if Use.RESUME not in option.kept)}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_mutually_exclusive_group()
    where = "of the run in --out, or of the latest; options that are left out are taken from that run"
    group.add_argument("--resume", action="store_true", help=f"run only what is missing {where}")
    if parser.get_default("verb") not in _SERIES:
        group.add_argument("--failed", action="store_true", help=f"rerun only the failures {where}")
    parser.set_defaults(failed=False)


def with_earlier_options(args: argparse.Namespace) -> argparse.Namespace:
    """Pins and variants are named, and so read anew from the configuration, where a change then shows."""
    if not (args.resume or args.failed):
        return args
    folder = args.out or LATEST
    kept = {name: value for name, value in _earlier_options(folder, args.verb).items() if name not in _NOT_KEPT}
    given = {name: value for name, value in vars(args).items() if value not in (None, [], ()) and value is not False}
    return argparse.Namespace(**vars(args) | kept | given | {"out": folder if args.resume else args.out})


def _earlier_options(folder: Path, verb: str) -> dict[str, Any]:
    if verb in _SERIES:
        try:
            text = (folder / "logs" / f"{verb}.json").read_bytes()
            return dict(json.loads(text, object_hook=lambda table: Path(table["path"]) if "path" in table else table))
        except (OSError, ValueError, TypeError):
            raise UsageError(f"{folder} holds no `{verb}` to continue. Name its results folder with --out.") from None
    earlier = stored_request(folder)
    if (earlier.verb == "here") != (verb == "here"):
        raise UsageError(
            f"{folder} holds a run of `{earlier.verb}`. Continue it with that, or name another with --out."
        )
    return options_of(earlier, Use.RESUME) | {"pytest_args": earlier.pytest_args}


def keep_options(args: argparse.Namespace, out: Path) -> None:
    """Of a series. Results get published, so this copy has no secrets."""
    kept = {name: value for name, value in vars(args).items() if name not in _NOT_KEPT}
    for name, value in kept.items():
        if isinstance(value, list | tuple):
            kept[name] = [without_secrets(one) if isinstance(one, str) else one for one in value]
    text = json.dumps(kept, default=lambda path: {"path": str(path.absolute())})
    replace_file(out / "logs" / f"{args.verb}.json", text)


def what_is_left(request: RunRequest, args: argparse.Namespace) -> RunRequest:
    """The part of `request` that --resume or --failed asks for; with neither, all of it."""
    if not (args.resume or args.failed):
        return request
    folder = args.out or LATEST
    earlier = stored_request(folder)
    if not args.chip:
        # No option can say that the stacks had different chips.
        chips = {stack.id: stack.chips for stack in earlier.stacks}
        request = replace(request, stacks=tuple(replace(s, chips=chips.get(s.id, s.chips)) for s in request.stacks))
    if request.changed != earlier.changed:
        raise UsageError(f"The run in {folder} did not have this --changed. Drop the option, or start a new run.")
    request = replace(request, affected=earlier.affected)
    if args.resume:
        return replace(request, resume=True, only=earlier.only)
    cells = LoggedRun(replace(earlier, expectations=request.expectations), folder).run().cells
    failures = {planned.name: _failures(cell) for planned, cell in zip(earlier.cells, cells, strict=True)}
    return replace(request, shard=None, only={name: tests for name, tests in failures.items() if tests != ()})


def _failures(cell: Cell) -> tuple[str, ...] | None:
    """None where the fault lies with the cell as a whole, so that all of it must run."""
    cut_short = any(test.outcome is Outcome.NOT_RUN for test in cell.tests)
    if not cell.tests or (cell.status is Status.FAIL and cell.reason and not cut_short):
        return None
    failed = (*FAILURES, Outcome.NOT_RUN)
    return tuple(test.id for test in cell.tests if test.outcome in failed or test.verdict is Verdict.UNEXPECTED)

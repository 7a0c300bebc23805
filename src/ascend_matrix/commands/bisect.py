"""`bisect`: find the first bad one of several wheels or versions, by the tests that regressed."""

import argparse
import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ascend_matrix.commands import options, resuming
from ascend_matrix.commands.qualify import run_in_series, series
from ascend_matrix.envs.candidates import builds_in
from ascend_matrix.errors import UsageError
from ascend_matrix.files import replace_file, user_path
from ascend_matrix.plan.config import Config
from ascend_matrix.report.terminal.summary import print_diff
from ascend_matrix.report.text import visible
from ascend_matrix.report.write import write_reports
from ascend_matrix.results.compare.bisection import Bisection, Sought, narrowed, sought_in
from ascend_matrix.results.compare.diff import diff_pairs
from ascend_matrix.results.compare.gate import rule_on_changes
from ascend_matrix.results.compare.pairing import pair_cells
from ascend_matrix.results.record.folders import adopt_logs
from ascend_matrix.results.record.records import Run
from ascend_matrix.results.record.store import load_run
from ascend_matrix.run.request import RunRequest
from ascend_matrix.terminal import say

ANSWER_FILE = "bisect.json"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "builds", nargs="*", metavar="BUILD", help="versions or wheels, the oldest first; or a folder of wheels"
    )
    parser.add_argument(
        "--regressed-in", type=Path, metavar="DIR", help="run only the tests that block this verdict of `qualify`"
    )
    options.add_run_options(parser, without=("triton_ascend", "strict", "changed"))
    resuming.add_arguments(parser)


def run(args: argparse.Namespace) -> int:
    args = resuming.with_earlier_options(args)
    if args.shard:
        raise UsageError("A bisection cannot be split, since each run follows from the last. Drop --shard.")
    sought = _blockers(args.regressed_in) if args.regressed_in else None
    request = _request(args, options.config_from(args), sought)
    builds = _builds(args.builds, request.stacks[0].pins.python)
    # Every build is checked before any takes its time to run.
    requests = [request.with_triton_ascend(build) for build in builds]
    with series(args) as out:

        def measure(index: int, tests: Sought | None) -> Run:
            return run_in_series(_only(requests[index], tests), args, out, f"logs/build-{index + 1}")

        def tell(index: int, finding: str) -> None:
            say(f"Build {index + 1} of {len(builds)}, {builds[index]}: {finding}")

        bisection = Bisection(len(builds), measure, tell, sought)
        bisection.search()
        return _conclude(bisection, builds, out, args.verbose)


def _blockers(verdict: Path) -> Sought:
    result = load_run(verdict)
    rulings = rule_on_changes(result.diff, result.cells) if result.diff else ()
    sought = sought_in([change for change, blocks in rulings if blocks])
    if sought:
        return sought
    raise UsageError(f"No test regressed in {verdict}. Give the folder of a `qualify` that a test blocked.")


def _request(args: argparse.Namespace, config: Config, sought: Sought | None) -> RunRequest:
    """As `qualify` runs a side, but in one stack unless more are asked for."""
    chosen: dict[str, object] = {"full": True}
    if not args.stack and not args.all:
        chosen["stack"] = [stack.id for stack in config.chosen((), everything=False)[:1]]
    if sought and not (args.stack or args.variant or args.chip):
        stacks, variants, _ = zip(*(name.rsplit("/", 2) for name in sought), strict=True)
        chosen |= {"stack": stacks, "variant": variants}
    request = options.request_from(argparse.Namespace(**vars(args) | chosen))
    if not _only(request, sought).cells:
        raise UsageError(f"No test of {args.regressed_in} regressed in the chosen cells. Check --stack and --variant.")
    return request


def _only(request: RunRequest, sought: Sought | None) -> RunRequest:
    if sought is None:
        return request
    # A planned cell's name has no chip where any would do.
    by_plan = {name.rpartition("/")[0]: tests for name, tests in sought.items()} | dict(sought)
    return replace(request, only={cell.name: by_plan[cell.name] for cell in request.cells if cell.name in by_plan})


def _builds(given: Sequence[str], python: str) -> list[str]:
    builds: list[str] = []
    for text in given:
        path = user_path(text)
        builds += map(str, builds_in(path, python)) if path.is_dir() else [text]
    if len(builds) < 2:
        raise UsageError("Give at least two builds, the oldest first: versions, wheels, or a folder of wheels.")
    return builds


def _conclude(bisection: Bisection, builds: Sequence[str], out: Path, verbose: bool) -> int:
    good, bad = bisection.good, bisection.bad
    answer = {
        "last_good": None if good is None else builds[good],
        "first_bad": None if bad is None else builds[bad],
        "skipped": {builds[index]: why for index, why in sorted(bisection.skipped.items())},
        "runs": len(bisection.runs),
    }
    replace_file(out / ANSWER_FILE, json.dumps(answer, indent=2) + "\n")
    if good is None or bad is None:
        if len(bisection.runs) - len(bisection.skipped) < 2:
            print("Nothing was found: fewer than two of the builds could be run.")
        else:
            print("Nothing was found: no test regressed between the first and the last build that could be run.")
        return 1
    print(visible(f"First bad: {builds[bad]}\nLast good: {builds[good]}"))
    between = builds[good + 1 : bad]
    if between:
        print(visible(f"The fault may have come with a build that could not be run: {', '.join(between)}"))
    old, new = (narrowed(bisection.runs[index], bisection.sought) for index in (good, bad))
    diff = diff_pairs(pair_cells(old, new, {}), before=builds[good], after=builds[bad])
    print_diff(diff, verbose=verbose)
    write_reports(adopt_logs(replace(bisection.runs[bad], diff=diff), out), out, old)
    say(f"Reports: {out / 'index.html'}")
    return 0

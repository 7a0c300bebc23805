"""`report`: draw the reports of a results folder again."""

import argparse
import shlex
from collections.abc import Sequence
from pathlib import Path

from ascend_matrix.commands import options
from ascend_matrix.errors import UsageError
from ascend_matrix.report.terminal.summary import print_run
from ascend_matrix.report.write import draw_reports, write_reports
from ascend_matrix.results.record.folders import adopt_logs, load_source
from ascend_matrix.results.record.records import Cell, Run
from ascend_matrix.results.record.store import load_run, results_file, save_run
from ascend_matrix.run.matrix import LoggedRun
from ascend_matrix.run.output import LATEST, claimed
from ascend_matrix.run.request import REQUEST_FILE, stored_request
from ascend_matrix.terminal import say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("results", nargs="?", type=Path, help=f"a results folder; default: --out, else {LATEST}")
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: the results folder itself")
    options.add_options(parser, "verbose")


def run(args: argparse.Namespace) -> int:
    source = results_file(args.results or args.out or LATEST)
    if not source.exists() and (source.parent / REQUEST_FILE).exists():
        _recover(source.parent)
    elif not source.exists() and any(source.parent.glob(f"*/{REQUEST_FILE}")) and (source.parent / ".lock").exists():
        raise UsageError(f"The work in {source.parent} was cut short. Give its command again, with --resume.")
    if args.results and args.out and args.out.resolve() != source.resolve().parent:
        result = load_source(source, args.out)
        with claimed(args.out) as out:
            publish(result, out, args.verbose)
        return 0
    result = load_run(source)
    draw_reports(result, source.parent)
    _show(result, source.parent, args.verbose)
    return 0


def _recover(folder: Path) -> None:
    """A run that was killed wrote no results.json, but its logs hold each test that had finished."""
    with claimed(folder, resume=True):
        request = stored_request(folder)
        save_run(LoggedRun(request, folder).run(), folder)
    say(
        f"This run was cut short. `ascend-matrix {request.verb} --resume --out {shlex.quote(str(folder))}` finishes it."
    )


def publish(result: Run, out: Path, verbose: bool = False, before: Sequence[Cell] = ()) -> None:
    """Write and print a run that was put together from `load_source`."""
    write_reports(adopt_logs(result, out), out, before=before)
    _show(result, out, verbose)


def _show(result: Run, folder: Path, verbose: bool) -> None:
    say(f"Reports: {folder / 'index.html'}")
    print_run(result, verbose=verbose)

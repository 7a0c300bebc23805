"""`plan`: list what `matrix` would run with the same options, and run nothing."""

import argparse
import json
import os
from dataclasses import asdict

from ascend_matrix.commands import options
from ascend_matrix.errors import LabError
from ascend_matrix.fleet.jobs import docker_lines, plan_jobs
from ascend_matrix.fleet.placement import labels_for
from ascend_matrix.lab.cann import find_installs
from ascend_matrix.lab.chips import Chip, find_chips
from ascend_matrix.report.text import plural
from ascend_matrix.results.record.records import Run
from ascend_matrix.results.record.store import save_run
from ascend_matrix.run.matrix import refuse_bad_input
from ascend_matrix.run.output import RESULTS, claimed
from ascend_matrix.terminal import printable, say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group().add_argument
    add("--json", action="store_true", help="print a CI job matrix: a job for each stack and chip")
    add("--docker", action="store_true", help="print each job's `docker run` line; its results go under --out")
    add("--labels", action="store_true", help="print this host's value for `ray start --labels`")
    options.add_run_options(parser, without=("ray", "verbose"))
    parser.epilog = "With --out DIR, DIR/plan records the cells: give it to `merge`, which then shows what is missing."


def run(args: argparse.Namespace) -> int:
    if args.labels:
        print(labels_for(find_installs(args.cann_prefix), _chips_here()))
        return 0
    request = options.request_from(args)
    refuse_bad_input(request)
    if args.json or args.docker:
        chips = _chips_here()
        jobs = list(plan_jobs(request, options.config_from(args), chips[0].soc if chips else None, args.cpus))
        if args.json:
            print(json.dumps({"include": list(map(asdict, jobs))}))
        else:
            out = (args.out or RESULTS / "docker").absolute()
            print(*docker_lines(jobs, request, chips, out), sep="\n")
    else:
        print(*(printable(cell.name) for cell in request.cells), sep="\n")
    if args.out:
        with claimed(args.out / "plan") as folder:
            save_run(Run(cells=(), planned=tuple(cell.name for cell in request.planned)), folder)
    say(plural(len(request.cells), "cell") + (f", of {len(request.planned)} in all shards" if request.shard else ""))
    return 0


def _chips_here() -> tuple[Chip, ...]:
    try:
        return find_chips(os.environ)
    except LabError:
        return ()

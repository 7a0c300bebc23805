"""`here`: run the suite and the variants in an existing environment, leaving it as it is."""

import argparse
import os
from pathlib import Path

from ascend_matrix.checks.environment import inspect_environment
from ascend_matrix.commands import again, options
from ascend_matrix.commands.matrix import run_and_print
from ascend_matrix.errors import UsageError
from ascend_matrix.lab.cann import active_in
from ascend_matrix.lab.errors import LabError
from ascend_matrix.plan.cann import CannVersion
from ascend_matrix.plan.stacks import Stack
from ascend_matrix.run.request import RunRequest
from ascend_matrix.run.schedule import run_sessions
from ascend_matrix_plugin.shared import releases


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--python", type=Path, metavar="PATH", help="the environment's interpreter or folder (default: python3 on PATH)"
    )
    add("--cann", metavar="VERSION", help="default: the active CANN, else the one made for this triton-ascend")
    options.add_config_option(parser)
    options.add_cell_options(parser)
    options.add_strict_option(parser)
    options.add_verbose_option(parser)
    again.add_arguments(parser)


def run(args: argparse.Namespace) -> int:
    if args.extra:
        raise UsageError(
            "`here` installs nothing into your environment. Install the package yourself, and drop --with."
        )
    return run_and_print(again.continued(args, _request), run_sessions)


def _request(args: argparse.Namespace) -> RunRequest:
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
    return options.request_from(args, existing=Stack(id=name, pins=pins, existing=environment.python))


def _cann(named: str | None, release: str) -> str:
    try:
        if named:
            return str(CannVersion.parse(named))
        active = active_in(os.environ)
    except (LabError, ValueError) as error:
        raise UsageError(str(error)) from error
    return str(active.version) if active else releases.of(release).cann

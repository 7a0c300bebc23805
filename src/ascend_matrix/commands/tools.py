"""`tools`: install what `pytest --ascend-host` needs, and print it as JSON."""

import argparse
import json
import os
import sys
from pathlib import Path

from ascend_matrix.envs import shared_installs
from ascend_matrix.envs.uv import InstallError
from ascend_matrix.errors import UsageError
from ascend_matrix.files import home
from ascend_matrix.lab.chips import normal_chip_name
from ascend_matrix.plan.cann import CannVersion
from ascend_matrix.plan.pins import Pins
from ascend_matrix.results.judge.catalogue import signs_in
from ascend_matrix.results.record.records import BASELINE, CellFacts, Evidence
from ascend_matrix_plugin.shared import releases
from ascend_matrix_plugin.shared.cell_spec import DEFAULT_CHIP
from ascend_matrix_plugin.shared.variables import is_on


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--triton-ascend", default="3.2.0", metavar="VERSION", help="picks the CANN made for it")
    parser.add_argument("--cann", metavar="VERSION", help="take this CANN's compiler instead")
    parser.add_argument("--chip", default=DEFAULT_CHIP, metavar="NAME")


def run(args: argparse.Namespace) -> int:
    python = Path(sys.executable)
    try:
        cann = str(CannVersion.parse(args.cann)) if args.cann else releases.of(args.triton_ascend).cann
        release = releases.COMPILER_OF_CANN.get(cann)
        paths = {
            "chip": normal_chip_name(args.chip),
            "compiler": release and str(shared_installs.compiler_bin(release, python)),
            "lowering": str(shared_installs.compiler_bin(shared_installs.LOWERING_RELEASE, python)),
            "cache": str(home() / "host"),
        }
        faults = signs_in(_cell(args.triton_ascend, cann, normal_chip_name(args.chip)))
    except (InstallError, ValueError) as error:
        raise UsageError(str(error)) from error
    print(json.dumps({**paths, "faults": faults}))
    return 0


def _cell(triton_ascend: str, cann: str, chip: str) -> CellFacts:
    """What a run of `pytest --ascend-host` with this process's variables amounts to."""
    by_default = releases.BLOCKS_PARALLEL not in os.environ and releases.of(triton_ascend).blocks_parallel_by_default
    variant = "all-blocks-parallel" if by_default or is_on(releases.BLOCKS_PARALLEL) else BASELINE
    pins = Pins(python="", triton_ascend=triton_ascend, torch="", torch_npu="", cann=cann)
    return CellFacts(stack="", variant=variant, chip=chip, arch="", evidence=Evidence.HOST, pins=pins)

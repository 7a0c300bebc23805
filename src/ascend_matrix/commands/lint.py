"""`lint`: ruff on all code, strict mypy on the source, and the import contracts."""

import argparse
import subprocess
import sys
from pathlib import Path

from ascend_matrix.commands.checkout import run_module
from ascend_matrix.files import bundled


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Every tool runs, even after one has failed."


def run(args: argparse.Namespace) -> int:
    statuses = [run_module(*tool) for tool in (("ruff", "check"), ("ruff", "format", "--check"), ("mypy",))]
    statuses.append(
        subprocess.run([Path(sys.executable).with_name("lint-imports"), "--no-logo"], cwd=bundled()).returncode
    )
    return int(any(statuses))

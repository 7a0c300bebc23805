"""`selftest`, `lint` and `bench`: the verbs for this project's own development."""

import argparse
import subprocess
import sys
from pathlib import Path

from ascend_matrix.errors import UsageError
from ascend_matrix.files import bundled


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, verb = parser.add_argument, parser.get_default("verb")
    if verb == "selftest":
        add("paths", nargs="*", metavar="PATH", help="default: all; pytest's options go after --")
    elif verb == "bench":
        add("names", nargs="*", metavar="NAME", help="executor, release, reports, startup, time_to_table; default: all")


def selftests() -> Path:
    """Only a checkout has them."""
    folder = bundled() / "selftests"
    if not folder.is_dir():
        raise UsageError("This verb works on the source. Clone the repository, and run it there through nox.")
    return folder


def run(args: argparse.Namespace) -> int:
    selftests()
    if args.verb == "selftest":
        spread = ["-n", "auto", "--maxprocesses=4", "--dist=loadfile"]
        return _python(
            "-m", "pytest", "--import-mode=importlib", *spread, *(args.paths or ["selftests"]), *args.pytest_args
        )
    if args.verb == "bench":
        return _python("-m", "benchmarks", *args.names)
    # Every tool runs, even after one has failed.
    statuses = [_python("-m", *tool.split()) for tool in ("ruff check", "ruff format --check", "mypy")]
    statuses.append(_python(Path(sys.executable).with_name("lint-imports"), "--no-logo"))
    return int(any(statuses))


def _python(*arguments: str | Path) -> int:
    return subprocess.run([sys.executable, *arguments], cwd=bundled()).returncode

"""`doctor`: check an existing environment, without changing it."""

import argparse
import json
import os
import shutil
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

from ascend_matrix.checks.all_checks import check_declared, check_installed, is_broken
from ascend_matrix.checks.environment import inspect_environment
from ascend_matrix.checks.machine import check_cann, check_devices
from ascend_matrix.lab.cann import find_installs
from ascend_matrix.plan.declared import described
from ascend_matrix.results.records import Check, Severity
from ascend_matrix.terminal import printable

_INDENT = " " * 4


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--python",
        type=Path,
        default=Path("python3"),
        metavar="PATH",
        help="the environment's interpreter or folder (default: python3 on PATH)",
    )
    parser.add_argument("--json", action="store_true", help="print the findings as JSON")
    parser.add_argument(
        "--cann-prefix", type=Path, action="append", default=[], metavar="DIR", help="where CANN is installed"
    )


def run(args: argparse.Namespace) -> int:
    environment = inspect_environment(args.python)
    cann, cann_check = check_cann(environment, os.environ, find_installs(args.cann_prefix))
    pins = environment.pins(str(cann.version) if cann else "")
    checks = (cann_check, check_devices(os.environ), *check_installed(environment, cann), *check_declared(pins))
    broken = is_broken(checks)
    if args.json:
        findings = [asdict(check) for check in checks]
        report = {"python": str(environment.python), "pins": asdict(pins), "broken": broken, "checks": findings}
        print(json.dumps(report, indent=2))
    else:
        print(printable("\n".join((f"{environment.python}: {described(pins)}", *_lines(checks)))))
    return int(broken)


def _lines(checks: Sequence[Check]) -> Iterator[str]:
    width = min(shutil.get_terminal_size((120, 0)).columns, 120)
    for check in checks:
        yield ""
        yield f"{check.severity.value.upper()}: {check.name}"
        yield textwrap.fill(
            check.message,
            width,
            initial_indent=_INDENT,
            subsequent_indent=_INDENT,
            break_long_words=False,
            break_on_hyphens=False,
        )
        if check.severity is not Severity.OK:
            yield from (f"{_INDENT}source: {source}" for source in check.sources)
        # Never wrapped, so that they can be pasted.
        yield from (f"{_INDENT}$ {command}" for command in check.remedy)
    yield ""
    if is_broken(checks):
        yield "The environment is broken. Mend the findings in their order, then run doctor again."
    else:
        yield "Nothing is broken, as far as checks without a kernel can see. `ascend-matrix here` runs kernels."

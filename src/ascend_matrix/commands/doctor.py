"""`doctor`: check an existing environment without changing it, or read a pasted log."""

import argparse
import contextlib
import json
import os
import shutil
import sys
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

from ascend_matrix.checks.all_checks import check_cann, check_declared, check_devices, check_installed, is_broken
from ascend_matrix.checks.environment import Environment, inspect_environment
from ascend_matrix.checks.inductor import check_inductor
from ascend_matrix.checks.ownership import FLAGTREE, check_flagtree
from ascend_matrix.checks.pasted import read_pasted
from ascend_matrix.commands import options
from ascend_matrix.errors import UsageError
from ascend_matrix.files import user_path
from ascend_matrix.lab.cann import ActiveCann, find_installs
from ascend_matrix.plan.declared import described
from ascend_matrix.results.record.records import Check, Severity
from ascend_matrix.terminal import printable

MAX_LOG_BYTES = 5_000_000
_INDENT = " " * 4


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group().add_argument
    add("--log", metavar="FILE", help="read a traceback, a build log, `pip list` or collect_env; - for standard input")
    add("--python", type=Path, metavar="PATH", help="an interpreter, or its environment (default: python3 on PATH)")
    parser.add_argument("--json", action="store_true", help="print the findings as JSON")
    options.add_options(parser, "cann_prefix")


def run(args: argparse.Namespace) -> int:
    return _check_environment(args) if args.log is None else _check_log(args.log, args.json)


def _check_environment(args: argparse.Namespace) -> int:
    environment = inspect_environment(args.python or Path("python3"))
    cann, cann_check = check_cann(environment, os.environ, find_installs(args.cann_prefix))
    pins = environment.pins(str(cann.version) if cann else "")
    checks = (cann_check, check_devices(os.environ), *_check_wheels(environment, cann), *check_declared(pins))
    broken = is_broken(checks)
    if args.json:
        findings = [asdict(check) for check in checks]
        report = {"python": str(environment.python), "pins": asdict(pins), "broken": broken, "checks": findings}
        print(json.dumps(report, indent=2))
    else:
        if broken:
            ending = "The environment is broken. Mend the findings in their order, then run doctor again."
        elif _has_flagtree_alone(environment):
            ending = "The wheels were not checked, because ascend-matrix has checks only for triton-ascend."
        else:
            ending = "Nothing is broken, as far as checks without a kernel can see. `ascend-matrix here` runs kernels."
        print(printable("\n".join((f"{environment.python}: {described(pins)}", *_lines(checks), "", ending))))
    return int(broken)


def _has_flagtree_alone(environment: Environment) -> bool:
    return FLAGTREE in environment.distributions and "triton-ascend" not in environment.distributions


def _check_wheels(environment: Environment, cann: ActiveCann | None) -> Iterator[Check]:
    if FLAGTREE in environment.distributions:
        yield check_flagtree(environment.distributions[FLAGTREE])
    # They would call the environment broken, and tell its owner to replace FlagTree.
    if not _has_flagtree_alone(environment):
        yield from check_installed(environment, cann)
    yield from check_inductor(environment, os.environ)


def _check_log(file: str, as_json: bool) -> int:
    reading = read_pasted(_read(file))
    checks = reading.checks
    broken = any(check.severity in (Severity.BROKEN, Severity.INCOMPATIBLE) for check in checks)
    if as_json:
        found = {"pins": asdict(reading.pins), "versions": reading.versions}
        print(json.dumps({"log": file, **found, "broken": broken, "checks": list(map(asdict, checks))}, indent=2))
        return int(broken)
    if broken:
        ending = "This rests on the text alone. `ascend-matrix doctor` on that machine checks the environment itself."
    elif reading.versions and all(check.name != "unknown-error" for check in checks):
        ending = "The text holds no error that ascend-matrix recognises, and no versions that are known to clash."
    else:
        ending = "ascend-matrix does not know the cause. Run `ascend-matrix doctor` on that machine."
    print(printable("\n".join((f"Versions found: {reading.found or 'none'}", *_lines(checks), "", ending))))
    return int(broken)


def _read(file: str) -> str:
    name = "The standard input" if file == "-" else file
    try:
        with contextlib.nullcontext(sys.stdin.buffer) if file == "-" else user_path(file).open("rb") as stream:
            content = stream.read(MAX_LOG_BYTES + 1)
    except OSError as error:
        raise UsageError(f"Cannot read {file}: {error.strerror}. Name a text file, or - for standard input.") from error
    if len(content) > MAX_LOG_BYTES:
        raise UsageError(f"{name} is larger than the limit of {MAX_LOG_BYTES:,} bytes. Give the part around the error.")
    text = content.decode("utf-8-sig", errors="replace")
    if "\0" in text[:100]:
        raise UsageError(f"{name} is not UTF-8 text. Unpack it, or save it as UTF-8.")
    if not text.strip():
        raise UsageError(f"{name} is empty. Give a traceback, a build log, or the output of `pip list`.")
    return text


def _lines(checks: Sequence[Check]) -> Iterator[str]:
    width = min(shutil.get_terminal_size((120, 0)).columns, 120)
    wrapper = textwrap.TextWrapper(width, _INDENT, _INDENT, break_long_words=False, break_on_hyphens=False)
    for check in checks:
        yield ""
        yield f"{check.severity.value.upper()}: {check.name}"
        yield from map(wrapper.fill, check.message.split("\n"))
        if check.severity is not Severity.OK:
            yield from (f"{_INDENT}source: {source}" for source in check.sources)
        # Never wrapped, so that they can be pasted.
        yield from (f"{_INDENT}$ {command}" for command in check.remedy)

"""`suggest`: list the stacks that fit a component that the user already has."""

import argparse
import json
import re
import textwrap
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

from ascend_matrix.checks.declarations import known_incompatibilities
from ascend_matrix.checks.remedies import fresh_install
from ascend_matrix.checks.suggestions import Basis, Rejection, Suggestion, suggest
from ascend_matrix.errors import UsageError
from ascend_matrix.plan.declared import LABELS, described, public_version
from ascend_matrix.plan.document import exact_version
from ascend_matrix.plan.pins import Pins
from ascend_matrix.results.store import load_run
from ascend_matrix.terminal import printable

_HEADINGS = {
    Basis.NPU: "measured on an NPU",
    Basis.HOST: "measured on the host",
    Basis.DECLARED: "declared by the vendor, not measured",
    Basis.DOWNSTREAM: "pinned by vllm-ascend, not measured",
    Basis.INFERRED: "inferred from nearby declarations, not measured",
}
_NOTES = (
    "CANN is installed apart from these: source its set_env.sh before `import torch`.\n"
    "For an x86_64 machine with an NPU, first `export UV_TORCH_BACKEND=cpu`: torch_npu asks for the CPU build of "
    "torch,\nand the default build downloads several GB of CUDA libraries."
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    for name, label in LABELS.items():
        spellings = dict.fromkeys((f"--{name.replace('_', '-')}", f"--{name}"))
        parser.add_argument(*spellings, default="", metavar="VERSION", help=f"the {label} that you have or want")
    parser.add_argument(
        "--results", type=Path, action="append", default=[], metavar="DIR", help="a run, whose results rank first"
    )
    parser.add_argument("--limit", type=int, default=5, metavar="N", help="how many to show (default: 5; 0: all)")
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace) -> int:
    if args.limit < 0:
        raise UsageError(f"--limit {args.limit} is negative. Give a count, or 0 for all.")
    wanted = Pins(**{name: _version(name, getattr(args, name).strip()) for name in LABELS})
    try:
        fitting, rejected = suggest(wanted, (cell for folder in args.results for cell in load_run(folder).cells))
    except ValueError as error:
        raise UsageError(f"A cell in --results has a damaged pin: {error}. Restore its results.json.") from None
    shown = fitting[: args.limit or None]
    if args.json:
        stacks = [{**asdict(one), "install": fresh_install(one.pins)} for one in shown]
        print(json.dumps({"stacks": stacks, "total": len(fitting), "rejected": list(map(asdict, rejected))}, indent=2))
    else:
        ending = [_NOTES] if fitting else _nothing_fits(wanted)
        print(printable("\n".join((*_listed(shown, len(fitting)), *_left_out(rejected), *ending))))
    return 0 if fitting else 1


def _version(name: str, text: str) -> str:
    try:
        if text and name == "python" and not re.fullmatch(r"3\.\d+(\.\d+)?", text):
            raise ValueError('Write a version, such as "3.11"')
        return public_version(name, exact_version(text) if text and name not in ("cann", "python") else text)
    except ValueError as error:
        raise UsageError(f"--{name.replace('_', '-')} {text}: {error}.") from None


def _paragraph(text: str) -> str:
    return textwrap.indent(textwrap.fill(text, 115, break_long_words=False, break_on_hyphens=False), "   ")


def _listed(shown: Sequence[Suggestion], total: int) -> Iterator[str]:
    for number, one in enumerate(shown, start=1):
        yield f"{number}. {described(one.pins)}: {_HEADINGS[one.basis]}"
        yield _paragraph(one.why)
        yield from (f"   $ {command}" for command in fresh_install(one.pins))
        yield ""
    if total > len(shown):
        yield f"{total - len(shown)} more rank lower: --limit 0 shows all.\n"


def _left_out(rejected: Sequence[Rejection]) -> Iterator[str]:
    by_reason = defaultdict(list)
    for one in rejected:
        by_reason[one.why].append(one.pins)
    for why, stacks in by_reason.items():
        yield f"Left out: {described(stacks[0]) if len(stacks) == 1 else f'{len(stacks)} stacks'}"
        yield f"{_paragraph(why)}\n"


def _nothing_fits(wanted: Pins) -> Iterator[str]:
    yield f"No stack that we know fits {described(wanted)}."
    yield from (check.message for check in known_incompatibilities(wanted))
    for name, label in LABELS.items():
        if getattr(wanted, name):
            alone = Pins(**{other: getattr(wanted, other) if other == name else "" for other in LABELS})
            if fitting := suggest(alone, ())[0]:
                yield f"With only {described(alone)} fixed, the best is {described(fitting[0].pins)}."
            else:
                known = {getattr(one.pins, name) for one in suggest(Pins(**dict.fromkeys(LABELS, "")), ())[0]}
                yield f"No document gives a stack for that {label}. They do for: {', '.join(sorted(known))}."

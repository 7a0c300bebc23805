"""Everything that one run is asked to do, with the options that ask for it.

A new option is one field of `RunRequest` with an `Option` in its type. The flag and its help, the command that reruns
a cell, the arguments of CI jobs and what --resume reuses all follow from that field.
"""

import argparse
import enum
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Annotated, Any, get_args

from pydantic import TypeAdapter, ValidationError

from ascend_matrix.errors import UsageError
from ascend_matrix.files import bundled, near, replace_file, user_path
from ascend_matrix.index import variables_without_secrets, without_secrets
from ascend_matrix.plan.cells import PlannedCell, plan_cells, shard_of
from ascend_matrix.plan.config import find_config
from ascend_matrix.plan.stacks import Stack
from ascend_matrix.plan.suite import Suite, bundled_suite
from ascend_matrix.plan.variants import Variant
from ascend_matrix_plugin.shared.cell_spec import EXECUTORS
from ascend_matrix_plugin.shared.evidence import REQUESTABLE, Evidence


class Use(enum.Flag):
    """Where the options of a run are given again."""

    NONE = 0
    RESUME = enum.auto()
    # A CI job or a container, on another host.
    JOB = enum.auto()
    # The command that repeats one cell, for a colleague.
    RERUN_ON_CPU = enum.auto()
    RERUN_ON_CHIPS = enum.auto()
    RERUN = RERUN_ON_CPU | RERUN_ON_CHIPS
    ALL = RESUME | JOB | RERUN


@dataclass(frozen=True)
class Option:
    """A field's default says what kind it is: False makes a switch, and () an option that may be repeated."""

    help: str
    metavar: str | None = None
    parse: Callable[[str], object] = str.lower
    choices: Sequence[str] | None = None
    kept: Use = Use.ALL
    # Of the flag, where that is not named after the field.
    name: str = ""


def _number(kind: type[int] | type[float], least: float, most: float) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not least <= kind(text) <= most:
            raise argparse.ArgumentTypeError(f"{text} is not between {least} and {most}")
        return kind(text)

    return number


def _shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d{1,6})/(\d{1,6})", text.strip())
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise argparse.ArgumentTypeError(f"{text!r} is not I/N with I from 1 to N, such as 2/3")
    return int(found[1]), int(found[2])


def _folder(text: str) -> Path:
    return user_path(text).absolute()


_seconds = _number(float, 0.1, 30 * 24 * 3600)
_EVIDENCE = ("auto", *map(str, REQUESTABLE))


@dataclass(frozen=True, kw_only=True)
class RunRequest:
    # What --config, --stack, --variant, --chip, --suite and --with have chosen from the configuration.
    config: Path
    stacks: tuple[Stack, ...]
    variants: tuple[Variant, ...]
    # Variables that any variant of the configuration sets, which every other variant must clear.
    variant_variables: tuple[str, ...] = ()
    suite: Suite
    expectations: Path | None = None
    pytest_args: tuple[str, ...] = ()
    resume: bool = False
    # For --failed: the names of the cells to run, each with its test ids, or None for all of them.
    only: dict[str, tuple[str, ...] | None] | None = None
    # What --changed has chosen, where git is: files by their paths from the suite's root. None for all.
    affected: tuple[str, ...] | None = None

    newest: Annotated[bool, Option("also the newest triton-ascend on your indexes")] = False
    shard: Annotated[tuple[int, int] | None, Option("only the I-th of N parts of the cells", "I/N", _shard)] = None
    full: Annotated[bool, Option("every dtype and shape of the bundled suite")] = False
    sample: Annotated[int | None, Option("only N cases of each test function", "N", _number(int, 1, 1_000_000))] = None
    changed: Annotated[
        str | None, Option("only the tests that changes since this git ref can affect", "REF", str, kept=~Use.RERUN)
    ] = None
    run_skipped: Annotated[bool, Option("also run the tests that are marked skip")] = False
    evidence: Annotated[str, Option("default: auto, the best here", choices=_EVIDENCE)] = "auto"
    executor: Annotated[str, Option("what `host` runs; default: auto, hivm where it can", choices=EXECUTORS)] = "auto"
    no_reuse: Annotated[bool, Option("execute every launch, even one whose result is known")] = False
    timeout: Annotated[float, Option("for a test (default: {})", "SECONDS", _seconds)] = 300
    deadline: Annotated[float, Option("for a cell (default: {})", "SECONDS", _seconds, kept=Use.JOB)] = 4 * 3600
    retries: Annotated[
        int, Option("rerun failures afresh, up to N times", "N", _number(int, 0, 100), kept=~Use.RERUN)
    ] = 0
    strict: Annotated[bool, Option("exit 1 on anything that went unchecked", kept=~Use.RERUN)] = False
    cann_prefixes: Annotated[
        tuple[Path, ...], Option("where to find CANN", "DIR", _folder, kept=~Use.RERUN_ON_CPU, name="cann_prefix")
    ] = ()
    lock_dir: Annotated[
        Path | None, Option("where chips are leased", "DIR", _folder, kept=Use.RESUME | Use.RERUN_ON_CHIPS)
    ] = None
    cpus: Annotated[int, Option("the CPU budget (default: all)", "N", _number(int, 1, 4096), kept=Use.NONE)] = 1
    out: Annotated[
        Path | None, Option("default: a new folder in results/, linked as results/latest", "DIR", Path, kept=Use.NONE)
    ] = None
    verbose: Annotated[bool, Option("print the whole report, and every step of a run", kept=Use.NONE)] = False

    @property
    def verb(self) -> str:
        return "here" if self.stacks[0].existing else "matrix"

    @property
    def planned(self) -> tuple[PlannedCell, ...]:
        """The cells of the whole run, other shards' included."""
        cells = plan_cells(self.stacks, self.variants)
        return cells if self.only is None else tuple(cell for cell in cells if cell.name in self.only)

    @property
    def cells(self) -> tuple[PlannedCell, ...]:
        return shard_of(self.planned, *self.shard) if self.shard else self.planned

    @property
    def on_cpu(self) -> bool:
        """Chips are to be left alone, even where there are some."""
        return self.evidence != "auto" and Evidence(self.evidence).on_cpu

    @property
    def debugging(self) -> bool:
        return "--pdb" in self.pytest_args or "--trace" in self.pytest_args

    @property
    def only_affected(self) -> bool:
        return self.affected is not None

    @property
    def filtered(self) -> bool:
        chosen = self.only is not None or self.only_affected
        return chosen or bool(self.pytest_args or self.sample) or self.suite.path != self.suite.root

    def narrowed(self, cells: Sequence[PlannedCell]) -> "RunRequest":
        """The request of these cells alone, which are of one stack and chip."""
        stack, chip = cells[0].stack, cells[0].chip
        return replace(
            self,
            stacks=(replace(stack, chips=(chip,) if chip else ()),),
            variants=tuple(cell.variant for cell in cells),
            shard=None,
            newest=self.newest and stack.lock is None,
        )

    def with_triton_ascend(self, version_or_wheel: str | Path) -> "RunRequest":
        stacks = tuple(stack.with_triton_ascend(version_or_wheel) for stack in self.stacks)
        return replace(self, stacks=stacks, newest=False)

    def is_candidate(self, stack: Stack) -> bool:
        """Another triton-ascend has taken the place of the stack's own."""
        return not (stack.lock or stack.existing or self.newest)

    def only_for(self, cell: PlannedCell) -> tuple[str, ...] | None:
        return None if self.only is None else self.only[cell.name]


# By the name of the field.
OPTIONS: dict[str, Option] = {
    field.name: replace(mark, name=mark.name or field.name)
    for field in fields(RunRequest)
    for mark in get_args(field.type)
    if isinstance(mark, Option)
}


def options_of(request: RunRequest, use: Use) -> dict[str, Any]:
    """The options that ask for `request` again, as argparse would hold them."""
    first = request.stacks[0]
    options: dict[str, Any] = {"config": request.config}
    if first.existing:
        options |= {"python": first.existing, "cann": first.pins.cann or None}
    else:
        options["stack"] = [stack.id for stack in request.stacks]
    if request.is_candidate(first):
        options["triton_ascend"] = first.wheel or first.pins.triton_ascend
    options["variant"] = [variant.name for variant in request.variants]
    if all(stack.chips == first.chips for stack in request.stacks):
        options["chip"] = list(first.chips)
    options |= {"suite": request.suite.path, "extra": list(request.suite.extra)}
    for field, option in OPTIONS.items():
        value, default = getattr(request, field), getattr(RunRequest, field)
        if use in option.kept and value != default:
            options[option.name] = list(value) if default == () else value
    return options


def flag_of(name: str) -> str:
    return "--with" if name == "extra" else f"--{name.replace('_', '-')}"


def command_words(request: RunRequest, use: Use) -> list[str]:
    """What follows the verb. It holds in a copy of the working folder: paths are relative, and ours go unnamed."""
    options = options_of(request, use)
    if request.config == find_config(None) and request.config.parent == bundled():
        del options["config"]
    if request.suite.path == bundled_suite():
        del options["suite"]
    words = []
    for name, value in options.items():
        values = value if isinstance(value, list) else [value]
        words += [_word(flag_of(name), one) for one in values if one is not None]
    return [*words, "--", *request.pytest_args] if request.pytest_args else words


def _word(flag: str, value: object) -> str:
    match value:
        case True:
            return flag
        case Path():
            return f"{flag}={near(value)}"
        case float():
            return f"{flag}={value:.10g}"
        case (index, count):
            return f"{flag}={index}/{count}"
    return f"{flag}={value}"


REQUEST_FILE = Path("logs", "request.json")
_REQUEST = TypeAdapter(RunRequest)


def dump_request(request: RunRequest) -> bytes:
    return _REQUEST.dump_json(request, indent=1)


def store_request(request: RunRequest, out: Path) -> None:
    """For --resume and --failed. Results get published, so this copy has no secrets."""
    public = replace(
        request,
        variants=tuple(replace(one, env=variables_without_secrets(one.env)) for one in request.variants),
        suite=replace(
            request.suite,
            install=tuple(map(without_secrets, request.suite.install)),
            extra=tuple(map(without_secrets, request.suite.extra)),
            overrides=tuple(map(without_secrets, request.suite.overrides)),
        ),
        pytest_args=tuple(map(without_secrets, request.pytest_args)),
    )
    replace_file(out / REQUEST_FILE, dump_request(public))


def stored_request(out: Path) -> RunRequest:
    try:
        return _REQUEST.validate_json((out / REQUEST_FILE).read_bytes())
    except (OSError, ValidationError):
        raise UsageError(f"{out} holds no run that can be continued. Name its results folder with --out.") from None

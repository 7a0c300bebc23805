"""The options that the running verbs share, and the request that they add up to."""

import argparse
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from ascend_matrix.envs.newest import with_newest
from ascend_matrix.files import bundled
from ascend_matrix.index import VENDOR_INDEX
from ascend_matrix.lab.chips import normal_chip_name
from ascend_matrix.plan.config import Config, load_config
from ascend_matrix.plan.names import pick
from ascend_matrix.plan.stacks import Stack
from ascend_matrix.plan.suite import Suite, bundled_suite
from ascend_matrix.run.request import RunRequest
from ascend_matrix.run.schedule import cpus_here
from ascend_matrix.terminal import say
from ascend_matrix_plugin.shared.cell_spec import EXECUTORS
from ascend_matrix_plugin.shared.evidence import REQUESTABLE

_A_MONTH = 30 * 24 * 3600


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


def add_config_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", type=Path, metavar="FILE", help="default: ./matrix.toml, else the bundled one")


def add_stack_options(parser: argparse.ArgumentParser) -> None:
    add_config_option(parser)
    parser.add_argument("--stack", action="append", default=[], metavar="ID", help="only this stack (repeatable)")
    parser.add_argument("--all", action="store_true", help="also the stacks that have default = false")


def add_cell_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--variant", action="append", default=[], metavar="NAME", help="only this variant (repeatable)")
    add("--chip", action="append", default=[], metavar="NAME", help="the chip to compile for or run on (repeatable)")
    add("--suite", type=Path, metavar="PATH", help="a folder or file of tests; default: the bundled suite")
    add("--with", dest="extra", action="append", default=[], metavar="PACKAGE", help="also install this (repeatable)")
    add("--full", action="store_true", help="every dtype and shape of the bundled suite")
    add("--out", type=Path, metavar="DIR", help="default: a new folder in results/, linked as results/latest")
    add("--evidence", type=str.lower, choices=["auto", *map(str, REQUESTABLE)], help="default: auto, the best here")
    add("--executor", type=str.lower, choices=EXECUTORS, help="what `host` runs; default: auto, hivm where it can")
    add("--sample", type=_number(int, 1, 1_000_000), metavar="N", help="only N cases of each test function")
    add("--timeout", type=_number(float, 0.1, _A_MONTH), metavar="SECONDS", help="for a test (default: 300)")
    add("--deadline", type=_number(float, 1, _A_MONTH), metavar="SECONDS", help="for a cell (default: 14400)")
    add("--retries", type=_number(int, 0, 100), metavar="N", help="rerun failures afresh, up to N times")
    add("--run-skipped", action="store_true", help="also run the tests that are marked skip")
    add("--cpus", type=_number(int, 1, 4096), metavar="N", help="the CPU budget (default: all that this process has)")
    add("--cann-prefix", action="append", default=[], type=Path, metavar="DIR", help="where to find CANN (repeatable)")
    add("--lock-dir", type=Path, metavar="DIR", help="where chips are leased")


def add_run_options(parser: argparse.ArgumentParser) -> None:
    add_stack_options(parser)
    add_cell_options(parser)
    parser.add_argument("--newest", action="store_true", help="also the newest triton-ascend on your indexes")
    parser.add_argument("--shard", type=_shard, metavar="I/N", help="only the I-th of N parts of the cells")


def add_strict_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--strict", action="store_true", help="exit 1 on anything that went unchecked")


def add_verbose_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--verbose", action="store_true", help="print the whole report, and every step of a run")


def config_from(args: argparse.Namespace) -> Config:
    config = load_config(args.config)
    if config.vendor_index:
        # By variable, because requests are stored with the results and an address may hold a password.
        os.environ.setdefault(VENDOR_INDEX, config.vendor_index)
    return config


def suite_from(config: Config, path: Path | None, extra: Sequence[str] = ()) -> Suite:
    own_project = config.suite is not None or bool(config.install)
    return Suite(
        path=(path or config.suite or bundled_suite()).resolve(),
        project=config.path.parent.resolve() if own_project else Path.cwd(),
        install=config.install,
        extra=tuple(extra),
        stand_in_modules=config.stand_in_modules,
    )


def _expectations(config: Config, suite: Suite) -> Path | None:
    own, shipped = config.path.with_name("expectations.toml"), bundled() / "expectations.toml"
    if own.exists() and own.resolve() != shipped.resolve():
        return own
    return shipped if suite.is_bundled and shipped.exists() else None


def request_from(args: argparse.Namespace, existing: Stack | None = None) -> RunRequest:
    config = config_from(args)
    variants = {variant.name: variant for variant in config.variants}
    named = {pick(name, variants, "variant").name for name in args.variant}
    suite = suite_from(config, args.suite, args.extra)
    if existing:
        stacks: tuple[Stack, ...] = (existing,)
    elif args.newest:
        stacks = with_newest(config, args.stack, args.all, say)
    else:
        stacks = config.chosen(args.stack, args.all)
    limits = {name: getattr(args, name) for name in ("evidence", "executor", "timeout", "deadline", "retries")}
    return RunRequest(
        config=config.path,
        stacks=tuple(
            replace(stack, chips=tuple(dict.fromkeys(map(normal_chip_name, args.chip or stack.chips or config.chips))))
            for stack in stacks
        ),
        variants=tuple(variant for variant in config.variants if variant.name in named) or config.default_variants,
        variant_variables=tuple(sorted({name for variant in config.variants for name in variant.env})),
        suite=suite,
        expectations=_expectations(config, suite),
        out=args.out,
        full=args.full,
        sample=args.sample,
        newest=getattr(args, "newest", False),
        strict=getattr(args, "strict", False),
        verbose=getattr(args, "verbose", False),
        pytest_args=args.pytest_args,
        run_skipped=args.run_skipped,
        cpus=args.cpus or cpus_here(),
        shard=getattr(args, "shard", None),
        cann_prefixes=tuple(prefix.expanduser().absolute() for prefix in args.cann_prefix),
        lock_dir=args.lock_dir and args.lock_dir.absolute(),
        **{name: value for name, value in limits.items() if value is not None},
    )

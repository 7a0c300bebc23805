"""The options that the running verbs share, and the request that they add up to."""

import argparse
import os
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ascend_matrix.envs.newest import with_newest
from ascend_matrix.errors import UsageError
from ascend_matrix.files import bundled, user_path
from ascend_matrix.index import VENDOR_INDEX
from ascend_matrix.lab.chips import normal_chip_name
from ascend_matrix.plan.config import Config, load_config
from ascend_matrix.plan.names import pick
from ascend_matrix.plan.stacks import Stack
from ascend_matrix.plan.suite import Suite, bundled_suite
from ascend_matrix.run.request import OPTIONS, RunRequest, flag_of
from ascend_matrix.run.schedule import cpus_here
from ascend_matrix.terminal import say
from ascend_matrix_plugin.shared.variables import set_variables

_REPEATED: dict[str, Any] = {"action": "append", "default": []}
# These choose from the configuration, or say where to run. All others are declared by their field of RunRequest.
_CHOICES: dict[str, dict[str, Any]] = {
    "config": {"type": Path, "metavar": "FILE", "help": "default: ./matrix.toml, else the bundled one"},
    "stack": {**_REPEATED, "metavar": "ID", "help": "only this stack (repeatable)"},
    "all": {"action": "store_true", "help": "also the stacks that have default = false"},
    "triton_ascend": {"metavar": "VERSION|WHEEL", "help": "use this one in every chosen stack"},
    "variant": {**_REPEATED, "metavar": "NAME", "help": "only this variant (repeatable)"},
    "chip": {**_REPEATED, "metavar": "NAME", "help": "the chip to compile for or run on (repeatable)"},
    "suite": {"type": Path, "metavar": "PATH", "help": "a folder or file of tests; default: the bundled suite"},
    "extra": {**_REPEATED, "metavar": "PACKAGE", "help": "also install this (repeatable)"},
    "ray": {"metavar": "ADDRESS", "help": "run the cells on this Ray cluster: HOST:PORT, or auto"},
}


def _keywords(field: str) -> dict[str, Any]:
    """For argparse. An option that is left out stays None, so that --resume can tell it from one that is given."""
    option, default = OPTIONS[field], getattr(RunRequest, field)
    if default is False:
        return {"action": "store_true", "help": option.help}
    keywords = {"type": option.parse, "choices": option.choices, "metavar": option.metavar}
    if default == ():
        return {**keywords, **_REPEATED, "help": f"{option.help} (repeatable)"}
    return {**keywords, "help": option.help.format(default)}


_FLAGS = _CHOICES | {option.name: _keywords(field) for field, option in OPTIONS.items()}


def add_options(parser: argparse.ArgumentParser, *names: str) -> None:
    for name in names:
        parser.add_argument(flag_of(name), dest=name, **_FLAGS[name])


def add_run_options(parser: argparse.ArgumentParser, without: Collection[str] = ()) -> None:
    add_options(parser, *(name for name in _FLAGS if name not in without))
    parser.set_defaults(**dict.fromkeys(without))


def config_from(args: argparse.Namespace) -> Config:
    config = load_config(args.config)
    if config.vendor_index and VENDOR_INDEX not in os.environ:
        # By variable, because requests are stored with the results and an address may hold a password.
        set_variables({VENDOR_INDEX: config.vendor_index})
    return config


def suite_from(config: Config, path: Path | None, extra: Sequence[str] = ()) -> Suite:
    path = (path or config.suite or bundled_suite()).resolve()
    if not path.exists():
        raise UsageError(f"The suite {path} does not exist. Name a folder of tests with --suite or suite.path.")
    own_project = config.suite is not None or bool(config.install)
    return Suite(
        path=path,
        project=config.path.parent.resolve() if own_project else Path.cwd(),
        install=config.install,
        extra=tuple(str(user_path(entry)) if entry.startswith("~") else entry for entry in extra),
        overrides=config.overrides,
        stand_in_modules=config.stand_in_modules,
    )


def _expectations(config: Config, suite: Suite) -> Path | None:
    own, shipped = config.path.with_name("expectations.toml"), bundled() / "expectations.toml"
    if own.exists() and own.resolve() != shipped.resolve():
        return own
    return shipped if suite.is_bundled and shipped.exists() else None


def stacks_from(config: Config, args: argparse.Namespace) -> tuple[Stack, ...]:
    stacks = config.chosen(args.stack, args.all)
    if not stacks:
        raise UsageError(f"Every stack of {config.path} has default = false. Add --all, or name one with --stack.")
    return stacks


def request_from(args: argparse.Namespace, existing: Stack | None = None) -> RunRequest:
    if args.newest and args.triton_ascend:
        raise UsageError("--newest and --triton-ascend both choose the release. Give one of them.")
    config = config_from(args)
    variants = {variant.name: variant for variant in config.variants}
    named = {pick(name, variants, "variant").name for name in args.variant}
    suite = suite_from(config, args.suite, args.extra)
    if existing:
        stacks: tuple[Stack, ...] = (existing,)
    elif args.newest:
        stacks = with_newest(config, args.stack, args.all, say)
    else:
        stacks = stacks_from(config, args)
    given: dict[str, Any] = {"cpus": cpus_here()}
    for field, option in OPTIONS.items():
        value = getattr(args, option.name)
        if value is not None:
            given[field] = tuple(value) if isinstance(value, list) else value
    request = RunRequest(
        config=config.path,
        stacks=tuple(_on_chips(stack, args.chip or stack.chips or config.chips) for stack in stacks),
        variants=tuple(variant for variant in config.variants if variant.name in named) or config.default_variants,
        variant_variables=tuple(sorted({name for variant in config.variants for name in variant.env})),
        suite=suite,
        expectations=_expectations(config, suite),
        pytest_args=tuple(args.pytest_args),
        **given,
    )
    return request.with_triton_ascend(args.triton_ascend) if args.triton_ascend else request


def _on_chips(stack: Stack, chips: Sequence[str]) -> Stack:
    return replace(stack, chips=tuple(dict.fromkeys(map(normal_chip_name, chips))))

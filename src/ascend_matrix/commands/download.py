"""`download`: fill a folder with every wheel that a machine without internet needs."""

import argparse
import functools
import platform
import shlex
from pathlib import Path

from ascend_matrix.commands import options
from ascend_matrix.envs.download import SETTINGS_FILE, Wheelhouse
from ascend_matrix.envs.own_wheel import NAME
from ascend_matrix.envs.uv import InstallError
from ascend_matrix.platforms import ARCHITECTURES
from ascend_matrix.run.output import refuse_a_file
from ascend_matrix.terminal import say

_OTHER_NAMES = {"arm64": "aarch64", "amd64": "x86_64", "x86-64": "x86_64"}


def _architecture(text: str) -> str:
    return _OTHER_NAMES.get(text.strip().lower(), text.strip().lower())


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_options(parser, "config", "stack", "all", "extra")
    add = parser.add_argument
    add("--platform", type=_architecture, choices=ARCHITECTURES, default=platform.machine(), help="default: this one")
    add("--out", type=Path, default=Path("wheelhouse"), metavar="DIR", help="default: wheelhouse")
    add("--ray", action="store_true", help="also Ray, for `matrix --ray`")


def run(args: argparse.Namespace) -> int:
    config = options.config_from(args)
    suite = options.suite_from(config, path=None, extra=args.extra)
    stacks = options.stacks_from(config, args)
    refuse_a_file(args.out)
    house = Wheelhouse(folder=args.out.absolute(), architecture=args.platform, say=say)
    pythons = sorted({stack.pins.python for stack in stacks})
    steps = {f"the runner for Python {p}": functools.partial(house.add_runner, p, ["ray"] * args.ray) for p in pythons}
    steps |= {stack.id: functools.partial(house.add_stack, stack, suite) for stack in stacks}
    missing = []
    for name, step in steps.items():
        say(f"{name}: fetching for {args.platform}")
        try:
            step()
        except InstallError as error:
            say(f"{name}: not fetched: {error}")
            missing.append(name)
    if missing:
        say(f"{args.out} lacks {', '.join(missing)}. Run again to fetch only what is missing.")
        return 1
    files = list(house.folder.iterdir())
    folder = shlex.quote(house.folder.name)
    say(
        f"{args.out} holds {len(files)} files, {sum(file.stat().st_size for file in files) / 1e9:.1f} GB. Copy it to "
        f"a machine that has Python {' and '.join(pythons)}, and there, beside it:\n"
        f"  pip install --no-index --find-links {folder} {shlex.quote(NAME + '[ray]' * args.ray)}\n"
        f'  export UV_CONFIG_FILE="$PWD"/{folder}/{SETTINGS_FILE}'
    )
    return 0

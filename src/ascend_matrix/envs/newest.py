"""`--newest`: the newest triton-ascend on the user's indexes, in the stack that the vendor declares for it."""

import itertools
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from packaging.version import Version

from ascend_matrix.envs.scratch import scratch_folder
from ascend_matrix.envs.uv import InstallError, uv
from ascend_matrix.errors import UsageError
from ascend_matrix.index import VENDOR_INDEX
from ascend_matrix.plan.config import Config
from ascend_matrix.plan.declared import described, stack_for
from ascend_matrix.plan.stacks import Stack

_NAME = "newest"
_ID = re.compile(rf"{_NAME}(?:-ta(?P<release>\d[\w.]*)-torch.*)?", re.IGNORECASE)
# In order of preference. uv passes over a release that has no wheel for the Python it is asked about.
_PYTHONS = ("3.11", "3.12", "3.13", "3.14")


def with_newest(config: Config, ids: Sequence[str], everything: bool, say: Callable[[str], None]) -> tuple[Stack, ...]:
    """The chosen stacks and the newest. An earlier newest stack's id names its release, for reruns."""
    own = {stack.id for stack in config.stacks}
    named = {name: found["release"] for name in ids if name not in own and (found := _ID.fullmatch(name.strip()))}
    others = [name for name in ids if name not in named]
    chosen = config.chosen(others, everything) if others or not ids else ()
    newest = [_stack(config, release) for release in dict.fromkeys(named.values()) or [None]]
    for stack in newest:
        say(f"{stack.id} runs for --newest: {described(stack.pins)}")
    return tuple(dict.fromkeys([*chosen, *newest]))


def _stack(config: Config, release: str | None) -> Stack:
    release, python = _look_up(release)
    declared = stack_for(release)
    if declared is None:
        raise UsageError(f"Nothing is declared for triton-ascend {release}. Write its stack into {config.path}.")
    pins = replace(declared, triton_ascend=release, python=python)
    made = Stack(id=f"{_NAME}-ta{release}-torch{pins.torch}-cann{pins.cann}", pins=pins)
    return next((stack for stack in config.stacks if stack.pins == pins and not stack.wheel), made)


def _look_up(release: str | None) -> tuple[str, str]:
    """The newest release, or the one named, and a Python that it has a wheel for."""
    vendor = os.environ.get(VENDOR_INDEX)
    # One at a time: asked together, an index that refuses its password would be passed over in silence.
    indexes = [{}, {"UV_INDEX": vendor, "UV_INDEX_STRATEGY": "first-index"}] if vendor else [{}]
    pythons: dict[str, str] = {}
    absent = None
    for index, python in itertools.product(indexes, _PYTHONS):
        try:
            pythons.setdefault(_resolved(release, python, index), python)
        except InstallError as error:
            if not error.absent:
                raise UsageError(f"Cannot find the newest triton-ascend: {error}") from error
            absent = absent or error
    if not pythons:
        raise UsageError(f"Cannot find the newest triton-ascend: {absent}")
    return max(pythons.items(), key=lambda found: Version(found[0]))


def _resolved(release: str | None, python: str, index: Mapping[str, str]) -> str:
    options = ["--no-deps", "--only-binary=:all:", "--refresh-package=triton-ascend", f"--python-version={python}"]
    with scratch_folder() as folder:
        listed = folder / "requirements.in"
        listed.write_text(f"triton-ascend=={release}" if release else "triton-ascend", encoding="utf-8")
        return (
            uv("pip", "compile", "--no-header", *options, listed, env=index).partition("triton-ascend==")[2].split()[0]
        )

"""Locks: one constraints file for each stack, which serves x86_64 and aarch64."""

from dataclasses import replace
from enum import Enum

from packaging.requirements import Requirement

from ascend_matrix.envs import own_needs, requirements
from ascend_matrix.envs.own_needs import pins_in
from ascend_matrix.envs.scratch import scratch_folder
from ascend_matrix.errors import UsageError
from ascend_matrix.files import digest_of
from ascend_matrix.plan.stacks import Stack
from ascend_matrix.plan.suite import Suite
from ascend_matrix.platforms import ARCHITECTURES

# What our plugin needs is written as comments, which constrain nothing.
_ADDED = "# Added for ascend-matrix, where it fits: "


class LockState(Enum):
    CURRENT = "current"
    STALE = "stale"
    MISSING = "missing"


def _inputs_line(stack: Stack, suite: Suite) -> str:
    pins = stack.pins
    digest = digest_of(requirements.described(suite.install, suite.project), *suite.overrides)
    return (
        f"# For python {pins.python}, triton-ascend {pins.triton_ascend}, torch {pins.torch}, "
        f"torch-npu {pins.torch_npu}, other requirements {digest}"
    )


def lock_lines(stack: Stack) -> list[str]:
    if stack.lock is None or not stack.lock.exists():
        return []
    try:
        return [line.strip() for line in stack.lock.read_text(encoding="utf-8-sig").splitlines() if line.strip()]
    except UnicodeDecodeError:
        raise UsageError(f"{stack.lock} is not UTF-8 text. Delete it, and run `nox -s lock`.") from None


def own_pins(stack: Stack) -> dict[str, str]:
    return pins_in("\n".join(line.removeprefix(_ADDED) for line in lock_lines(stack) if line.startswith(_ADDED)))


def lock_state(stack: Stack, suite: Suite) -> LockState:
    lines = lock_lines(stack)
    if not lines:
        return LockState.MISSING
    python = {"python_version": stack.pins.python}
    needs = [one for one in map(Requirement, requirements.STACK_NEEDS) if not one.marker or one.marker.evaluate(python)]
    fits = not own_needs.unfit([*needs, *requirements.companions(stack)], pins_in("\n".join(lines)))
    # The last line vouches for those above it, so a lock that was cut short does not pass for current.
    return LockState.CURRENT if fits and _inputs_line(stack, suite) in lines else LockState.STALE


def target_options(python: str, architecture: str) -> list[str]:
    return [f"--python-version={python}", f"--python-platform={architecture}-manylinux_2_28"]


def resolve_for(stack: Stack, suite: Suite, architecture: str, preferred: dict[str, str]) -> dict[str, str]:
    """Every package of the stack on one architecture, with the `preferred` versions where they fit."""
    with scratch_folder() as folder:
        output = own_needs.write_pins(folder / "pins.txt", preferred)
        target = target_options(stack.pins.python, architecture)
        return pins_in(requirements.resolve(stack, replace(suite, extra=()), "compile", *target, "-o", output))


def render_lock(stack: Stack, suite: Suite, upgrade: bool) -> str:
    preferred = {} if upgrade else own_pins(stack) | pins_in("\n".join(lock_lines(stack)))
    pins: dict[tuple[str, str], list[str]] = {}
    added: dict[str, str] = {}
    sources = requirements.source_options(suite.install, suite.project)
    for architecture in ARCHITECTURES:
        resolved = resolve_for(stack, suite, architecture, preferred)
        preferred |= resolved
        for pin in resolved.items():
            pins.setdefault(pin, []).append(architecture)
        added |= own_needs.resolve(
            resolved, preferred | added, target_options(stack.pins.python, architecture), sources
        )
    lines = [
        f"{name}=={version}" + ("" if len(where) > 1 else f' ; platform_machine == "{where[0]}"')
        for (name, version), where in sorted(pins.items())
    ]
    lines += [f"{_ADDED}{name}=={version}" for name, version in sorted(added.items())]
    return "\n".join(["# Written by `nox -s lock` from matrix.toml.", *lines, _inputs_line(stack, suite), ""])

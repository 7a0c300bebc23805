"""Locks: one constraints file for each stack, which serves x86_64 and aarch64."""

import re
from enum import Enum

from ascend_matrix.envs import requirements
from ascend_matrix.envs.scratch import scratch_folder
from ascend_matrix.errors import UsageError
from ascend_matrix.files import digest_of
from ascend_matrix.plan.stacks import Stack
from ascend_matrix.plan.suite import Suite
from ascend_matrix.platforms import ARCHITECTURES

_PIN = re.compile(r"^([\w.-]+)==([\w.!]+)", re.MULTILINE)


class LockState(Enum):
    CURRENT = "current"
    STALE = "stale"
    MISSING = "missing"


def _inputs_line(stack: Stack, suite: Suite) -> str:
    pins = stack.pins
    others = [
        *requirements.PLUGIN_NEEDS,
        *requirements.STACK_NEEDS,
        *requirements.described(suite.install, suite.project),
    ]
    digest = digest_of(others)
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


def lock_state(stack: Stack, suite: Suite) -> LockState:
    lines = lock_lines(stack)
    if not lines:
        return LockState.MISSING
    pins = dict(_PIN.findall("\n".join(lines)))
    fits = all(pins[one.name] in one.specifier for one in requirements.companions(stack) if one.name in pins)
    # The last line vouches for those above it, so a lock that was cut short does not pass for current.
    return LockState.CURRENT if fits and _inputs_line(stack, suite) in lines else LockState.STALE


def target_options(python: str, architecture: str) -> list[str]:
    return [f"--python-version={python}", f"--python-platform={architecture}-manylinux_2_28"]


def resolve_for(stack: Stack, suite: Suite, architecture: str, preferred: dict[str, str]) -> dict[str, str]:
    """Every package of the stack on one architecture, with the `preferred` versions where they fit."""
    with scratch_folder() as folder:
        output = folder / "pins.txt"
        output.write_text("".join(f"{name}=={version}\n" for name, version in preferred.items()), encoding="utf-8")
        target = target_options(stack.pins.python, architecture)
        # A lock holds no local versions, so that either build of torch satisfies it.
        resolved = requirements.resolve(stack, suite.install, suite.project, "compile", *target, "-o", output)
    return dict(_PIN.findall(resolved))


def render_lock(stack: Stack, suite: Suite, upgrade: bool) -> str:
    preferred = {} if upgrade else dict(_PIN.findall("\n".join(lock_lines(stack))))
    pins: dict[tuple[str, str], list[str]] = {}
    for architecture in ARCHITECTURES:
        resolved = resolve_for(stack, suite, architecture, preferred)
        preferred |= resolved
        for pin in resolved.items():
            pins.setdefault(pin, []).append(architecture)
    lines = [
        f"{name}=={version}" + ("" if len(where) > 1 else f' ; platform_machine == "{where[0]}"')
        for (name, version), where in sorted(pins.items())
    ]
    return "\n".join(["# Written by `nox -s lock` from matrix.toml.", *lines, _inputs_line(stack, suite), ""])

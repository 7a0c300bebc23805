"""Make what a suite installs resolve beside its stack, in the releases that the project asks for."""

import platform
import re
from collections.abc import Mapping
from dataclasses import replace

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from ascend_matrix.envs import own_needs, requirements
from ascend_matrix.envs.lock import target_options
from ascend_matrix.envs.uv import InstallError
from ascend_matrix.plan.stacks import Stack
from ascend_matrix.plan.suite import Suite
from ascend_matrix.results.record.records import Status

_MOST_ROUNDS = 20
# uv's words for one link of a conflict, such as "a==1 depends on b[extra]>=2".
_DEMAND = re.compile(r"([A-Za-z][\w.-]*)\S* depends? on ([A-Za-z][\w.-]*)(\[[^]]*\])?(\S*)")
_CAPS = ("==", "===", "~=", "<", "<=")


def fitted(stack: Stack, suite: Suite, wanted: Mapping[str, Requirement]) -> Suite:
    """`wanted` is what the project lists, if nothing installs the project. Where nothing helps, nothing changes."""
    if not requirements.to_install(suite.install, suite.project):
        return suite
    target = target_options(stack.pins.python, platform.machine())
    held = _held(stack)
    trial = suite
    for _ in range(_MOST_ROUNDS):
        try:
            resolved = own_needs.pins_in(requirements.resolve(stack, trial, "compile", *target))
        except InstallError as error:
            causes = _causes(str(error), held) if error.status is Status.BROKEN else ()
            # An override also replaces the extras that were asked for.
            overrides = (f"{name}{extras}{wanted[name].specifier if name in wanted else ''}" for name, extras in causes)
            override = next((one for one in overrides if one not in trial.overrides), None)
            if override is None:
                break
            trial = replace(trial, overrides=(*trial.overrides, override))
            continue
        # A package that another one brings would else come in a release that the project does not take.
        brought = [need for name, need in wanted.items() if name in resolved and name not in held]
        limited = [need for need in brought if _is_capped(need) or own_needs.unfit([need], resolved)]
        new = [str(need) for need in limited if str(need) not in trial.install]
        if not new:
            return trial
        trial = replace(trial, install=(*trial.install, *new))
    return suite


def _held(stack: Stack) -> set[str]:
    needs = (
        *map(Requirement, (*requirements.pinned(stack), *requirements.STACK_NEEDS)),
        *requirements.companions(stack),
    )
    return {"triton", *(canonicalize_name(need.name) for need in needs)}


def _is_capped(need: Requirement) -> bool:
    return any(one.operator in _CAPS for one in need.specifier)


def _causes(conflict: str, held: set[str]) -> list[tuple[str, str]]:
    """The packages of which something other than the stack demands certain releases, with the extras that it wants."""
    demands = [(canonicalize_name(one[1]), canonicalize_name(one[2]), one) for one in _DEMAND.finditer(conflict)]
    of_the_stack = held | {name for asker, name, _ in demands if asker in held}
    limited = ((name, one) for _, name, one in demands if re.search("[<=>]", one[4]))
    return [(name, one[3] or "") for name, one in limited if name not in of_the_stack]

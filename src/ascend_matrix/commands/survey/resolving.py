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


def fitted(stack: Stack, suite: Suite, wanted: Mapping[str, Requirement]) -> tuple[Suite, list[str]]:
    """`wanted` is what the project lists, if nothing installs the project. Returns also those that cannot be had."""
    settled = _without_conflicts(stack, suite) if requirements.to_install(suite.install, suite.project) else None
    if settled is None:
        return suite, []
    suite, resolved = settled
    # A package that another one brings would else come in a release that the project does not take.
    brought = [need for name, need in wanted.items() if name in resolved and name not in _held(stack)]
    limited = [str(need) for need in brought if _is_capped(need) or own_needs.unfit([need], resolved)]
    unmet = []
    for need in (need for need in limited if need not in suite.install):
        trial = replace(suite, install=(*suite.install, need))
        try:
            _resolved(stack, trial)
            suite = trial
        except InstallError:
            # No override: to fit an old release among new ones, uv would go back by years.
            unmet.append(need)
    return suite, unmet


def _resolved(stack: Stack, suite: Suite) -> dict[str, str]:
    target = target_options(stack.pins.python, platform.machine())
    return own_needs.pins_in(requirements.resolve(stack, suite, "compile", *target))


def _without_conflicts(stack: Stack, suite: Suite) -> tuple[Suite, dict[str, str]] | None:
    for _ in range(_MOST_ROUNDS):
        try:
            return suite, _resolved(stack, suite)
        except InstallError as error:
            causes = _causes(str(error), _held(stack)) if error.status is Status.BROKEN else []
        new = [cause for cause in causes if cause not in suite.overrides]
        if not new:
            break
        suite = replace(suite, overrides=(*suite.overrides, new[0]))
    return None


def _held(stack: Stack) -> set[str]:
    needs = (
        *map(Requirement, (*requirements.pinned(stack), *requirements.STACK_NEEDS)),
        *requirements.companions(stack),
    )
    return {"triton", *(canonicalize_name(need.name) for need in needs)}


def _is_capped(need: Requirement) -> bool:
    return any(one.operator in _CAPS for one in need.specifier)


def _causes(conflict: str, held: set[str]) -> list[str]:
    """The packages of which something other than the stack demands certain releases, with the extras that it wants."""
    demands = [(canonicalize_name(one[1]), canonicalize_name(one[2]), one) for one in _DEMAND.finditer(conflict)]
    of_the_stack = held | {name for asker, name, _ in demands if asker in held}
    limited = ((name, one) for _, name, one in demands if re.search("[<=>]", one[4]))
    return [name + (one[3] or "") for name, one in limited if name not in of_the_stack]

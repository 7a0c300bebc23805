"""The stack that comes nearest to the versions that a project asks for."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.specifiers import SpecifierSet

from ascend_matrix.commands.survey.listed import Listing
from ascend_matrix.plan import declared
from ascend_matrix.plan.pins import Pins
from ascend_matrix.plan.stacks import Stack
from ascend_matrix.plan.tables import default_id, torch_of
from ascend_matrix.terminal import say
from ascend_matrix_plugin.shared.releases import COMPILER_OF_CANN

# By weight: where not all can be had, the first counts most.
_COMPONENTS = ("triton_ascend", "torch_npu", "torch", "python")
_OLDEST_PYTHON = "3.10"


@dataclass(frozen=True)
class _Wish:
    component: str
    versions: SpecifierSet
    file: Path

    def __str__(self) -> str:
        return f"{declared.LABELS[self.component]}{self.versions} ({self.file})"

    @property
    def exact(self) -> str | None:
        pins = (one.version for one in self.versions if one.operator == "==" and "*" not in one.version)
        return next((declared.public_version(self.component, version) for version in pins), None)

    def is_met(self, pins: Pins) -> bool:
        version = getattr(pins, self.component)
        # A stack names no patch level of Python, and gets a late one.
        return self.versions.contains(f"{version}.99" if self.component == "python" else version, prereleases=True)


def pinned_stack(given: Listing, listings: Sequence[Listing], shipped: Sequence[Stack]) -> Stack:
    """Says what it chose, and what it could not have."""
    wishes = list(_wishes(given, listings))
    known = [*(stack.pins for stack in shipped), *sorted(_declared(), key=_standing, reverse=True)]
    pins = _with_exact_pins(max(known, key=lambda pins: [wish.is_met(pins) for wish in wishes]), wishes)
    pins = _with_public_compiler(pins)
    if met := [str(wish) for wish in wishes if wish.is_met(pins) and wish.component != "python"]:
        say(f"The project asks for {', '.join(met)}. Its stack is {declared.described(pins)}.")
    for wish in wishes:
        if not wish.is_met(pins):
            instead = getattr(pins, wish.component)
            say(f"Cannot have {wish}: no known stack has it beside the other versions. The stack has {instead}.")
    return Stack(
        id=default_id({"triton-ascend": pins.triton_ascend, "torch": pins.torch, "cann": pins.cann}), pins=pins
    )


def _wishes(given: Listing, listings: Sequence[Listing]) -> Iterator[_Wish]:
    for_ascend = [one for one in listings if one.needs.keys() & {"triton-ascend", "torch-npu"}]
    for component in _COMPONENTS:
        name = component.replace("_", "-")
        found = [
            _Wish(component, SpecifierSet(re.sub(r"\+[\w.]+", "", str(one.needs[name].specifier))), one.file)
            for one in (given, *for_ascend, *(one for one in listings if one.always))
            if name in one.needs and one.needs[name].specifier
        ]
        if found:
            yield next((wish for wish in found if wish.exact or wish.file == given.file), found[0])


def _declared() -> Iterator[Pins]:
    for row in declared.declarations():
        parts = [row.releases(name) for name in ("triton_ascend", "torch", "cann", "python")]
        for release, torch, cann, python in itertools.product(*parts):
            pins = Pins(python=python, triton_ascend=release, torch=torch, torch_npu="", cann=cann)
            named = [build for build in row.releases("torch_npu") if torch_of(build) == torch]
            # As text, 3.8 and 3.9 are shorter than the oldest that we run on.
            if len(python) == len(_OLDEST_PYTHON):
                yield from (replace(pins, torch_npu=build) for build in (*named, declared.torch_npu_for(pins)) if build)


def _standing(pins: Pins) -> tuple[bool, int, bool]:
    """A public compiler first, without which the host checks less."""
    return pins.cann in COMPILER_OF_CANN, declared.fits_cann(pins), pins.python == "3.11"


def _with_public_compiler(pins: Pins) -> Pins:
    """No project pins CANN, and an old torch_npu may lead to one whose compiler the host cannot have."""
    made_for = declared.stack_for(pins.triton_ascend)
    if made_for and made_for.cann in COMPILER_OF_CANN and pins.cann not in COMPILER_OF_CANN:
        return replace(pins, cann=made_for.cann)
    return pins


def _with_exact_pins(pins: Pins, wishes: Sequence[_Wish]) -> Pins:
    """A version that is pinned needs no document to name it, but torch and torch_npu go together."""
    exact = {wish.component: wish.exact for wish in wishes if wish.exact and not wish.is_met(pins)}
    if release := exact.get("triton_ascend"):
        made_for = declared.stack_for(release) or pins
        pins = replace(pins, triton_ascend=release, cann=made_for.cann)
        torch_is_free = not any(wish.component.startswith("torch") for wish in wishes)
        pins = replace(made_for, triton_ascend=release) if torch_is_free else pins
    if build := exact.get("torch_npu"):
        return replace(pins, torch_npu=build, torch=torch_of(build))
    if (torch := exact.get("torch")) and not any(wish.component == "torch_npu" for wish in wishes):
        build = declared.torch_npu_for(replace(pins, torch=torch))
        return replace(pins, torch=torch, torch_npu=build) if build else pins
    return pins

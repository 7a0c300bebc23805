"""Collect a project's tests in its stack, and mend its settings until no import error is left that we can mend."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from ascend_matrix.commands.survey import layout
from ascend_matrix.commands.survey.listed import listed_requirements
from ascend_matrix.commands.survey.mends import Mend, Mender
from ascend_matrix.commands.survey.resolving import fitted
from ascend_matrix.envs.requirements import local_path
from ascend_matrix.envs.scratch import scratch_folder
from ascend_matrix.plan.stacks import Stack
from ascend_matrix.plan.suite import Suite
from ascend_matrix.plan.variants import Variant
from ascend_matrix.report.text import plural
from ascend_matrix.results.advise.diagnosis import first_release_with
from ascend_matrix.results.record.records import Outcome, RawCase
from ascend_matrix.run import output
from ascend_matrix.run.cell_folder import CellFolder
from ascend_matrix.run.request import RunRequest
from ascend_matrix.run.schedule import run_sessions
from ascend_matrix.terminal import say

# A file shows only the first of its imports that fails.
_MOST_ROUNDS = 20
_MOST_SHOWN = 5
_NO_NETWORK = re.compile("Failed to fetch|etwork (connectivity|was disabled)")
_STACK_IS_ABSENT = re.compile(r"is not on your index|index has no such (triton-ascend|torch)")


@dataclass(frozen=True, kw_only=True)
class Draft:
    """What goes into matrix.toml."""

    suite: Path | None
    install: tuple[str, ...]
    # The part of `install` that the user asked for.
    given: tuple[str, ...]
    stand_ins: tuple[str, ...]
    overrides: tuple[str, ...] = ()
    # The tests are collected in the last.
    stacks: tuple[Stack, ...]
    # For where the project's own stack is on no index.
    fallback: Stack
    variants: tuple[Variant, ...]
    unlisted: tuple[str, ...] = ()
    # Releases that the project asks for, and its other packages do not allow.
    unmet: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class _Collection:
    # Why pytest never started, if it did not.
    obstacle: str = ""
    tests: int = 0
    # The files that were not collected, and why pytest gave up, if it did.
    left_out: tuple[RawCase, ...] = ()
    trouble: str = ""
    log: str = ""


def improved(draft: Draft, config: Path) -> Iterator[Draft]:
    """Each better draft, as it is found."""
    say(f"Collecting the tests in {draft.stacks[0].id}. A first install takes minutes; --no-collect skips this.")
    draft, found = _installable(draft, config)
    if found.obstacle:
        say(f"The tests were not collected, so matrix.toml may lack what they need: {found.obstacle}")
        return
    yield draft
    mender, tried = Mender(), set[Mend]()
    for _ in range(_MOST_ROUNDS):
        new = [mend for mend in _mends(mender, found) if mend not in tried and mend.kind != "unlisted"]
        if not new:
            break
        tried.update(new)
        # Together where that works, as it mostly does. Else one bad package must not hold up the others.
        for mends in [new, *([one] for one in new if len(new) > 1)]:
            better = _fitted(_with(draft, mends))
            after = _collect(better, config)
            if not after.obstacle:
                say("Added " + ", ".join(f"{'a stand-in for ' * (m.kind == 'stand-in')}{m.name}" for m in mends))
                draft, found = better, after
                yield draft
                if mends is new:
                    break
            elif len(mends) == 1:
                say(f"The tests need {mends[0].name}, which was not added: {after.obstacle}")
    draft = replace(draft, unlisted=tuple(mend.name for mend in _mends(mender, found) if mend.kind == "unlisted"))
    yield draft
    if draft.overrides:
        say(f"To end a conflict, these replace what other packages ask for: {', '.join(draft.overrides)}")
    for need in draft.unmet:
        say(f"Cannot have the project's {need}, which conflicts with the other packages. Another release is installed.")
    for name in filter(lambda name: name.startswith("triton."), draft.stand_ins):
        say(f"A dependency imports {name}, which this stack lacks. With a chip there is no stand-in, and that fails.")
    _tell(found, draft.unlisted)


def _mends(mender: Mender, found: _Collection) -> list[Mend]:
    return mender.mends(found.log, [one.message for one in found.left_out if one.outcome is Outcome.SKIPPED])


def _with(draft: Draft, mends: list[Mend]) -> Draft:
    install = (*draft.install, *(mend.name for mend in mends if mend.kind == "install"))
    stand_ins = (*draft.stand_ins, *(mend.name for mend in mends if mend.kind == "stand-in"))
    return replace(draft, install=tuple(dict.fromkeys(install)), stand_ins=tuple(dict.fromkeys(stand_ins)))


def _installable(first: Draft, config: Path) -> tuple[Draft, _Collection]:
    """Step back from what cannot be installed. If that does not help either, nothing is changed."""
    draft = _fitted(first)
    found = _collect(draft, config)
    failed, steps = found, []
    while found.obstacle:
        step = _step_back(draft, found.obstacle)
        if step is None:
            return first, failed
        draft, said = _fitted(step[0]), step[1]
        steps.append(said)
        found = _collect(draft, config)
    for said in steps:
        say(said)
    return draft, found


def _step_back(draft: Draft, obstacle: str) -> tuple[Draft, str] | None:
    fallback, bare = draft.fallback, (*layout.own_packages(), *draft.given)
    if _STACK_IS_ABSENT.search(obstacle):
        if fallback.pins == draft.stacks[-1].pins:
            return None
        name = f"{fallback.id}-fallback" if fallback.id == draft.stacks[0].id else fallback.id
        stacks = (*draft.stacks, replace(fallback, id=name, lock=None))
        said = f"Cannot have the project's versions here: {obstacle}\nAdded the stack {name} beside them."
        return replace(draft, stacks=stacks), said
    if _NO_NETWORK.search(obstacle) or _fitted(replace(draft, install=bare, overrides=())).install == draft.install:
        return None
    return replace(draft, install=bare, overrides=()), (
        f"Cannot install {', '.join(draft.install)}: {obstacle}\n"
        "So the project is imported from its folder, and gets only the packages that its tests import."
    )


def _suite(draft: Draft) -> Suite:
    assert draft.suite
    return Suite(
        path=draft.suite.resolve(),
        project=Path.cwd(),
        install=draft.install,
        overrides=draft.overrides,
        stand_in_modules=draft.stand_ins,
    )


def _fitted(draft: Draft) -> Draft:
    # What the user gave wins, and a project that is installed states its needs itself.
    given = {canonicalize_name(Requirement(one).name) for one in draft.given if not local_path(one, Path.cwd())}
    is_installed = any(local_path(entry, Path.cwd()) == Path.cwd().resolve() for entry in draft.install)
    listings = [one for one in listed_requirements() if one.always and one.file.parent == Path() and not is_installed]
    wanted = {name: need for one in listings for name, need in one.needs.items() if name not in given}
    suite, unmet = fitted(draft.stacks[-1], _suite(draft), wanted)
    return replace(draft, install=suite.install, overrides=suite.overrides, unmet=tuple(unmet))


def _collect(draft: Draft, config: Path) -> _Collection:
    request = RunRequest(
        config=config,
        stacks=draft.stacks[-1:],
        variants=draft.variants[:1],
        suite=_suite(draft),
        evidence="host",
        pytest_args=("--collect-only", "-qq", "--color=no"),
    )
    with scratch_folder() as scratch, output.claimed(scratch / "out") as out:
        run_sessions(request, out, lambda: True)
        folder = CellFolder(out, request.cells[0])
        cell = folder.read()
        if cell is None or not folder.passes():
            return _Collection(obstacle=(cell and cell.reason) or "its process ended early")
        tally = folder.tally()
        return _Collection(
            tests=len(tally.collected or ()),
            left_out=tuple(attempts[-1] for attempts in tally.attempts.values()),
            trouble=(cell.reason or "") if tally.collected is None else "",
            log=folder.log.read_text(encoding="utf-8", errors="replace"),
        )


def _since(message: str) -> str:
    release = first_release_with(message.rpartition(" ")[2])
    return f", which came with triton-ascend {release}. Choose that with `init --triton-ascend`." if release else ""


def _tell(found: _Collection, unlisted: tuple[str, ...]) -> None:
    say(found.trouble or f"Collected {plural(found.tests, 'test')}.")
    files: dict[str, list[str]] = {}
    for one in found.left_out:
        files.setdefault(one.message.partition("\n")[0], []).append(one.id)
    for message, names in sorted(files.items(), key=lambda item: -len(item[1]))[:_MOST_SHOWN]:
        others = f" and {len(names) - 1} more" if len(names) > 1 else ""
        say(f"  Not collected: {names[0]}{others}: {message}{_since(message)}")
    if len(files) > _MOST_SHOWN:
        say(f"  A run shows {plural(len(files) - _MOST_SHOWN, 'more cause')}.")
    if unlisted:
        say(
            f"The tests import {', '.join(unlisted)}, which the project does not list. No package is installed on a "
            "guess: add the right one to `install` in matrix.toml, or delete that file and run `init --with PACKAGE`."
        )

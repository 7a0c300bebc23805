"""How one test differs between two sides."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from ascend_matrix.results.judge.bounds import FIGURES, figures, gist, spelled
from ascend_matrix.results.judge.catalogue import catalogue
from ascend_matrix.results.record.records import (
    FAILURES,
    OWN_FAULT,
    Accuracy,
    CaseResult,
    Cell,
    ChangeKind,
    Evidence,
    Failure,
    Outcome,
    Verdict,
)
from ascend_matrix_plugin.shared.chips import memory_bytes

# The margins leave out a changed rounding and, in a failure, the noise of a chip or of inputs that have no seed.
GROWTH = 1.25
ULP_MARGIN = 0.5
_SIDE_CHARACTERS = 300
# The depth of a test that passed or failed.
MEASURED = 2
Difference = tuple[ChangeKind, str]


@dataclass(frozen=True)
class CasePair:
    """One test on two sides, and their cells. A test that a side lacks is None."""

    before: CaseResult | None
    after: CaseResult | None
    old: Cell
    new: Cell

    def differences(self) -> Iterator[Difference]:
        before, after = self.before, self.after
        kind = _classify(before, after)
        told = f"was {_state(before)}, now {_state(after)}"
        unlike = before and after and self._unlike(before, after, kind)
        worse = before and after and kind is ChangeKind.STILL_FAILING and self._fails_otherwise(before, after)
        if unlike:
            yield ChangeKind.NOT_COMPARABLE, f"{told}; {unlike}"
        elif worse:
            yield worse
        elif kind:
            yield kind, told
        if before and after and self.old.evidence is self.new.evidence:
            yield from _figure_changes(before, after, self.old.chip, self.new.chip)
            yield from self._new_hazards(before, after)

    def _unlike(self, before: CaseResult, after: CaseResult, kind: ChangeKind | None) -> str | None:
        """Why the difference may be ours and not the stack's: the sides rest on other executors or stand-ins."""
        if kind in (ChangeKind.FIXED, ChangeKind.REGRESSED, ChangeKind.CHANGED_KIND):
            if self._only_a_compiler_refused(before, after):
                return "only one side has an Ascend compiler"
            return self._other_executor(before, after) or _other_stand_ins(before, after, kind)
        if kind is None and after.outcome is Outcome.PASSED and _same_means(self.old, self.new):
            # Still a pass, but one that measures less.
            fell_back = self._other_executor(before, after) if after.executor == "linalg" else None
            return fell_back or _other_stand_ins(before, after, ChangeKind.FIXED)
        return None

    def _only_a_compiler_refused(self, before: CaseResult, after: CaseResult) -> bool:
        sides = (before, self.old, self.new), (after, self.new, self.old)
        return any(
            test.stage == "compiler" and cell.compiler and other.evidence.on_cpu and not other.compiler
            for test, cell, other in sides
        )

    def _other_executor(self, before: CaseResult, after: CaseResult) -> str | None:
        was, now = _executor(before, self.old), _executor(after, self.new)
        # A failure that was traced to the lowering has run on both.
        if not was or not now or was == now or "lowering" in (before.layer, after.layer):
            return None
        return f"it ran on {was}, now on {now}"

    def _fails_otherwise(self, before: CaseResult, after: CaseResult) -> Difference | None:
        """For a test that fails on both sides, with the same kind."""
        if Verdict.FLAKY in (before.verdict, after.verdict):
            return None
        beyond = after.objection if before.verdict is Verdict.KNOWN else None
        found = None
        if self.old.evidence is self.new.evidence:
            found = _compare_failures(before, after, repeatable=self.new.evidence is Evidence.HOST)
        was, now = _executor(before, self.old), _executor(after, self.new)
        if found and was and now and was != now:
            found = ChangeKind.NOT_COMPARABLE, f"{found[1]}; it ran on {was}, now on {now}"
        return (ChangeKind.WORSENED, beyond) if beyond and not (found and found[0] is ChangeKind.WORSENED) else found

    def _new_hazards(self, before: CaseResult, after: CaseResult) -> Iterator[Difference]:
        watched = before.launches and before.executor == after.executor
        known = {*(hazard.kind for hazard in before.hazards), *after.excused}
        for hazard in after.hazards if watched and after.outcome is Outcome.PASSED else ():
            if hazard.kind not in known:
                known.add(hazard.kind)
                yield ChangeKind.NEW_HAZARD, f"passes, with a new warning: {hazard.message}"


def _same_means(old: Cell, new: Cell) -> bool:
    """Otherwise the whole cell differs, which is said once."""
    return bool(old.compiler) == bool(new.compiler) and old.provenance.executor == new.provenance.executor


def _executor(test: CaseResult, cell: Cell) -> str | None:
    # Before executors were recorded, the host had only this one.
    unrecorded = test.launches is None and test.kernels and cell.evidence is Evidence.HOST
    return test.executor or ("linalg" if unrecorded else None)


def _other_stand_ins(before: CaseResult, after: CaseResult, kind: ChangeKind) -> str | None:
    """The better result proves nothing if our code computed a part of it that the stack computed on the other side."""
    if before.stand_ins is None or after.stand_ins is None or not (before.executor and after.executor):
        return None
    lost, gained = (
        sorted(set(a) - set(b)) for a, b in ((before.stand_ins, after.stand_ins), (after.stand_ins, before.stand_ins))
    )
    if kind is ChangeKind.FIXED and gained:
        return f"our code now stands in for {', '.join(gained)}"
    if kind is ChangeKind.REGRESSED and lost and not gained:
        return f"our code stood in for {', '.join(lost)}, and no longer does"
    return None


def depth(test: CaseResult) -> int:
    """How much a result says about a kernel."""
    if test.outcome in (Outcome.SKIPPED, Outcome.UNAVAILABLE, Outcome.NOT_RUN) or test.kind == OWN_FAULT:
        return 0
    return 1 if test.outcome is Outcome.COMPILED else MEASURED


def _classify(before: CaseResult | None, after: CaseResult | None) -> ChangeKind | None:
    if after is None or after.outcome is Outcome.NOT_RUN:
        return ChangeKind.VANISHED
    was_flaky = before is not None and before.verdict is Verdict.FLAKY
    if after.flaked and after.objection and not (before and before.objection):
        return ChangeKind.WORSENED
    if after.verdict is Verdict.FLAKY:
        return ChangeKind.STILL_FAILING if was_flaky else ChangeKind.NEW_FLAKE
    if after.outcome in FAILURES and after.kind != OWN_FAULT:
        return _classify_failure(before, after)
    if before is None or before.outcome is Outcome.NOT_RUN:
        return ChangeKind.NEW_FAILURE if after.verdict is Verdict.UNEXPECTED else ChangeKind.ADDED
    if depth(after) < depth(before):
        return ChangeKind.REGRESSED if after.outcome is Outcome.UNAVAILABLE else ChangeKind.WEAKER_EVIDENCE
    if after.passed_without_kernel and before.launches:
        return ChangeKind.WEAKER_EVIDENCE
    if depth(after) > depth(before):
        return ChangeKind.ADDED
    return ChangeKind.FIXED if depth(before) and (before.outcome in FAILURES or was_flaky) else None


def _classify_failure(before: CaseResult | None, after: CaseResult) -> ChangeKind:
    if before and (before.outcome is Outcome.PASSED or before.verdict is Verdict.FLAKY):
        return ChangeKind.REGRESSED
    if before and before.outcome in FAILURES and before.kind != OWN_FAULT:
        same = (before.outcome, before.kind) == (after.outcome, after.kind)
        return ChangeKind.STILL_FAILING if same else ChangeKind.CHANGED_KIND
    if before and before.outcome is Outcome.COMPILED and after.kind == "compile":
        return ChangeKind.REGRESSED
    return ChangeKind.ADDED if after.verdict is Verdict.KNOWN else ChangeKind.NEW_FAILURE


def _compare_failures(before: CaseResult, after: CaseResult, repeatable: bool) -> Difference | None:
    was, now = before.failure, after.failure
    if was is None or now is None:
        return None
    old, new = figures(was), figures(now)
    # Only our own comparers give a digest, and their inputs are seeded.
    exact = repeatable and bool(was.digest and now.digest)
    grown = list(_grown(was, now, 1 if exact else GROWTH))
    if grown:
        return ChangeKind.WORSENED, f"fails worse: {'; '.join(grown)}"
    if (before.layer, after.layer) == ("compiler", "lowering"):
        return ChangeKind.WORSENED, "failed only in the compiler's output, and now in its input too"
    if old.keys() != new.keys() or was.total_values != now.total_values or (not new and gist(before) != gist(after)):
        return ChangeKind.CHANGED_KIND, "fails on both sides, but now at another check or with another error"
    # Of two sets of garbage, one has the slightly smaller error by chance.
    if exact and was.digest != now.digest and not any(new[name] * GROWTH < old[name] for name in old):
        return ChangeKind.CHANGED_KIND, "gives other wrong values, which are not clearly fewer or smaller"
    return None


def _grown(was: Failure, now: Failure, margin: float) -> Iterator[str]:
    old, new = figures(was), figures(now)
    for _, name, words in FIGURES if old else ():
        comparable = name == "overrun_bytes" or (name in old and was.total_values == now.total_values)
        if comparable and not new.get(name, 0) <= old.get(name, 0) * margin:
            yield f"{words} {spelled(old.get(name, 0))}, now {spelled(new[name])}"


def _state(test: CaseResult | None) -> str:
    if test is None:
        return "absent"
    if test.verdict is Verdict.FLAKY:
        return "flaky"
    if test.passed_without_kernel:
        return "passed with no kernel"
    if test.outcome not in FAILURES:
        return test.outcome.value
    return f"{test.outcome} ({', '.join(filter(None, (test.kind, test.verdict.value)))})"


def described(test: CaseResult | None) -> str:
    """A test on one side, with the line that says why it did not pass."""
    # The results that ship keep no messages.
    fault = catalogue().get(test.fault or "") if test and test.outcome in FAILURES else None
    line = test and (test.key_line or (fault and fault.title))
    return f"{_state(test)}: {line[:_SIDE_CHARACTERS]}" if line else _state(test)


def _figure_changes(before: CaseResult, after: CaseResult, old_chip: str, new_chip: str) -> Iterator[Difference]:
    alike = (before.executor, before.stand_ins) == (after.executor, after.stand_ins)
    # Where the same operations of ours stood in on both sides, what differs is still the stack's.
    same_stand_ins = alike and bool(after.stand_ins)
    earlier = {(entry.function, entry.dtype): entry for entry in before.accuracy}
    for new in after.accuracy if alike or before.launches is None else ():
        old = earlier.get((new.function, new.dtype))
        comparable = old and (same_stand_ins or not (old.stand_in or new.stand_in))
        loss = old and comparable and _loss_of_accuracy(old, new, after.outcome is Outcome.PASSED)
        if loss:
            yield ChangeKind.LESS_ACCURATE, f"{new.function} in {new.dtype}: {loss}"
    if before.ub_bits and after.ub_bits and after.ub_bits > before.ub_bits:
        was, now = _share(before.ub_bits, old_chip), _share(after.ub_bits, new_chip)
        yield ChangeKind.MORE_BUFFER, f"took {was} of the unified buffer, now {now}"


def _share(bits: int, chip: str) -> str:
    return f"{bits:,} bits ({bits / 8 / memory_bytes(chip)['UB']:.0%})"


def _loss_of_accuracy(old: Accuracy, new: Accuracy, passed: bool) -> str | None:
    if _is_worse(old.max_ulp, new.max_ulp):
        # For a failure, its own figures say so.
        return f"the largest error was {old.max_ulp:.3g} ULP, now {new.max_ulp:.3g}" if passed else None
    # A large error in one part of the domain hides what happens in the rest.
    earlier = dict(old.curve)
    worse = [(ulp, x) for x, ulp in new.curve if x in earlier and _is_worse(earlier[x], ulp)]
    ulp, x = max(worse, default=(0, 0))
    return f"near {x:.3g}, the error was {earlier[x]:.3g} ULP, now {ulp:.3g}" if worse else None


def _is_worse(old_ulp: float, new_ulp: float) -> bool:
    return new_ulp > old_ulp * GROWTH + ULP_MARGIN or (math.isnan(new_ulp) and math.isfinite(old_ulp))

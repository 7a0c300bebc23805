"""python -m benchmarks.mutation FOLDER [FUNCTION ...]

Each mutant is one cell of the first stack, which runs only the tests of the damaged function. The command
fails if a mutant that changed a result would ship, or if one that changed none would not.
"""

import os
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ascend_matrix import cli
from ascend_matrix.commands import options
from ascend_matrix.envs.install import site_packages
from ascend_matrix.plan.policy import Policy
from ascend_matrix.plan.variants import Variant
from ascend_matrix.results.compare.gate import Side, qualify
from ascend_matrix.results.record.records import Cell, Run, Verdict
from ascend_matrix.run.matrix import run_matrix
from benchmarks import stack
from benchmarks.mutation.mutants import TARGETS, Target, mutated

SEED = 0
# A mutant that changes no result, as in a branch that no test takes, is replaced by another, this many times at most.
ROUNDS = 3
# A fault whose error stays within the tests' tolerance is only a warning, unless the policy says otherwise.
POLICY = Policy(min_evidence="host", block=("less_accurate",))


@dataclass(frozen=True)
class Mutant:
    target: Target
    source: str
    edit: str
    tests: tuple[str, ...]


@dataclass(frozen=True)
class Measured:
    cell: Cell
    # For each test, the witness's hash of its tensors.
    hashes: dict[str, str]

    def results(self, tests: Sequence[str]) -> dict[str, object]:
        return {t.id: (t.outcome, t.kind, self.hashes.get(t.id)) for t in self.cell.tests if t.id in tests}

    def side(self, tests: Sequence[str]) -> Side:
        chosen = tuple(test for test in self.cell.tests if test.id in tests)
        return Side("", Run(cells=(replace(self.cell, variant="baseline", tests=chosen),)))


def _measure(out: Path, mutants: Sequence[Mutant] = (), selection: Sequence[str] = ()) -> list[Measured]:
    """A cell for each mutant or, with none, one of the stack as it is."""
    out.mkdir(parents=True)
    variants, only = [], {}
    for number, mutant in enumerate(mutants or [None]):
        env: dict[str, str | None] = {"TRITON_MUTANT_WITNESS": str(out / f"{number}.hashes")}
        if mutant:
            (out / f"mutant_{number}.py").write_text(mutant.source, encoding="utf-8")
            env["TRITON_MUTANT_FILE"] = str(out / f"mutant_{number}.py")
            env["TRITON_MUTANT_MODULE"] = f"triton.{mutant.target.file.removesuffix('.py').replace('/', '.')}"
            env["TRITON_MUTANT_TESTS"] = " ".join({test.partition("::")[0] for test in mutant.tests})
            only[f"mutated/{number}"] = mutant.tests
        variants.append(Variant(name=str(number), env=env))
    args = cli.parse(["here", "--evidence=host", "--cpus=1", f"--out={out}", "--", "-pwitness", *selection])
    existing = replace(stack.first_stack(), id="mutated", existing=stack.stack_python(), lock=None)
    run = run_matrix(replace(options.request_from(args, existing), variants=tuple(variants), only=only or None))
    return [Measured(cell, _hashes(out / f"{cell.variant}.hashes")) for cell in run.cells]


def _hashes(path: Path) -> dict[str, str]:
    lines = path.read_text(encoding="utf-8").splitlines() if path.exists() else []
    return {test: digest for digest, test in (line.split(" ", 1) for line in lines)}


def _mutants_of(target: Target, baseline: Cell) -> Iterator[Mutant]:
    using = (test for test in baseline.tests if all(word in test.id for word in target.tests.split(" and ")))
    tests = tuple(test.id for test in using if test.verdict is Verdict.KNOWN or not target.in_known_failures)
    if not tests:
        raise SystemExit(f"No test is left for {target}. Mend its entry in mutants.py.")
    file = site_packages(stack.stack_python().parents[1]) / "triton" / target.file
    return (Mutant(target, *made, tests) for made in mutated(file.read_text(encoding="utf-8"), target, SEED))


def _blockers(baseline: Measured, measured: Measured, tests: Sequence[str]) -> list[str]:
    gate = qualify(measured.side(tests), baseline.side(tests), POLICY).gate
    # Known failures alone hold no pass, which blocks the cell whatever the mutant did. So only a test's change counts.
    return sorted({reason.kind for reason in gate.reasons if reason.test}) if gate else []


def main(folder: Path, functions: Sequence[str]) -> int:
    os.environ["PYTHONPATH"] = str(Path(__file__).with_name("in_stack"))
    targets = [target for target in TARGETS if not functions or target.function in functions]
    (baseline,) = _measure(folder / "baseline", selection=["-k", " or ".join(f"({one.tests})" for one in targets)])
    supply = {target: _mutants_of(target, baseline.cell) for target in targets}
    wanted = [target for target in targets for _ in range(target.mutants)]
    counts = Counter[tuple[str, str, str]]()
    for round_ in range(1, ROUNDS + 1):
        mutants = [mutant for target in wanted if (mutant := next(supply[target], None))]
        wanted = []
        for mutant, measured in zip(mutants, mutants and _measure(folder / f"round-{round_}", mutants), strict=True):
            changed = baseline.results(mutant.tests) != measured.results(mutant.tests)
            blockers = _blockers(baseline, measured, mutant.tests)
            wanted += [] if changed else [mutant.target]
            where = "in known failures" if mutant.target.in_known_failures else "elsewhere"
            fate = where, "changed a result" if changed else "changed nothing", "blocked" if blockers else "shipped"
            counts[fate] += 1
            print(f"{mutant.target.function}, {mutant.edit}: {', '.join((*fate, *blockers))}", flush=True)
    for fate, count in sorted(counts.items()):
        print(f"{count} {', '.join(fate)}")
    return int(any((effect == "changed a result") != (end == "blocked") for _, effect, end in counts))


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).absolute(), sys.argv[2:]))

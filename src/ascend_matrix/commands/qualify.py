"""`qualify`: run or read a candidate and a baseline, and say whether the candidate can ship."""

import argparse
import contextlib
import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from ascend_matrix.commands import options, resuming
from ascend_matrix.commands.matrix import run_where_asked
from ascend_matrix.commands.report import publish
from ascend_matrix.envs.candidates import best_wheel, wheels_in
from ascend_matrix.errors import UsageError
from ascend_matrix.files import user_path
from ascend_matrix.lab.chips import normal_chip_name
from ascend_matrix.plan.config import Config
from ascend_matrix.plan.names import pick
from ascend_matrix.plan.policy import Policy
from ascend_matrix.results.compare.gate import WARNING_KINDS, Side, qualify
from ascend_matrix.results.judge.merge import join_runs, select_cells
from ascend_matrix.results.record.folders import load_source
from ascend_matrix.results.record.records import Evidence, Run
from ascend_matrix.results.record.store import RESULTS_FILE
from ascend_matrix.run.matrix import Interrupted
from ascend_matrix.run.output import claimed
from ascend_matrix.run.request import RunRequest
from ascend_matrix.terminal import say

# Gives one side's results, from the folder of the series and the name of its own folder there.
_Getter = Callable[[Path, str], Side]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    what = "a version, a wheel, a folder of wheels, or a results folder (repeatable)"
    parser.add_argument("--candidate", action="append", metavar="C", help=what)
    parser.add_argument("--baseline", action="append", metavar="B", help="likewise")
    options.add_run_options(parser, without=("triton_ascend", "strict", "changed"))
    resuming.add_arguments(parser)


def run(args: argparse.Namespace) -> int:
    args = resuming.with_earlier_options(args)
    if not (args.candidate and args.baseline):
        raise UsageError("Give both --candidate and --baseline, or continue an earlier `qualify` with --resume.")
    config = options.config_from(args)
    policy = _policy(config, args)
    # Both sides are read and checked before either takes its time to run.
    get_candidate = _prepare(args.candidate, args, config, {})
    get_baseline = _prepare(args.baseline, args, config, policy.pairs)
    if _are_results([*args.candidate, *args.baseline]) and (args.suite or args.pytest_args or args.sample):
        say("Both sides are results folders, so --suite, --sample and pytest's arguments have no effect.")
    with series(args) as out:
        candidate, baseline = get_candidate(out, "candidate"), get_baseline(out, "baseline")
        result = qualify(candidate, baseline, policy, _whole_matrix(config, candidate))
        publish(result, out, args.verbose, baseline.run.cells)
    return 0 if result.gate and result.gate.ship else 1


@contextlib.contextmanager
def series(args: argparse.Namespace) -> Iterator[Path]:
    """Hold the results folder of several runs."""
    with claimed(args.out, args.resume) as out:
        resuming.keep_options(args, out)
        try:
            yield out
        except Interrupted:
            say(f"`ascend-matrix {args.verb} --resume --out {shlex.quote(str(out))}` continues from here.")
            raise


def run_in_series(request: RunRequest, args: argparse.Namespace, out: Path, folder: str) -> Run:
    """Run a request in a folder of its own, or continue it there."""
    # The folder may be left from an earlier series, whose logs were moved aside with this mark.
    begun = out / "logs" / f"{Path(folder).name}.begun"
    request = replace(request, out=out / folder, resume=begun.exists())
    begun.touch()
    run_where_asked(request, args)
    return load_source(out / folder, None)


def _policy(config: Config, args: argparse.Namespace) -> Policy:
    """What the command line asks of a side that is run, it demands of one that is read."""
    kinds = {kind: kind for kind in WARNING_KINDS}
    block = [pick(word, kinds, f"kind of warning, in `block` of {config.path}") for word in config.policy.block]
    least = Evidence.NPU.value if args.evidence == Evidence.NPU else config.policy.min_evidence
    return replace(config.policy, min_evidence=least, block=(*block, *["default_size"] * args.full))


def _whole_matrix(config: Config, candidate: Side) -> list[str]:
    """The cells that would be there had nothing been narrowed, in this `qualify` or in the runs that it reads."""
    stacks = list(config.policy.pairs) or [stack.id for stack in config.chosen((), everything=False)]
    is_ours = any(cell.stack in stacks for cell in candidate.run.cells)
    configured = [f"{stack}/{variant.name}" for stack in stacks for variant in config.default_variants]
    return [*(configured if is_ours else ()), *candidate.held]


def _are_results(given: Sequence[str]) -> bool:
    paths = (user_path(text) for text in given)
    return all(path.suffix == ".json" or (path / RESULTS_FILE).exists() for path in paths)


def _prepare(given: Sequence[str], args: argparse.Namespace, config: Config, pairs: dict[str, str]) -> _Getter:
    paths = [user_path(text) for text in given]
    if _are_results(given):
        side = _read(paths, args, [pairs.get(stack, stack) for stack in args.stack])
        return lambda *_: side
    if len(given) > 1:
        raise UsageError(f"Only results folders can be joined into one side, and not {' and '.join(given)}.")
    named = args.stack or ([] if args.all else list(config.policy.pairs))
    chosen = [pairs.get(stack.id, stack.id) for stack in config.chosen(named, args.all)]
    request = options.request_from(argparse.Namespace(**vars(args) | {"stack": chosen, "full": True}))
    (path,) = paths
    if path.is_dir():
        wheels = wheels_in(path)
        fitting = {stack: best_wheel(wheels, stack.pins.python) for stack in request.stacks}
        stacks = tuple(stack.with_triton_ascend(wheel) for stack, wheel in fitting.items() if wheel)
        untested = tuple(wheel.name for wheel in wheels if wheel not in fitting.values())
        if not stacks:
            raise UsageError(f"No wheel in {path} fits a chosen stack's Python on this machine: {', '.join(untested)}.")
        label = f"{stacks[0].pins.triton_ascend} ({path})"
    else:
        label, stacks, untested = path.name, request.with_triton_ascend(given[0]).stacks, ()
    # A stack that no wheel fits stays planned, so that the gate misses it.
    left_out = [cell.name for cell in request.planned if cell.stack.id not in {stack.id for stack in stacks}]

    def run_side(out: Path, folder: str) -> Side:
        result = run_in_series(replace(request, stacks=stacks, newest=False), args, out, folder)
        return Side(label, replace(result, planned=(*result.planned, *left_out)), untested)

    return run_side


def _read(paths: Sequence[Path], args: argparse.Namespace, stacks: Sequence[str]) -> Side:
    names = ", ".join(map(str, paths))
    whole = join_runs({str(path): load_source(path, args.out) for path in paths})

    def known(part: str, typed: Sequence[str]) -> list[str]:
        present = {getattr(cell, part): getattr(cell, part) for cell in whole.cells}
        return [pick(name, present, f"{part} of {names}") for name in typed]

    chips = known("chip", [normal_chip_name(chip) for chip in args.chip])
    chosen = select_cells(whole, known("stack", stacks), known("variant", args.variant), chips)
    if not chosen.cells:
        raise UsageError(f"{names} holds no cell of the chosen stacks and variants. Check --stack and --variant.")
    releases = {cell.pins.triton_ascend for cell in chosen.cells if cell.pins}
    label = f"{releases.pop()} ({names})" if len(releases) == 1 else names
    return Side(label, chosen, held=tuple(f"{cell.stack}/{cell.variant}" for cell in whole.cells))

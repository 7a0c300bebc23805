"""`qualify`: run or read a candidate and a baseline, and say whether the candidate can ship."""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from ascend_matrix.commands import campaign, options
from ascend_matrix.commands.campaign import Campaign
from ascend_matrix.commands.report import publish
from ascend_matrix.envs.candidates import best_wheel, wheels_in
from ascend_matrix.errors import UsageError
from ascend_matrix.lab.chips import normal_chip_name
from ascend_matrix.plan.config import Config
from ascend_matrix.plan.names import pick
from ascend_matrix.plan.policy import Policy
from ascend_matrix.results.compare.gate import WARNING_KINDS, Side, qualify
from ascend_matrix.results.judge.merge import join_runs, select_cells
from ascend_matrix.results.record.folders import load_source
from ascend_matrix.results.record.records import Evidence
from ascend_matrix.results.record.store import RESULTS_FILE
from ascend_matrix.run.request import RunRequest
from ascend_matrix.terminal import say

# Gives one side's results. The text is the folder to run in.
_Getter = Callable[[Campaign, str], Side]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    what = "a version, a wheel, a folder of wheels, or a results folder (repeatable)"
    parser.add_argument("--candidate", action="append", metavar="C", help=what)
    parser.add_argument("--baseline", action="append", metavar="B", help="likewise")
    campaign.add_arguments(parser)


def run(args: argparse.Namespace) -> int:
    args = campaign.continued(args)
    if not (args.candidate and args.baseline):
        raise UsageError("Give both --candidate and --baseline, or continue an earlier `qualify` with --resume.")
    config = options.config_from(args)
    policy = _policy(config, args)
    # Both sides are read and checked before either takes its time to run.
    get_candidate = _prepare(args.candidate, args, config, {})
    get_baseline = _prepare(args.baseline, args, config, policy.pairs)
    if _are_results([*args.candidate, *args.baseline]) and (args.suite or args.pytest_args or args.sample):
        say("Both sides are results folders, so --suite, --sample and pytest's arguments have no effect.")
    with campaign.campaign(args) as runs:
        candidate, baseline = get_candidate(runs, "candidate"), get_baseline(runs, "baseline")
        result = qualify(candidate, baseline, policy, _whole_matrix(config, candidate))
        publish(result, runs.out, args.verbose, baseline.run.cells)
    return 0 if result.gate and result.gate.ship else 1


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
    paths = (Path(text).expanduser() for text in given)
    return all(path.suffix == ".json" or (path / RESULTS_FILE).exists() for path in paths)


def _prepare(given: Sequence[str], args: argparse.Namespace, config: Config, pairs: dict[str, str]) -> _Getter:
    paths = [Path(text).expanduser() for text in given]
    if _are_results(given):
        side = _read(paths, args, [pairs.get(stack, stack) for stack in args.stack])
        return lambda *_: side
    if len(given) > 1:
        raise UsageError(f"Only results folders can be joined into one side, and not {' and '.join(given)}.")
    named = args.stack or ([] if args.all else list(config.policy.pairs))
    chosen = [pairs.get(stack.id, stack.id) for stack in config.chosen(named, args.all)]
    if not chosen:
        raise UsageError(f"Every stack of {config.path} has default = false. Add --all, or name one with --stack.")
    request = options.request_from(argparse.Namespace(**vars(args) | {"stack": chosen, "full": True}))
    (path,) = paths
    if not path.is_dir():
        replaced = tuple(stack.with_triton_ascend(given[0]) for stack in request.stacks)
        return partial(_run, path.name, replace(request, stacks=replaced), request, ())
    wheels = wheels_in(path)
    fitting = {stack.id: best_wheel(wheels, stack.pins.python) for stack in request.stacks}
    replaced = tuple(stack.with_triton_ascend(wheel) for stack in request.stacks if (wheel := fitting[stack.id]))
    untested = tuple(wheel.name for wheel in wheels if wheel not in fitting.values())
    if not replaced:
        raise UsageError(f"No wheel in {path} fits a chosen stack's Python on this machine: {', '.join(untested)}.")
    return partial(
        _run, f"{replaced[0].pins.triton_ascend} ({path})", replace(request, stacks=replaced), request, untested
    )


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


def _run(
    label: str, request: RunRequest, asked: RunRequest, untested: tuple[str, ...], runs: Campaign, folder: str
) -> Side:
    result = runs.run(request, folder)
    # A stack that no wheel fits stays planned, so that the gate misses it.
    left_out = (cell.name for cell in asked.planned if cell.stack.id not in {stack.id for stack in request.stacks})
    return Side(label, replace(result, planned=(*result.planned, *left_out)), untested)

"""`qualify`: run or read a candidate and a baseline, and say whether the candidate can ship."""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from ascend_matrix.commands import options
from ascend_matrix.commands.report import publish
from ascend_matrix.envs.candidates import best_wheel, wheels_in
from ascend_matrix.errors import UsageError
from ascend_matrix.plan.config import Config
from ascend_matrix.results.folders import load_source
from ascend_matrix.results.gate import Side, qualify
from ascend_matrix.results.merge import join_runs, select_cells
from ascend_matrix.results.store import RESULTS_FILE
from ascend_matrix.run.matrix import run_matrix
from ascend_matrix.run.output import claimed
from ascend_matrix.run.request import RunRequest


def add_arguments(parser: argparse.ArgumentParser) -> None:
    what = "a version, a wheel, a folder of wheels, or a results folder (repeatable)"
    parser.add_argument("--candidate", action="append", required=True, metavar="C", help=what)
    parser.add_argument("--baseline", action="append", required=True, metavar="B", help="likewise")
    options.add_run_options(parser)


def run(args: argparse.Namespace) -> int:
    config = options.config_from(args)
    policy = config.policy
    stacks = args.stack or ([] if args.all else list(policy.pairs))
    # Both sides are read and checked before either takes its time to run.
    candidate = _prepare(args.candidate, args, config, stacks, {})
    baseline = _prepare(args.baseline, args, config, stacks, policy.pairs)
    with claimed(args.out) as out:
        result = qualify(candidate(out / "candidate"), baseline(out / "baseline"), policy)
        publish(result, out)
    return 0 if result.gate and result.gate.ship else 1


def _prepare(
    given: Sequence[str], args: argparse.Namespace, config: Config, stacks: Sequence[str], pairs: dict[str, str]
) -> Callable[[Path], Side]:
    """How to get one side's results, given a folder to run in."""
    paths = [Path(text).expanduser() for text in given]
    if all(path.suffix == ".json" or (path / RESULTS_FILE).exists() for path in paths):
        side = _read(paths, args, [pairs.get(stack, stack) for stack in args.stack])
        return lambda _: side
    if len(given) > 1:
        raise UsageError(f"Only results folders can be joined into one side, and not {' and '.join(given)}.")
    chosen = [pairs.get(stack.id, stack.id) for stack in options.stacks_from(config, stacks, args.all)]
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
    joined = select_cells(join_runs({str(path): load_source(path, args.out) for path in paths}), stacks, args.variant)
    if not joined.cells:
        raise UsageError(f"{names} holds no cell of the chosen stacks and variants. Check --stack and --variant.")
    releases = {cell.pins.triton_ascend for cell in joined.cells if cell.pins}
    return Side(f"{releases.pop()} ({names})" if len(releases) == 1 else names, joined)


def _run(label: str, request: RunRequest, asked: RunRequest, untested: tuple[str, ...], out: Path) -> Side:
    run_matrix(replace(request, out=out))
    result = load_source(out, None)
    # A stack that no wheel fits stays planned, so that the gate misses it.
    left_out = (cell.name for cell in asked.planned if cell.stack.id not in {stack.id for stack in request.stacks})
    return Side(label, replace(result, planned=(*result.planned, *left_out)), untested)

"""`lock`: write constraints/ from matrix.toml."""

import argparse

from ascend_matrix.commands import options
from ascend_matrix.envs.lock import LockState, lock_state, render_lock
from ascend_matrix.envs.uv import InstallError, vendor_index
from ascend_matrix.files import replace_file
from ascend_matrix.plan.stacks import Stack
from ascend_matrix.plan.suite import Suite
from ascend_matrix.terminal import say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_options(parser, "config", "stack", "all")
    parser.add_argument("--check", action="store_true", help="write nothing; exit 1 if a lock is stale")
    parser.add_argument("--upgrade", action="store_true", help="take the newest versions, not the locked ones")


def run(args: argparse.Namespace) -> int:
    config = options.config_from(args)
    suite = options.suite_from(config, path=None)
    stacks = config.chosen(args.stack, everything=True)
    outcomes = [_check(stack, suite) if args.check else _write(stack, suite, args.upgrade) for stack in stacks]
    return 0 if all(outcomes) else 1


def _check(stack: Stack, suite: Suite) -> bool:
    state = lock_state(stack, suite)
    say(f"{stack.id}: the lock is {state.value}" + ("; run `nox -s lock`" if state is LockState.STALE else ""))
    return state is not LockState.STALE


def _write(stack: Stack, suite: Suite, upgrade: bool) -> bool:
    assert stack.lock, "every stack of a configuration has a place for its lock"
    try:
        replace_file(stack.lock, render_lock(stack, suite, upgrade))
    except InstallError as error:
        say(f"{stack.id}: not locked: {error}")
        # Without the vendor's index there is nothing to mend.
        return error.absent == "triton-ascend" and not vendor_index()
    say(f"{stack.id}: locked for x86_64 and aarch64 in {stack.lock}")
    return True

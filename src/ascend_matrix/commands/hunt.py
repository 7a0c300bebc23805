"""`hunt`: compare the two executors on generated kernels, round after round, in one stack."""

import argparse
import itertools
import math
import os
import subprocess
import time
from pathlib import Path

from ascend_matrix.checks.environment import inspect_environment
from ascend_matrix.commands import options
from ascend_matrix.commands.checkout import selftests
from ascend_matrix.envs.plugin_copy import exposed_folder
from ascend_matrix.envs.reuse import environment
from ascend_matrix.envs.uv import InstallError
from ascend_matrix.errors import UsageError
from ascend_matrix.files import bundled, home
from ascend_matrix.plan.stacks import Stack
from ascend_matrix.plan.suite import Suite, bundled_suite
from ascend_matrix.plan.variants import BUILT_IN
from ascend_matrix.run import pytest_command
from ascend_matrix.run.setting import host_compilers
from ascend_matrix.terminal import say

# These kernels are the same for every seed.
_NOT_DRAWN = "elementwise.py"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--stack", metavar="ID", help="default: the first")
    add("--minutes", type=float, default=10, metavar="N", help="start no kernel after this long (default: 10)")
    add("--seed", type=int, default=0, metavar="S", help="of the first round; each later one adds 1 (default: 0)")
    options.add_options(parser, "config", "triton_ascend")
    parser.epilog = "With pytest's options after --, only one round runs."


def run(args: argparse.Namespace) -> int:
    folder = selftests() / "host" / "hunt"
    if not 0 < args.minutes < math.inf:
        raise UsageError(f"--minutes is {args.minutes:g}. Give a number above 0.")
    stack, *_ = options.config_from(args).chosen([args.stack] if args.stack else [], everything=True)
    if args.triton_ascend:
        stack = stack.with_triton_ascend(args.triton_ascend)
    try:
        with environment(stack, Suite(path=bundled_suite(), project=bundled()), say) as built:
            return _hunt(stack, built.python, folder, args)
    except InstallError as error:
        raise UsageError(f"{stack.id} cannot be installed: {error}") from error


def _hunt(stack: Stack, python: Path, folder: Path, args: argparse.Namespace) -> int:
    compilers = host_compilers(stack, inspect_environment(python))
    if compilers.label is None:
        raise UsageError(f"CANN {stack.pins.cann} has no public compiler, so there is no output to compare.")
    variables = BUILT_IN[0].variables(stack.pins.triton_ascend) | {
        "TORCH_DEVICE_BACKEND_AUTOLOAD": "0",
        "ASCEND_MATRIX_HOST_CACHE": str(home() / "host"),
    }
    environ = pytest_command.environment(dict(os.environ), variables, [exposed_folder()], 1, False)
    until = time.time() + 60 * args.minutes
    command = [str(python), "-m", "pytest", "-q", "-p", "no:cacheprovider", "-p", "ascend_matrix_plugin.entry"]
    command += [f"--ascend-compiler={compilers.compiler_bin or 'none'}", f"--ascend-lowering={compilers.lowering_bin}"]
    command += ["--ascend-host", f"--hunt-until={until}", *args.pytest_args]
    failed = []
    for seed in itertools.count(args.seed):
        say(f"Hunting in {stack.id}, on compiler {compilers.label}, with seed {seed}")
        repeated = [] if seed == args.seed else [f"--ignore={_NOT_DRAWN}"]
        status = subprocess.run([*command, f"--hunt-seed={seed}", *repeated], cwd=folder, env=environ).returncode
        if status not in (0, 1):
            raise UsageError(f"pytest ended with status {status}, so the hunt stopped. Its reason is above.")
        if status:
            failed.append(str(seed))
        if args.pytest_args or time.time() > until:
            break
    if failed:
        say(f"Seeds with failures: {', '.join(failed)}. To shrink one, give its --seed and then `-- -k NAME --reduce`.")
    else:
        say("The executors agreed on every kernel that was compared.")
    return int(bool(failed))

"""`-- --pdb` and `-- --trace`: hand this process's terminal down to the debugger in a cell."""

import functools
import os

from ascend_matrix_plugin.hooks.debugger import TERMINAL, Debugger


@functools.cache
def terminal() -> tuple[int, int]:
    """Call it first before a session is forked, which gives up its own input and output."""
    return os.dup(0), os.dup(2)


def variables() -> dict[str, str]:
    return {TERMINAL: "{} {}".format(*terminal())}


def arguments() -> list[str]:
    return [f"--pdbcls={Debugger.__module__}:{Debugger.__name__}"]

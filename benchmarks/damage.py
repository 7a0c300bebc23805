"""A pytest plugin for a stack. Before a kernel's first launch, it runs it once without each flag or barrier."""

import json
import os
import re
from collections import Counter
from pathlib import Path

import pytest

from ascend_matrix_plugin.host.hivm import launch
from ascend_matrix_plugin.host.hivm.core import Launch, OverBudget
from ascend_matrix_plugin.host.hivm.global_memory import GlobalMemory
from ascend_matrix_plugin.host.hivm.ir import Unsupported
from ascend_matrix_plugin.host.hivm.pipes import SyncFault
from ascend_matrix_plugin.host.hivm.program import Program
from ascend_matrix_plugin.observations import LaunchRefused

_ORDERING = re.compile(r'"hivm\.hir\.(set_flag|wait_flag|pipe_barrier|sync_block_set|sync_block_wait)"')
# Launches that need more operations than this are left out, for the time that their hundreds of runs would take.
_SMALL = 200_000
_deleted, _detected, _seen = Counter(), Counter(), set()


def _has_fault(hivm, call, arguments, others):
    program = Program(hivm)
    state = Launch(GlobalMemory(others, program.rewrites_masked_lanes), call.blocks, _SMALL)
    try:
        program.run(state, call.grid, arguments)
    except SyncFault:
        return True
    finally:
        state.memory.take_back()
    return False


def _damage(hivm, *given):
    try:
        if _has_fault(hivm, *given):
            return
    except (OverBudget, Unsupported, LaunchRefused):
        return
    _deleted["kernels"] += 1
    lines = hivm.splitlines()
    for number, line in enumerate(lines):
        if found := _ORDERING.search(line):
            _deleted[found[1]] += 1
            _detected[found[1]] += _has_fault("\n".join(lines[:number] + lines[number + 1 :]), *given)


@pytest.fixture(autouse=True)
def _damaging(monkeypatch):
    whole = launch.run

    def run(kernel, call, arguments, others, budget):
        if kernel.digest not in _seen:
            _seen.add(kernel.digest)
            _damage(kernel.hivm, call, arguments, others)
        return whole(kernel, call, arguments, others, budget)

    monkeypatch.setattr(launch, "run", run)


def pytest_sessionfinish():
    Path(os.environ["BENCHMARK_OUTPUT"]).write_text(json.dumps({"deleted": _deleted, "detected": _detected}))

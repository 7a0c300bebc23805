"""A pytest plugin for a stack. Before a kernel's first launch, it runs it once without each flag or barrier."""

import json
import os
import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest

from ascend_matrix_plugin.host.contract import KernelFault, OverBudget, Unsupported
from ascend_matrix_plugin.host.hivm.executor import HivmExecutor, execute
from ascend_matrix_plugin.host.hivm.program import Program
from ascend_matrix_plugin.host.launch import snapshots
from ascend_matrix_plugin.shared.symptoms import Symptom

_ORDERING = re.compile(r'"hivm\.hir\.(set_flag|wait_flag|pipe_barrier|sync_block_set|sync_block_wait)"')
# Launches that need more operations than this are left out, for the time that their hundreds of runs would take.
_SMALL = 200_000
_deleted, _detected, _seen = Counter(), Counter(), set()


def _has_fault(hivm, launch):
    copy, _storages = snapshots.on_copies(launch, snapshots.take(launch))
    fault = execute(Program(hivm), replace(copy, budget=_SMALL)).fault
    if fault and fault.symptom not in (Symptom.RACE, Symptom.DEADLOCK):
        raise fault
    return fault is not None


def _damage(hivm, *given):
    try:
        if _has_fault(hivm, *given):
            return
    except (OverBudget, Unsupported, KernelFault):
        return
    _deleted["kernels"] += 1
    lines = hivm.splitlines()
    for number, line in enumerate(lines):
        if found := _ORDERING.search(line):
            _deleted[found[1]] += 1
            _detected[found[1]] += _has_fault("\n".join(lines[:number] + lines[number + 1 :]), *given)


@pytest.fixture(autouse=True)
def _damaging(monkeypatch):
    whole = HivmExecutor.run

    def run(executor, launch):
        if launch.kernel.digest not in _seen:
            _seen.add(launch.kernel.digest)
            _damage(launch.kernel.hivm, launch)
        return whole(executor, launch)

    monkeypatch.setattr(HivmExecutor, "run", run)


def pytest_sessionfinish():
    Path(os.environ["BENCHMARK_OUTPUT"]).write_text(json.dumps({"deleted": _deleted, "detected": _detected}))

"""Through the command: a launch that is known is answered from the cache, unless --no-reuse is given."""

import secrets

from selftests.support.projects import cells_in, one_cell, write_suite

SUITE = """
import torch, triton, triton.language as tl
from ascend_matrix_plugin.host.hivm.executor import HivmExecutor

@triton.jit
def add(xs, addend):
    tl.store(xs + tl.arange(0, 8), tl.load(xs + tl.arange(0, 8)) + addend)

def test_twice(monkeypatch):
    plain, runs = HivmExecutor.run, []
    monkeypatch.setattr(HivmExecutor, "run", lambda *given: runs.append(1) or plain(*given))
    for _ in range(2):
        xs = torch.zeros(8, dtype=torch.int64).npu()
        add[(1,)](xs, {addend})
        assert xs.tolist() == [{addend}] * 8
    assert len(runs) == {runs}
"""


def test_a_known_launch_is_not_executed_unless_that_is_asked_for(cli, tmp_path):
    # New to the cache, which all runs on this machine share.
    addend = secrets.randbits(60)
    for runs, options in ((1, []), (0, []), (2, ["--no-reuse"])):
        suite = write_suite(tmp_path / "suite", test_reuse=SUITE.format(addend=addend, runs=runs))
        done = cli(*one_cell(suite, tmp_path / "out", *options))
        assert done.returncode == 0, done.stdout
        assert cells_in(tmp_path / "out")[0]["tests"][0]["launches"] == 2

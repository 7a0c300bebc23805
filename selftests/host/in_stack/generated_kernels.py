"""Functions under `torch.compile`. test_inductor.py says how each must end."""

import re

import pytest
import torch
from torch._inductor.async_compile import AsyncCompile

from ascend_matrix_plugin.shared.observations import current


@pytest.fixture(autouse=True)
def afresh():
    torch._dynamo.reset()


@pytest.fixture
def plant(monkeypatch):
    """Rewrites the source of the kernels that Inductor generates."""
    generate = AsyncCompile.triton

    def plant(pattern, replacement):
        def rewritten(compiler, name, source, **how):
            return generate(compiler, name, re.sub(pattern, replacement, source), **how)

        monkeypatch.setattr(AsyncCompile, "triton", rewritten)

    return plant


def adds(number, **options):
    """Each number gives another graph, which no cache holds. 40 cores get two tilings: blocks of 5 and of 4."""
    x = torch.arange(168.0)
    torch.testing.assert_close(torch.compile(lambda x: x + number, **options)(x.npu()).cpu(), x + number)


@pytest.mark.parametrize("time", ["first", "again"])
def test_right(time):
    adds(1)
    assert (len(current().kernels), current().executor, current().hazards) == (2, "hivm", [])


@pytest.mark.parametrize("block", [5, 4])
def test_wrong_in_one_tiling(block, plant):
    plant(r"(tl\.store\(.*, tmp\d+)", rf"\1 + (X0BLOCK == {block}) * 0.5")
    adds(block)


def test_overruns_in_one_tiling(plant):
    plant(r"(tl\.store\(\w+ \+ \(x0)", r"\1 + (X0BLOCK == 5) * 4096")
    adds(2)


def test_failure_is_suppressed(plant):
    plant("tl.store", "tl.stow")
    with torch._dynamo.config.patch(suppress_errors=True):
        adds(3)


def test_too_many_recompiles():
    with torch._dynamo.config.patch(cache_size_limit=1):
        adds(1, dynamic=False)
        adds(4, dynamic=False)


@pytest.mark.parametrize("options", [{"backend": "npu"}, {"mode": "max-autotune"}], ids=["backend", "mode"])
def test_needs_cann(options):
    adds(1, **options)


def test_nested_and_with_a_graph_break():
    inner = torch.compile(lambda x: x + 1)

    @torch.compile
    def outer(x):
        x = inner(x)
        torch._dynamo.graph_break()
        return inner(x)

    assert outer(torch.zeros(168).npu()).tolist() == [2] * 168

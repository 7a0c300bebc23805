"""Every autotune configuration is run and compared."""

import pytest
import torch
import triton
import triton.language as tl
from triton.runtime.libentry import libentry

from ascend_matrix_plugin.shared.observations import LaunchRefused, current

TOO_LARGE = 1 << 18


@triton.jit
def add(source, target, count, wrong_block, BLOCK: tl.constexpr):
    lane = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    value = tl.load(source + lane, lane < count) + tl.load(target + lane, lane < count)
    tl.store(target + lane, value + (wrong_block == BLOCK) * 0.01, lane < count)


@triton.jit
def total(source, target, BLOCK: tl.constexpr):
    sums = tl.zeros([BLOCK], tl.float32)
    for start in range(0, 4096, BLOCK):
        sums += tl.load(source + start + tl.arange(0, BLOCK))
    tl.store(target, tl.sum(sums))


@triton.jit
def swap_pairs(values, count, BLOCK: tl.constexpr):
    lane = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    first, second = tl.load(values + lane * 2, lane < count), tl.load(values + lane * 2 + 1, lane < count)
    tl.store(values + lane * 2, second, lane < count)
    tl.store(values + lane * 2 + 1, first, lane < count)


def tuned(kernel, *blocks, **options):
    return triton.autotune([triton.Config({"BLOCK": block}) for block in blocks], key=[], **options)(kernel)


def added(kernel, wrong_block=0, wrap=lambda tensor: tensor):
    target = torch.ones(64).npu()
    kernel[lambda meta: (triton.cdiv(64, meta["BLOCK"]),)](torch.ones(64).npu(), wrap(target), 64, wrong_block)
    return target[0].item()


def test_configurations_that_agree_give_no_finding(noticed):
    assert added(tuned(add, 16, 32, 64, restore_value=["target"])) == 2
    seen = noticed()
    assert (len(seen.kernels), seen.warnings) == (3, [])


@pytest.mark.parametrize(("wrong", "right"), [(16, 32), (64, 16)])
@pytest.mark.parametrize("wrap", [lambda tensor: tensor, lambda tensor: triton.reinterpret(tensor, torch.float32)])
def test_the_one_that_disagrees_is_named(noticed, wrong, right, wrap):
    added(tuned(add, 16, 32, 64), wrong, wrap)
    how = "64 of 64 values of target differ, the first at index 0 (2.01 against 2)"
    message = f"add: the configuration BLOCK={wrong} disagrees with BLOCK={right}: {how}"
    assert noticed().hazards == [("autotune", message)]


def test_a_refused_one_is_named_and_skipped(noticed):
    assert added(tuned(add, TOO_LARGE, 16, restore_value=["target"])) == 2
    seen = noticed()
    assert not seen.hazards
    assert f"add: the configuration BLOCK={TOO_LARGE} is refused: ub overflow" in seen.warnings[0]


def test_refusals_that_differ_only_in_options_are_told_once(noticed):
    configs = [triton.Config({"BLOCK": block}, num_warps=warps) for block in (TOO_LARGE, 16) for warps in (1, 2, 4)]
    added(triton.autotune(configs, key=[], restore_value=["target"])(add))
    (warning,) = noticed().warnings
    assert f"BLOCK={TOO_LARGE}, num_warps=1 is refused, like 2 more with its constants: ub overflow" in warning


def test_one_that_crashes_a_tool_is_refused_with_the_crash(noticed):
    # The lowering of 3.2.0 aborts on two masked stores that interleave.
    with pytest.raises(Exception, match="Assertion"):
        tuned(swap_pairs, 16, 32)[(1,)](torch.ones(64).npu(), 10)
    assert "BLOCK=16 is refused: triton-adapter-opt died with <Signals.SIGABRT: 6>" in noticed().warnings[0]


def test_one_that_faults_is_named(noticed):
    kernel, small = tuned(add, 16, 32), torch.ones(16).npu()
    with pytest.raises(LaunchRefused):
        kernel[lambda meta: (1 if meta["BLOCK"] == 16 else 64,)](small, small, 2048, 0)
    assert "BLOCK=32 faults" in noticed().hazards[-1][1]


def test_a_kernel_that_tuning_repeats_is_as_wrong_as_on_a_chip():
    assert added(tuned(add, 16, 32)) > 2


def test_another_order_of_sums_is_no_disagreement(noticed):
    half = torch.randn(2048, generator=torch.Generator().manual_seed(0))
    values, results = torch.cat([half, -half.flip(0) + 1e-4]).npu(), set()
    for block in (16, 1024):
        total[(1,)](values, out := torch.zeros(1).npu(), block)
        results.add(out.item())
    tuned(total, 16, 1024)[(1,)](values, torch.zeros(1).npu())
    assert len(results) == 2 and not noticed().hazards


def test_each_test_tunes_once_whatever_ran_before(noticed):
    kernel = libentry()(tuned(add, 16, 32, restore_value=["target"]))
    for _ in range(2):
        added(kernel, 8)
        current().kernels.clear()
        added(kernel, 8)
        assert len(noticed().kernels) == 1
    added(kernel, 32)
    assert "BLOCK=32 disagrees" in noticed().hazards[0][1]

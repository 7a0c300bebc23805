"""What the cases share. Child processes import it too."""

import torch
import torch_npu  # noqa: F401
import triton
import triton.language as tl


@triton.jit
def double(source, target, count, wrong_block, BLOCK: tl.constexpr):
    lane = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(target + lane, 2 * tl.load(source + lane, lane < count) + (wrong_block == BLOCK), lane < count)


@triton.jit
def assembled(values):
    at = values + tl.arange(0, 8)
    x = tl.load(at)
    tl.store(at, tl.inline_asm_elementwise("ADD.s64 $0, $1, $2", "=l,l,l", [x, x], tl.int64, is_pure=True, pack=1))


def tuned(kernel, *blocks, **options):
    return triton.autotune([triton.Config({"BLOCK": block}) for block in blocks], key=[], **options)(kernel)


def doubles(wrong_block=0, size=64, grid=4):
    target = torch.zeros(size).npu()
    double[(grid,)](torch.ones(grid * 16).npu(), target, grid * 16, wrong_block, 16)
    assert target.tolist() == [2] * size


def doubles_tuned(*blocks, wrong_block=0, count=64, programs=triton.cdiv):
    target = torch.empty(count, device="npu")
    grid = lambda meta: (programs(count, meta["BLOCK"]),)  # noqa: E731
    tuned(double, *blocks)[grid](torch.ones(count).npu(), target, count, wrong_block)
    assert target.tolist() == [2] * count


def overruns():
    doubles(size=8, grid=16)


def hides_an_overrun():
    try:
        overruns()
    except RuntimeError:
        return


def meets_a_gap():
    assembled[(1,)](torch.arange(8).npu())

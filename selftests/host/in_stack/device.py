"""The stand-in for torch_npu."""

import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import triton
import triton.language as tl
from triton.runtime.libentry import libentry


@triton.jit
def triple(source, target, BLOCK: tl.constexpr):
    lane = tl.arange(0, BLOCK)
    tl.store(target + lane, 3 * tl.load(source + lane, lane < 8), lane < 8)


def tripled(x):
    out = torch.empty_like(x)
    triple[(1,)](x, out, 8)
    return out


@pytest.mark.parametrize(
    "make",
    [
        lambda: torch.ones(8).npu(),
        lambda: torch.ones(8).to("npu:0"),
        lambda: torch.ones(8).to(device=torch.device("npu"), dtype=torch.float16),
        lambda: torch.ones(8).to(torch.zeros(1).npu()),
        lambda: torch.as_tensor(torch.ones(8).numpy(), device="npu"),
        lambda: torch.ones(16, device="npu")[8:],
        lambda: torch.cat([torch.ones(4).npu()] * 2).exp().sign(),
        lambda: torch.zeros(1, device="npu").new_ones(8),
        lambda: torch.ones(2, 8).npu().max(0).values,
        lambda: torch.nn.LayerNorm(8).npu().weight,
        lambda: torch.nn.LayerNorm(8).to("npu").weight,
    ],
)
def test_ways_onto_the_device(make):
    x = make()
    assert (x.device.type, x.is_npu, x.is_cpu) == ("npu", True, False)
    assert tripled(x).tolist() == [3] * 8


def test_a_default_device():
    with torch.device("npu"):
        assert torch.ones(8).is_npu
    assert not torch.ones(8).is_npu


def test_moving_copies_and_staying_does_not():
    here = torch.zeros(8)
    there = here.npu()
    back = there.cpu()
    there += 1
    assert there.npu() is there
    assert not (here.any() or back.any() or here.is_npu or back.is_npu)
    assert not here.copy_(there).is_npu
    assert not torch.zeros_like(there, device="cpu").is_npu


def test_tensors_without_a_storage_still_work():
    assert torch.vmap(torch.dot)(torch.ones(2, 3), torch.ones(2, 3)).tolist() == [3, 3]
    assert torch.eye(2).to_sparse().to_dense().sum() == 2


def test_numpy_needs_the_cpu():
    with pytest.raises(TypeError, match=r"Tensor\.cpu\(\)"):
        torch.ones(8).npu().numpy()


def test_a_seed_repeats_random_tensors():
    def draw():
        torch.npu.manual_seed(3)
        return torch.rand(8, device="npu")

    assert torch.equal(draw(), draw())


class Triple(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return tripled(x)

    @staticmethod
    def backward(context, gradient):
        return tripled(gradient.contiguous())


def test_a_backward_pass_launches_kernels():
    x = torch.ones(8, device="npu", requires_grad=True)
    (2 * Triple.apply(x)).sum().backward()
    assert x.grad.is_npu
    assert x.grad.tolist() == [6] * 8


def test_another_thread_has_the_device():
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(lambda: tripled(torch.ones(8, device="npu")).tolist()).result() == [3] * 8


def test_a_child_process_has_the_device():
    chip = "triton.runtime.driver.active.utils.get_arch()"
    script = f"import torch, torch_npu, triton; print(torch.ones(1).npu().device, {chip})"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "npu:0 Ascend910B4\n"


def test_autotune_under_libentry_reports_every_launch(noticed):
    configs = [triton.Config({"BLOCK": size}) for size in (16, 8)]
    tuned = libentry()(triton.autotune(configs, key=[])(triple))
    x, out = torch.ones(8).npu(), torch.zeros(8).npu()
    tuned[(1,)](x, out)
    assert len(noticed().kernels) == 2
    tuned[(1,)](out, x)
    assert len(noticed().kernels) == 1
    assert x.tolist() == [9] * 8


def test_launches_keep_no_tensor_alive():
    x = torch.ones(8).npu()
    storages = [weakref.ref(tensor.untyped_storage()) for tensor in (x, tripled(x))]
    del x
    assert [storage() for storage in storages] == [None, None]

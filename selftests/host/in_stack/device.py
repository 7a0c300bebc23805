"""The device, with the stack's own torch_npu and with our stand-in alike."""

import gc
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy
import pytest
import torch
import torch.utils.checkpoint
import triton
import triton.language as tl

from ascend_matrix_plugin.host.torch.stand_ins import stand_in_for
from ascend_matrix_plugin.shared.observations import HostGap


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
    torch.set_default_device("npu:0")
    try:
        assert torch.ones(8).is_npu and torch.get_default_device() == torch.device("npu", 0)
    finally:
        torch.set_default_device(None)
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


def test_a_tensor_can_be_printed():
    assert repr(torch.ones(1).npu()).startswith("tensor([1.]")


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


CHILD = """
import torch, torch_npu, triton
print(torch.ones(1).npu().device, triton.runtime.driver.active.utils.get_arch(), torch.cuda.is_available())
from torch_npu.contrib import transfer_to_npu
x = torch.ones(1, 1, device="cuda")
with torch.autocast("cuda"):
    print(x.cpu().cuda().device, x.cpu().to("cuda:0").is_cuda, torch.cuda.is_available(), (x @ x).dtype)
"""


def test_a_child_process_has_the_device_and_can_redirect_cuda_to_it():
    lines = subprocess.check_output([sys.executable, "-c", CHILD], text=True).splitlines()
    assert lines == ["npu:0 Ascend910B4 False", "npu:0 True True torch.float16"]


def test_a_seed_of_the_device_is_apart_from_the_cpus():
    torch.manual_seed(3)
    on_cpu = torch.get_rng_state()
    state, first, second = torch.npu.get_rng_state(), torch.rand(8, device="npu"), torch.rand(8, device="npu")
    assert state.view(torch.int64).tolist() == [3, 0]
    assert torch.equal(on_cpu, torch.get_rng_state()) and not torch.equal(first, second)
    torch.npu.default_generators[0].set_state(state)
    assert torch.equal(torch.rand(8, device="npu"), first)


def test_a_generator_of_the_device():
    generator = torch.Generator(device="npu").manual_seed(5)
    first = torch.randn(8, device="npu", generator=generator)
    assert (generator.device.type, generator.initial_seed()) == ("npu", 5) and generator.get_offset() > 0
    assert torch.equal(torch.empty(8).npu().normal_(generator=generator.manual_seed(5)), first)
    assert all(isinstance(each, torch.Generator) for each in (generator, torch.Generator(), torch.default_generator))


def test_memory_is_counted_as_the_allocator_would():
    gc.collect()
    torch.npu.reset_peak_memory_stats()
    before = torch.npu.memory_allocated()
    x = torch.ones(1024, device="npu")
    assert torch.npu.memory_allocated() - before == 4096 + 512
    free, total = torch.npu.mem_get_info()
    assert total - free == torch.npu.memory_reserved()
    del x
    assert (torch.npu.memory_allocated(), torch.npu.max_memory_allocated()) == (before, before + 4096 + 512)


def test_the_device_has_the_fields_that_code_for_cuda_reads():
    properties = torch.npu.get_device_properties(0)
    assert (properties.vector_core_num, properties.major, properties.warp_size) == (40, None, None)
    assert properties.L2_cache_size == 96 * 2**20


def test_a_gradient_returns_to_the_side_of_its_tensor():
    here, there = torch.ones(8, requires_grad=True), torch.ones(8, device="npu", requires_grad=True)
    seen = []
    there.register_hook(lambda gradient: seen.append(gradient.device.type))
    Triple.apply(here.npu()).sum().backward()
    (2 * there.cpu()).sum().backward()
    assert (here.grad.device.type, here.grad.tolist(), seen) == ("cpu", [3] * 8, ["npu"])


def test_a_checkpoint_launches_its_kernels_again():
    x = torch.ones(8, device="npu", requires_grad=True)
    torch.utils.checkpoint.checkpoint.__wrapped__(
        lambda x: Triple.apply(x) ** 2, x, use_reentrant=False
    ).sum().backward()
    assert x.grad.tolist() == [18] * 8


class Address:
    def __init__(self, tensor, offset=0):
        self.dtype, self.data_ptr = tensor.dtype, lambda: tensor.data_ptr() + 4 * offset


def test_any_object_with_an_address_is_a_pointer(noticed):
    x, out = torch.ones(8).npu(), torch.zeros(12).npu()
    triple[(1,)](Address(x), Address(out, 4), 8)
    assert out.tolist() == [0] * 4 + [3] * 8 and not noticed().hazards
    with pytest.raises(RuntimeError, match="writes 16 bytes past the end of target"):
        triple[(1,)](Address(x), Address(out, 8), 8)
    with pytest.raises(Exception, match=r"(?i)cpu tensor"):
        triple[(1,)](Address(torch.ones(8)), out, 8)


@pytest.mark.parametrize("decorators", [torch.npu.amp, None])
def test_autocast_reaches_custom_functions(decorators):
    module, where = (decorators, {}) if decorators else (torch.amp, {"device_type": "npu"})
    seen = []

    class Function(torch.autograd.Function):
        @staticmethod
        @module.custom_fwd(**where)
        def forward(context, x):
            return tripled(x)

        @staticmethod
        @partial(module.custom_bwd, **where)
        def backward(context, gradient):
            seen.append((gradient[None] @ gradient[:, None]).dtype)
            return tripled(gradient.contiguous())

    x = torch.ones(8, device="npu", requires_grad=True)
    Function.apply(x).sum().backward()
    with torch.autocast("npu", torch.bfloat16):
        y = Function.apply(x)
    y.sum().backward()
    assert (seen, x.grad.tolist()) == ([torch.float32, torch.bfloat16], [6] * 8)


def test_autocast_picks_each_functions_type_on_the_device_alone():
    x = torch.ones(4, 4, device="npu")
    with torch.npu.amp.autocast():
        product = torch.nn.functional.linear(x, x)
        results = product, product.softmax(0), product + product, product[0].dot(x[0]), x.cpu() @ x.cpu()
    assert [result.dtype for result in results] == [torch.half, torch.float, torch.half, torch.float, torch.float]


def test_16_bit_sums_are_kept_in_float32():
    x, gradient = torch.randn(2, 512, 64, generator=torch.Generator().manual_seed(0)).bfloat16()

    def weight_gradient(device, dtype):
        norm = torch.nn.LayerNorm(64).to(device, dtype)
        norm(x.to(device, dtype)).backward(gradient.to(device, dtype))
        return norm.weight.grad.cpu()

    torch.testing.assert_close(weight_gradient("npu", torch.bfloat16), weight_gradient("cpu", torch.double).bfloat16())
    total, ones = (
        torch.zeros(1, device="npu", dtype=torch.bfloat16),
        torch.ones(512, device="npu", dtype=torch.bfloat16),
    )
    assert total.index_add_(0, torch.zeros(512, dtype=torch.long, device="npu"), ones) is total
    assert total.item() == 512
    assert torch.mm(ones[None], ones[:, None], out=ones.new_empty(0)).tolist() == [[512]]


def test_lazy_conjugates_keep_their_meaning():
    x = torch.tensor([[1 + 2j, 3j], [2, 1 - 1j]])
    expected = torch.from_numpy(numpy.linalg.pinv(x.numpy().conj()))
    torch.testing.assert_close(torch.linalg.pinv(x.npu().conj()).cpu(), expected)


def test_cann_gives_the_chips_facts(noticed):
    from tbe.common.platform import get_soc_spec, set_current_compile_soc_info

    set_current_compile_soc_info(torch.npu.get_device_name(0))
    assert (get_soc_spec("UB_SIZE"), get_soc_spec("VECTOR_CORE_CNT")) == (192 * 1024, 40)
    with pytest.raises(HostGap, match="DDR_RATE"):
        get_soc_spec("DDR_RATE")
    noticed()


def test_a_named_module_is_not_run_but_its_files_are(tmp_path, monkeypatch, noticed):
    (tmp_path / "needs_cann").mkdir()
    (tmp_path / "needs_cann/__init__.py").write_text("raise OSError('libascendcl.so')")
    (tmp_path / "needs_cann/kernels.py").write_text("from ._C import launch\nBLOCK = 8")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("ASCEND_MATRIX_STAND_IN_MODULES", "")
    stand_in_for(["needs_cann", "torch.ops.needs_cann"])
    from needs_cann import kernels

    assert kernels.BLOCK == 8
    for call in (kernels.launch, torch.ops.needs_cann.fused):
        with pytest.raises(HostGap, match="needs_cann"):
            call()
    noticed()


def test_launches_keep_no_tensor_alive():
    x = torch.ones(8).npu()
    storages = [weakref.ref(tensor.untyped_storage()) for tensor in (x, tripled(x))]
    del x
    assert [storage() for storage in storages] == [None, None]

"""The stack's own torch_npu over our stubs of CANN: what is its own, what the CPU computes, and what is refused."""

import copy
import ctypes
import io
import multiprocessing

import pytest
import torch
import torch_npu
from device import tripled
from torch.nn import functional

from ascend_matrix_plugin.host.torch import references
from ascend_matrix_plugin.shared.observations import HostGap


def random(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


def test_it_is_the_installed_wheel_with_its_own_rules():
    assert torch_npu._C.__file__.endswith(".so")
    assert torch.ones(1).npu().double().dtype == torch.float32
    assert torch.empty_like(random(4, 8).npu().T).is_contiguous()
    with pytest.raises(RuntimeError, match="Only contiguous_format or preserve_format"):
        random(1, 2, 2, 2).to("npu", memory_format=torch.channels_last)


def test_its_allocator_caches_and_gives_back():
    torch.npu.empty_cache()
    reserved, free = torch.npu.memory_reserved(), torch.npu.mem_get_info()[0]
    torch.empty(30 << 20, dtype=torch.uint8, device="npu")
    assert torch.npu.memory_reserved() - reserved == free - torch.npu.mem_get_info()[0] >= 30 << 20
    torch.npu.empty_cache()
    assert (torch.npu.memory_reserved(), torch.npu.mem_get_info()[0]) == (reserved, free)


@pytest.mark.parametrize(
    "allocate", [torch.empty_like, lambda x: x.new_empty(8), lambda x: torch.empty_strided([8], [1], device="npu")]
)
def test_reused_memory_does_not_hold_the_last_answer(allocate):
    x = torch.ones(8, device="npu")
    address = tripled(x).data_ptr()
    again = allocate(x)
    assert again.data_ptr() == address
    assert again.view(torch.uint8).tolist() == [0x47] * 32


def use_the_device():
    with pytest.raises(RuntimeError, match="forked subprocess"):
        torch.ones(1).npu()


def test_as_on_a_chip_a_fork_cannot_use_the_device():
    torch.ones(1).npu()
    child = multiprocessing.get_context("fork").Process(target=use_the_device)
    child.start()
    child.join()
    assert child.exitcode == 0


def recurrent(x):
    torch.manual_seed(0)
    return torch.nn.LSTM(8, 4).to(x.device)(x[None])[0]


FUNCTIONS = {
    "matmul": lambda x: x @ x.T,
    "matmul of vectors": lambda x: (x @ x[0]) * (x[0] @ x.T) * (x[0] @ x[1]),
    "matmul of a batch": lambda x: x.view(2, 2, 8) @ x.T,
    "gather": lambda x: x.gather(1, x.argsort(1)[:, :3]),
    "logits": lambda x: functional.binary_cross_entropy_with_logits(x, x.detach().sigmoid() / 2),
    "attention": lambda x: functional.scaled_dot_product_attention(*[x[None, None]] * 3, is_causal=True),
    "cast": lambda x: x.half().float() * x,
    "fft": lambda x: torch.fft.irfft(torch.fft.rfft(x) * 2j) * x,
    "conjugate": lambda x: (torch.complex(x, x).conj() * 1j).real,
    "convolution": lambda x: functional.conv2d(x[None, None], x[None, None, :2, :2]),
    "channels last": lambda x: x.view(1, 2, 4, 4).clone(memory_format=torch.channels_last) ** 2,
    "indices": lambda x: x[[0, 2]][:, x[0] > 0],
    "its own fallback": lambda x: torch.special.i0(x),
    "lstm": recurrent,
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_values_and_gradients_are_the_cpus(name):
    def on(device):
        x = random(4, 8).to(device).requires_grad_()
        result = FUNCTIONS[name](x)
        result.sum().backward()
        with torch.inference_mode():
            results = result.detach(), x.grad, FUNCTIONS[name](x)
        assert {each.device.type for each in results} == {device}
        return [each.cpu() for each in results]

    torch.testing.assert_close(on("npu"), on("cpu"))


@pytest.mark.parametrize(
    ("name", "shapes", "options"),
    [
        ("npu_rms_norm", [(3, 8), (8,)], ()),
        ("npu_swiglu", [(3, 8)], ()),
        ("npu_rotary_mul", [(1, 2, 1, 8), (1, 1, 1, 8), (1, 2, 1, 8)], ()),
        ("npu_fusion_attention", [(1, 2, 3, 8), (1, 2, 5, 8), (1, 2, 5, 8)], (2, "BNSD", None, None, None, 0.3)),
    ],
)
def test_its_autograd_gets_the_gradients_of_our_references(name, shapes, options):
    def gradients(module, device):
        inputs = [random(*shape).to(device).requires_grad_() for shape in shapes]
        result = getattr(module, name)(*inputs, *options)
        loss = (result[0] if isinstance(result, tuple) else result).square().sum()
        return [each.cpu() for each in torch.autograd.grad(loss, inputs)]

    torch.testing.assert_close(gradients(torch_npu, "npu"), gradients(references, "cpu"))


def test_dropout_keeps_its_mask_for_the_backward_pass():
    x = torch.ones(1001, device="npu", requires_grad=True)
    y = functional.dropout(x, 0.75)
    y.sum().backward()
    assert set(y.tolist()) == {0, 4} and 200 < y.count_nonzero() < 300
    assert torch.equal(x.grad, y) and not torch.equal(y, functional.dropout(x, 0.75))


def test_an_output_grows_and_a_tensor_survives_copies():
    x, out, file = random(4, 8).npu().T, torch.empty(0, dtype=torch.long, device="npu"), io.BytesIO()
    assert torch.nonzero(x > 0, out=out) is out
    assert out.tolist() == (x.cpu() > 0).nonzero().tolist()
    torch.save(x, file)
    for same in (copy.deepcopy(x), torch.load(io.BytesIO(file.getvalue()))):
        assert same.is_npu and same.tolist() == x.tolist()


def test_streams_and_events_work():
    start, end, stream = torch.npu.Event(enable_timing=True), torch.npu.Event(enable_timing=True), torch.npu.Stream()
    with torch.npu.stream(stream):
        start.record()
        x = tripled(torch.ones(8).pin_memory().npu(non_blocking=True))
        end.record()
    torch.npu.current_stream().wait_stream(stream)
    assert end.query() and 0 < start.elapsed_time(end) < 600_000
    assert x.tolist() == [3] * 8


@pytest.mark.parametrize("name", ["aclopCompileAndExecute", "HcclAllReduce", "aclprofStart", "aclmdlRICaptureBegin"])
def test_a_stub_that_did_no_work_fails_and_leaves_a_gap(name, noticed):
    assert getattr(ctypes.CDLL("libascendcl.so"), name)() != 0
    assert noticed().gaps == [f"the host executor cannot run CANN's {name}"]


def test_a_copy_that_does_not_fit_is_refused():
    target = ctypes.create_string_buffer(8)
    move = ctypes.CDLL("libascendcl.so").aclrtMemcpy
    assert (move(target, ctypes.c_size_t(2), b"abcd", ctypes.c_size_t(4), 0) != 0, target.value) == (True, b"")
    assert (move(target, ctypes.c_size_t(4), b"abcd", ctypes.c_size_t(4), 0), target.value) == (0, b"abcd")


def test_an_option_is_read_back():
    acl, value = ctypes.CDLL("libascendcl.so"), ctypes.c_int64()
    for level in (3, 0):
        acl.aclrtSetSysParamOpt(2, ctypes.c_int64(level))
        assert (acl.aclrtGetSysParamOpt(2, ctypes.byref(value)), value.value) == (0, level)


def test_a_format_of_the_chip_is_a_gap(noticed):
    with pytest.raises(HostGap, match="format 29"):
        torch_npu.npu_format_cast(random(16, 16).npu(), 29)
    noticed()


def test_its_own_test_case_compares():
    from torch_npu.testing.testcase import TestCase

    TestCase().assertRtolEqual(torch.ones(8).npu(), torch.ones(8))
    with pytest.raises(AssertionError):
        TestCase().assertRtolEqual(torch.ones(8).npu(), torch.zeros(8))


def test_an_override_is_reached_where_torch_npu_has_its_own_gradient(aten, noticed):
    x = torch.ones(8).npu()
    aten.impl("repeat_interleave.self_int", lambda x, *_, **__: tripled(x), "PrivateUse1")
    assert x.repeat_interleave(1).tolist() == [3] * 8
    with pytest.raises(HostGap, match="gradient of aten::repeat_interleave"):
        x.requires_grad_().repeat_interleave(1)
    aten._destroy()
    noticed()
    x.repeat_interleave(2).sum().backward()
    assert x.grad.tolist() == [2] * 8

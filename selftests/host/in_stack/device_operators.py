"""Operators that libraries register for the device, and our references for torch_npu's own."""

import pytest
import torch
import torch_npu
from device import tripled
from torch.nn import functional

from ascend_matrix_plugin.shared.observations import HostGap


def ones(**options):
    return torch.ones(8, device="npu", **options)


@pytest.mark.parametrize("key", ["PrivateUse1", "AutogradPrivateUse1"])
@pytest.mark.parametrize("name", ["abs", "absolute"])
def test_an_override_takes_device_tensors_while_its_library_lives(aten, name, key):
    aten.impl(name, tripled, key)
    function, here = getattr(torch, name), torch.ones(8, requires_grad=True)
    assert function(ones()).tolist() == [3] * 8
    function(-here).sum().backward()
    assert here.grad.tolist() == [1] * 8
    aten._destroy()
    assert function(ones()).tolist() == [1] * 8


def test_a_copy_that_shifts_rows_in_place_reads_the_old_values():
    rows = torch.arange(16.0).reshape(2, 4, 2).npu()
    wanted = rows[:, :-1].tolist()
    rows[:, 1:].copy_(rows[:, :-1])
    assert rows[:, 1:].tolist() == wanted


def test_an_override_is_reached_through_other_operators(aten):
    aten.impl("abs", tripled, "PrivateUse1")
    aten.impl("add.Tensor", lambda x, y: torch.absolute(x) * y, "PrivateUse1")
    assert (ones() + 2).tolist() == [6] * 8
    with torch.inference_mode():
        assert torch.absolute(ones()).tolist() == [3] * 8


def test_an_override_takes_part_in_a_backward_pass(aten):
    x = ones(requires_grad=True)
    aten.impl("tanh_backward", lambda gradient, output: tripled(gradient.contiguous()), "PrivateUse1")
    (2 * x.tanh()).sum().backward()
    assert x.grad.tolist() == [6] * 8


def test_an_override_of_a_factory_is_told_the_device(aten):
    aten.impl("zeros", lambda size, *, device, **_: tripled(torch.ones(size, device=device)), "PrivateUse1")
    assert (torch.zeros(8, device="npu").tolist(), torch.zeros(8).tolist()) == ([3] * 8, [0] * 8)


@pytest.mark.parametrize("name", ["_to_copy", "ones_like"])
def test_an_override_may_hand_its_call_back_to_pytorch(aten, name):
    general = torch._C.DispatchKeySet(torch._C.DispatchKey.CompositeExplicitAutograd)
    operator = getattr(torch.ops.aten, name).default
    aten.impl(
        name, lambda x, **options: operator.redispatch(general, x, **options | {"device": x.device}), "PrivateUse1"
    )
    result = operator(ones(), dtype=torch.int32)
    assert (result.is_npu, result.dtype, result.tolist()) == (True, torch.int32, [1] * 8)


def test_an_error_of_an_override_is_its_own(aten):
    def refuse(x):
        raise RuntimeError("not implemented for this shape")

    aten.impl("abs", refuse, "PrivateUse1")
    with pytest.raises(RuntimeError, match=r"^not implemented for this shape"):
        ones().abs()


@pytest.mark.parametrize("refused", [lambda x: x.__setitem__(0, 2**40), lambda x: x.uniform_()])
def test_what_only_the_cpu_refuses_is_a_gap(refused, noticed):
    with pytest.raises(HostGap, match="refuses on the CPU"):
        refused(ones(dtype=torch.int32))
    noticed()


@pytest.mark.parametrize("namespace", ["selftest", "npu"])
@pytest.mark.parametrize("key", ["PrivateUse1", "CompositeExplicitAutograd", "CompositeImplicitAutograd"])
def test_a_library_defines_an_operator(namespace, key):
    library = torch.library.Library(namespace, "FRAGMENT")
    library.define("triple(Tensor x) -> Tensor")
    library.impl("triple", lambda x: tripled(x) + torch.ones(8, device=x.device.type).is_npu, key)
    result = getattr(torch.ops, namespace).triple(ones())
    library._destroy()
    assert result.is_npu and result.tolist() == [4] * 8


def test_a_custom_operator_has_a_kernel_for_each_device_and_a_gradient():
    @torch.library.custom_op("selftest::scaled", mutates_args=(), device_types="npu")
    def scaled(x: torch.Tensor) -> torch.Tensor:
        return tripled(x)

    scaled.register_kernel("cpu")(lambda x: 5 * x)
    scaled.register_autograd(lambda context, gradient: scaled(gradient.contiguous()))
    x = ones(requires_grad=True)
    scaled(scaled(x)).sum().backward()
    assert (x.grad.tolist(), scaled(torch.ones(8)).tolist()) == ([9] * 8, [5] * 8)


def random(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape))).npu()


def test_the_references_are_named_and_use_no_override(aten, noticed):
    x, gamma = random(3, 8).requires_grad_(), random(8)
    expected = functional.rms_norm(x, [8], gamma, 1e-6)
    aten.impl("rsqrt", torch.zeros_like, "PrivateUse1")
    y, rstd = torch_npu.npu_rms_norm(x, gamma)
    torch.testing.assert_close(y, expected)
    torch.testing.assert_close(*(torch.autograd.grad(each.sum(), x) for each in (y, expected)))
    assert (rstd.shape, rstd.is_npu, noticed().stand_ins) == ((3, 1), True, {"torch_npu.npu_rms_norm"})


def test_the_other_norms_and_swiglu():
    x, other, gamma = random(3, 8), random(1, 8).expand(3, 8), random(8)
    y, _, total = torch.ops.npu.npu_add_rms_norm(x, other, gamma, 0.1)
    torch.testing.assert_close((y, total), (functional.rms_norm(x + other, [8], gamma, 0.1), x + other))
    torch.testing.assert_close(torch_npu.npu_gemma_rms_norm(x, gamma)[0], functional.rms_norm(x, [8], 1 + gamma, 1e-6))
    torch.testing.assert_close(torch_npu.npu_swiglu(x), x[:, :4] * x[:, :4].sigmoid() * x[:, 4:])


@pytest.mark.parametrize(("mode", "turned"), [("half", [-3, -4, 1, 2]), ("interleave", [-2, 1, -4, 3])])
def test_rotary_mul(mode, turned):
    x = torch.tensor([1.0, 2, 3, 4]).npu().view(1, 1, 1, 4)
    result = torch_npu.npu_rotary_mul(x, torch.full_like(x, 10), torch.ones_like(x), mode)
    assert (result - 10 * x).flatten().tolist() == turned


LAYOUTS = {
    "BNSD": lambda x: x,
    "BSND": lambda x: x.transpose(1, 2),
    "BSH": lambda x: x.transpose(1, 2).flatten(2),
    "SBH": lambda x: x.permute(2, 0, 1, 3).flatten(2),
    "TND": lambda x: x.transpose(1, 2).flatten(0, 1),
}
ALL = torch.ones(3, 5, dtype=torch.bool)
SEEN = {0: ALL.triu(1), 2: ALL.tril(), 3: ALL.tril(2), 4: ALL.tril(2).triu(1)}


@pytest.mark.parametrize("mode", SEEN)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_fusion_attention(layout, mode):
    q, k, seen = random(2, 4, 3, 8), random(2, 2, 5, 8), SEEN[mode].npu()
    v = k.flip(2)
    expected = functional.scaled_dot_product_attention(q, k, v, seen, scale=0.3, enable_gqa=True)
    lengths = {"actual_seq_qlen": [3, 6], "actual_seq_kvlen": [5, 10]} if layout == "TND" else {}
    mask = torch.ones(2048, 2048, dtype=torch.bool).triu(1).npu() if mode else ~seen
    band = {"pre_tockens": 1, "next_tockens": 0} if mode == 4 else {}
    result = torch_npu.npu_fusion_attention(
        *map(LAYOUTS[layout], (q, k, v)), 4, layout, atten_mask=mask, scale=0.3, sparse_mode=mode, **band, **lengths
    )
    torch.testing.assert_close(result[0], LAYOUTS[layout](expected))
    assert result[1].shape == ((6, 4, 8) if layout == "TND" else (2, 4, 3, 8))
    scores = (0.3 * q @ k.repeat_interleave(2, 1).mT).masked_fill(~seen, -torch.inf)
    torch.testing.assert_close((result[1] + result[2].log())[..., 0].flatten(), scores.logsumexp(-1).flatten())


def test_what_a_reference_lacks_is_a_gap(noticed):
    with pytest.raises(HostGap, match="dropout"):
        torch_npu.npu_fusion_attention(*[random(1, 1, 2, 8)] * 3, 1, "BNSD", keep_prob=0.9)
    noticed()


@pytest.mark.parametrize(
    "compute",
    [
        lambda x: torch.bitwise_and(255, x),
        lambda x: torch.bitwise_or(6, x),
        lambda x: torch.bitwise_xor(True, x > 2),
        lambda x: x.clone().bitwise_or_(200),
        lambda x: x.clone().__ior__(6),
        lambda x: torch.bitwise_not(x, out=torch.empty_like(x)),
    ],
)
def test_a_number_may_stand_for_a_tensor(compute):
    x = torch.arange(-4, 4, dtype=torch.int8)
    torch.testing.assert_close(compute(x.npu()).cpu(), compute(x))

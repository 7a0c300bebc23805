"""Each test's name says how it must end: `fails`, `passes`, `is_skipped` or `is_unchecked`."""

import contextlib
import io
import multiprocessing
import operator
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import kernels
import pytest
import torch
import triton
import triton.language as tl
from kernels import doubles, doubles_tuned, tuned

from ascend_matrix_plugin.shared import observations


@pytest.mark.parametrize("wrong", [16, 32, 64])
def test_fails_with_a_wrong_configuration(wrong):
    doubles_tuned(16, 32, 64, wrong_block=wrong)


def test_fails_with_one_of_two_configurations():
    doubles_tuned(16, 32, wrong_block=32)


@pytest.mark.parametrize("blocks", [(16, 32), (32, 16)])
def test_fails_with_a_configuration_that_leaves_the_tail(blocks):
    doubles_tuned(*blocks, count=48, programs=operator.floordiv)


def test_fails_where_an_earlier_launch_left_the_right_answer():
    for count in (48, 48, 32):
        target = torch.empty(48, device="npu")
        kernels.double[(3,)](torch.ones(48).npu(), target, count, 0, 16)
        assert target.tolist() == [2] * 48
        del target


def test_passes_with_a_refused_configuration():
    doubles_tuned(1 << 18, 16, 32)


@triton.jit
def partial_sums(source, sums, BLOCK: tl.constexpr):
    tl.store(sums + tl.program_id(0), tl.sum(tl.load(source + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK))))


def total_of(values, sums):
    tuned(partial_sums, 16, 32, reset_to_zero=["sums"])[lambda meta: (64 // meta["BLOCK"],)](values, sums)
    return sums.sum().item()


@pytest.fixture
def ones():
    return torch.ones(64).npu()


def test_passes_with_a_layout_for_each_configuration(ones, tmp_path):
    (tmp_path / "once").touch(exist_ok=False)
    assert total_of(ones.mul_(2), torch.zeros(4).npu()) == 128


@pytest.fixture(scope="module")
def total_of_the_module():
    return total_of(torch.ones(64).npu(), torch.zeros(4).npu())


def test_passes_with_a_total_that_is_tuned_only_once(total_of_the_module):
    assert total_of_the_module == 64


def test_passes_with_more_hazards_than_are_kept():
    kernels.doubles()
    for number in range(30):
        observations.current().hazard("autotune", f"disagreement {number}")
    observations.current().hazard("overrun", "the last")


_runs = []


def test_is_unchecked_if_it_cannot_be_repeated(ones):
    _runs.append(None)
    assert total_of(ones, torch.zeros(4).npu()) == 64 * len(_runs)


@triton.jit
def noise(target, seed, BLOCK: tl.constexpr):
    lane = tl.arange(0, BLOCK)
    tl.store(target + tl.program_id(0) * BLOCK + lane, tl.rand(seed + tl.program_id(0), lane))


def test_passes_with_a_seed_for_each_block():
    target = torch.empty(64, device="npu")
    tuned(noise, 16, 32)[lambda meta: (64 // meta["BLOCK"],)](target, 5)
    assert 0.3 < target.mean() < 0.7


def on_both_sides(code):
    names = {"torch": torch, "F": torch.nn.functional, "here": torch.ones(4, 4), "there": torch.ones(4, 4).npu()}
    exec(code, names | {"rows": torch.tensor([0, 1]), "io": io})


@pytest.mark.parametrize(
    "code",
    [
        "there + here",
        "here += there",
        "there @ here.t()",
        "torch.equal(there, here)",
        "torch.allclose(there, here)",
        "torch.cat([there, here])",
        "torch.where(here > 0, there, there)",
        "torch.nn.Linear(4, 4)(there)",
        "here[rows.npu()]",
        "there[rows] = here[:2]",
        "there.index_select(0, rows)",
        "torch.add(there, there, out=here)",
        "with torch.inference_mode(): torch.matmul(there, here)",
    ],
)
def test_fails_on_mixing(code):
    on_both_sides(code)


@pytest.mark.parametrize(
    "code",
    [
        "there * torch.tensor(2.0) + here.sum()",
        "there[rows], there[here > 0], there[rows.npu(), rows]",
        "there[rows] = 2; there[:2] = here[:2]; here[0] = there[0]; there.copy_(here); here.copy_(there)",
        "there.view_as(here), there.expand_as(here), here.type_as(there) + there, here.to(there) + there",
        "with torch.inference_mode(): there.reshape_as(here)",
        "here.masked_fill(here > 0, there.sum()), here.fill_(there.sum()), here[: rows.npu()[1]]",
        "there.type(torch.FloatTensor) + here, here.type(there.type()) + there, there.type(torch.half) + there",
        "file = io.BytesIO(); torch.save([here, there], file); file.seek(0)\n"
        "a, b = torch.load(file); a + here, b + there",
        "file = io.BytesIO(); torch.save(there, file); file.seek(0); torch.load(file, map_location='cpu') + here",
        "here.requires_grad_().chunk(2)[0].npu().sum().backward(); here + here.grad",
        "there.requires_grad_().chunk(2)[0].cpu().sum().backward(); there + there.grad",
        "both = here.requires_grad_(), there.requires_grad_(); loss = (here.chunk(2)[0].npu() * there[:2]).sum()\n"
        "a, b = torch.autograd.grad(loss, both); a + here, b + there",
        "layer = torch.nn.Linear(4, 4).npu(); layer.load_state_dict(torch.nn.Linear(4, 4).state_dict())\n"
        "F.cross_entropy(layer(there), torch.arange(4).npu()).backward()\n"
        "torch.nn.utils.clip_grad_norm_(layer.parameters(), 1); layer.weight + layer.weight.grad",
        "torch.nn.utils.rnn.pack_padded_sequence(there[..., None], torch.tensor([4, 3, 2, 1]))",
    ],
)
def test_passes_on_mixing(code):
    on_both_sides(code)


class Doubling(threading.Thread):
    wrong_block = 0

    def run(self):
        doubles(self.wrong_block)


def in_a_thread(wrong_block):
    thread = Doubling()
    thread.wrong_block = wrong_block
    thread.start()
    thread.join()


def test_fails_in_a_thread():
    in_a_thread(16)


def test_passes_in_a_thread():
    in_a_thread(0)


def test_fails_in_a_future_that_nobody_asks():
    with ThreadPoolExecutor(1) as pool:
        pool.submit(doubles, 16)


def test_passes_if_it_expects_the_errors_of_futures():
    with ThreadPoolExecutor(1) as pool, pytest.raises(ZeroDivisionError):
        list(pool.map(operator.truediv, [1, 1], [0, 0]))


def test_fails_although_it_catches_a_finding():
    kernels.hides_an_overrun()


@pytest.mark.xfail
def test_fails_although_it_expects_to():
    kernels.overruns()


def test_fails_although_it_skips():
    kernels.hides_an_overrun()
    pytest.skip()


@pytest.mark.parametrize("grid", [0, 70_000])
def test_passes_if_it_expects_a_refused_grid(grid):
    with pytest.raises(RuntimeError):
        kernels.double[(grid,)](torch.ones(16).npu(), torch.ones(16).npu(), 16, 0, 16)


@pytest.mark.xfail
def test_is_skipped_with_wrong_values_by_a_mark():
    doubles(16)


@pytest.mark.parametrize("leave", [pytest.skip, pytest.xfail])
def test_is_skipped_with_wrong_values_by_a_call(leave):
    try:
        doubles(16)
    except AssertionError:
        leave("it is known")


def test_is_skipped_with_right_values():
    doubles()
    pytest.xfail("the rest is not written")


def in_a_subprocess(call):
    code = f"import triton, kernels; kernels.{call}"
    subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parent, check=True)


def in_a_fork(function):
    child = multiprocessing.get_context("fork").Process(target=function)
    child.start()
    child.join()


def test_passes_in_a_subprocess():
    in_a_subprocess("doubles_tuned(1 << 18, 16)")


def test_fails_in_a_subprocess():
    with contextlib.suppress(subprocess.CalledProcessError):
        in_a_subprocess("overruns()")


def test_fails_in_a_fork():
    in_a_fork(kernels.hides_an_overrun)


class TwoPartError(Exception):
    """Like many a library's, it cannot be made again from its `args`."""

    def __init__(self, what, where):
        super().__init__(f"{what} in {where}")


@pytest.mark.parametrize("then", [lambda: None, kernels.doubles], ids=["alone", "before_a_launch"])
def test_fails_in_a_thread_of_a_fork(then):
    def raising():
        raise TwoPartError("trouble", "a thread")

    def child():
        thread = threading.Thread(target=raising)
        thread.start()
        thread.join()
        then()

    in_a_fork(child)


def test_is_unchecked_in_a_fork():
    in_a_fork(kernels.meets_a_gap)


@pytest.fixture(scope="module")
def pool():
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        yield pool


def test_fails_in_a_pool(pool):
    pool.apply(kernels.hides_an_overrun)


def test_passes_in_the_same_pool(pool):
    pool.apply(doubles)


@pytest.mark.parametrize("model", [torch.sin, torch.nn.Tanh()], ids=["function", "module"])
def test_is_unchecked_where_torch_compile_runs_eagerly(model):
    with torch.compiler.set_stance("force_eager"):
        assert torch.compile(model)(torch.zeros(4).npu()).tolist() == [0] * 4


def test_fails_where_torch_compile_runs_eagerly():
    with torch.compiler.set_stance("force_eager"):
        assert torch.compile(dynamic=True)(torch.sin)(torch.zeros(4).npu()).tolist() == [1] * 4


def test_passes_with_torch_compile_on_the_cpu_or_switched_off():
    with torch.compiler.set_stance("force_eager"):
        on_the_cpu = torch.compile(torch.sin)(torch.zeros(1))
    assert on_the_cpu == torch.compile(torch.sin, disable=True)(torch.zeros(1).npu()).cpu()

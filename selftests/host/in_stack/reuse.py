"""A launch is answered from the cache only if nothing about it has changed."""

import random
import shlex
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy
import pytest
import torch
import triton
import triton.language as tl

from ascend_matrix_plugin.host.compiler import invocation
from ascend_matrix_plugin.host.hivm.executor import HivmExecutor
from ascend_matrix_plugin.host.launch import reuse, snapshots
from ascend_matrix_plugin.host.launch.reuse import Reusing
from ascend_matrix_plugin.shared.cache import BoundedCache
from ascend_matrix_plugin.shared.observations import LaunchRefused

SIZE = 1024


class Counting(HivmExecutor):
    runs = 0

    def run(self, launch):
        self.runs += 1
        return super().run(launch)


class Bench:
    """Takes the place of the runner's cache."""

    name = "hivm"

    def __init__(self, folder):
        self.counting = Counting()
        self.executor = Reusing(self.counting, BoundedCache(folder, 1 << 30))
        self.recompile = None

    def run(self, launch, watched):
        launch = replace(launch, kernel=self.recompile(launch.kernel)) if self.recompile else launch
        return self.executor.run(launch, watched) if self.executor else HivmExecutor().run(launch)


@pytest.fixture
def bench(monkeypatch, tmp_path):
    made = Bench(tmp_path)
    monkeypatch.setattr(triton.runtime.driver.active.runner, "_hivm", made.counting)
    monkeypatch.setattr(triton.runtime.driver.active.runner, "_reusing", made)
    return made


@triton.jit(do_not_specialize=["stride"])
def accumulate(xs, ys, stride, factor):
    at = tl.program_id(0) * 8 + tl.arange(0, 8)
    tl.store(ys + at, tl.load(ys + at) + factor * tl.load(xs + at * stride))


@dataclass(frozen=True)
class Case:
    seed: int
    programs: int = 4
    stride: int = 2
    factor: float = 0.0
    start: int = 0
    aliased: bool = False
    # The storage and the byte in it that is changed.
    flipped: tuple | None = None
    flag: str = ""
    other_compiler: bool = False


CHANGES = {
    "a byte that is read": lambda rng: {"flipped": (0, 8 * rng.randrange(32) + 2)},
    "a byte around the tensor": lambda rng: {"flipped": (rng.randrange(2), rng.randrange(3 * SIZE, 4 * SIZE))},
    "a stride": lambda rng: {"stride": rng.randrange(3, 9)},
    "an offset": lambda rng: {"start": 16 * rng.randrange(1, 9)},
    "an alias": lambda rng: {"aliased": True},
    "a scalar": lambda rng: {"factor": rng.choice([-0.0, 1e-30, rng.random()])},
    "the grid": lambda rng: {"programs": rng.choice([3, 5, 6])},
    "a flag": lambda rng: {"flag": "1"},
    "the compiler": lambda rng: {"other_compiler": True},
}


@pytest.fixture
def launched(bench, monkeypatch, request):
    tool = f"{request.config.getoption('ascend_lowering')}/bishengir-compile"

    def by_the_other_compiler(kernel):
        options = shlex.split(kernel.command)[2:-2]
        traits = invocation.traits_of(tool, [option for option in options if option.startswith("--target=")])
        return replace(kernel, hivm=invocation.compile_linalg(tool, kernel.linalg, options, **traits)["hivm"])

    def launch(case):
        content = torch.randn(SIZE, generator=torch.Generator().manual_seed(case.seed))
        # Equal in content, so that only the aliasing tells them apart.
        storages = [content.clone(), content.clone()]
        if case.flipped:
            storages[case.flipped[0]].view(torch.uint8)[case.flipped[1]] ^= 1
        xs = storages[0].npu()
        ys = xs if case.aliased else storages[1].npu()
        monkeypatch.setenv("TRITON_ALL_BLOCKS_PARALLEL", case.flag)
        bench.recompile = by_the_other_compiler if case.other_compiler else None
        accumulate[(case.programs,)](xs[case.start : 256 + case.start], ys[512:], case.stride, case.factor)
        return torch.cat([xs, ys]).cpu().view(torch.int32)

    return launch


@pytest.mark.parametrize("what", CHANGES)
def test_one_change_never_gets_the_old_answer(what, bench, launched):
    rng = random.Random(what)
    reusing = bench.executor
    for _ in range(2 if what == "the compiler" else 5):
        case = Case(seed=rng.getrandbits(32), factor=rng.choice([0.0, 2.0]))
        changed = replace(case, **CHANGES[what](rng))
        bench.executor = None
        expected, expected_after = launched(case), launched(changed)
        bench.executor, before = reusing, bench.counting.runs

        assert torch.equal(launched(case), expected)
        assert torch.equal(launched(case), expected)
        assert bench.counting.runs == before + 1
        assert torch.equal(launched(changed), expected_after)
        assert bench.counting.runs == before + 2


@triton.jit
def through_a_table(table, out):
    source = tl.load(table).to(tl.pointer_type(tl.float32))
    tl.store(out + tl.arange(0, 8), tl.load(source + tl.arange(0, 8)))


def test_a_pointer_loaded_from_memory_is_followed_every_time(bench):
    source = torch.zeros(8).npu()
    table = torch.tensor([source.data_ptr()]).npu()
    for value in (1, 2):
        source.fill_(value)
        out = torch.zeros(8).npu()
        through_a_table[(1,)](table, out)
        assert out.tolist() == [value] * 8


@triton.jit
def address_of(xs, out):
    tl.store(out, xs.to(tl.int64))


def test_an_address_is_read_every_time(bench):
    tensors = [torch.zeros(8).npu() for _ in range(2)]
    for xs in tensors:
        out = torch.zeros(1, dtype=torch.int64).npu()
        address_of[(1,)](xs, out)
        assert out.item() == xs.data_ptr()
    assert bench.counting.runs == 2


def test_what_another_thread_writes_meanwhile_is_not_kept(bench, monkeypatch):
    def accumulated():
        accumulate[(4,)](torch.ones(SIZE).npu(), ys, 2, 1.0)
        return ys[-1].item()

    def disturbed(launch):
        ys[-1] = 7
        return HivmExecutor().run(launch)

    ys = torch.zeros(SIZE).npu()
    with monkeypatch.context() as patch, ThreadPoolExecutor() as pool:
        patch.setattr(bench.counting, "run", disturbed)
        assert pool.submit(accumulated).result() == 7
    ys.zero_()
    assert accumulated() == 0


def test_other_arithmetic_never_gets_the_old_answer(bench, launched, monkeypatch):
    launched(Case(seed=0))
    monkeypatch.setattr(reuse, "_arithmetic", reuse._arithmetic.__wrapped__)
    # NumPy before 1.25 tells nothing by it.
    monkeypatch.delattr(numpy, "show_config")
    launched(Case(seed=0))
    assert bench.counting.runs == 1
    monkeypatch.setattr(numpy, "exp", numpy.expm1)
    launched(Case(seed=0))
    assert bench.counting.runs == 2


@pytest.mark.parametrize(("executor", "copies"), [("hivm", 1), ("linalg", 0)])
def test_tensors_are_copied_only_for_hivm_and_only_once(executor, copies, bench, launched, monkeypatch):
    made, watch = [], snapshots.watch
    monkeypatch.setattr(snapshots, "watch", lambda launch: made.append(launch) or watch(launch))
    runner = triton.runtime.driver.active.runner
    monkeypatch.setattr(runner, "_settings", replace(runner._settings, executor=executor))
    launched(Case(seed=0))
    assert len(made) == copies


def test_a_finding_is_told_again(bench, noticed):
    for _ in range(2):
        with pytest.raises(LaunchRefused, match="ys"):
            accumulate[(64,)](torch.ones(SIZE).npu(), torch.ones(8).npu(), 2, 1.0)
        assert noticed().launches == 1
    assert bench.counting.runs == 1

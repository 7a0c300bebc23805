"""Runs inside a stack, under pytest, and writes the best time of each workload in seconds.

On the host executor it times the kernels and eager PyTorch. Under TRITON_INTERPRET=1 it times a slice of each grid,
and scales that up to the whole.
"""

import json
import os
import time
from functools import partial
from pathlib import Path

import torch
import triton
import triton.language as tl

ROWS, BLOCK, SIDE, TILE, DRAWS = 1024, 4096, 512, 64, 1 << 20


@triton.jit
def add(x, y, out, count, BLOCK: tl.constexpr):
    where = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = where < count
    tl.store(out + where, tl.load(x + where, inside) + tl.load(y + where, inside), inside)


@triton.jit
def softmax(x, out, BLOCK: tl.constexpr):
    where = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    row = tl.load(x + where)
    powers = tl.exp(row - tl.max(row, 0))
    tl.store(out + where, powers / tl.sum(powers, 0))


@triton.jit
def layer_norm(x, weight, bias, out, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    where = tl.program_id(0) * BLOCK + column
    row = tl.load(x + where)
    centred = row - tl.sum(row, 0) / BLOCK
    scale = 1 / tl.sqrt(tl.sum(centred * centred, 0) / BLOCK + 1e-5)
    tl.store(out + where, centred * scale * tl.load(weight + column) + tl.load(bias + column))


@triton.jit
def matmul(a, b, out, SIDE: tl.constexpr, TILE: tl.constexpr):
    along = tl.arange(0, TILE)
    rows = tl.program_id(0) // (SIDE // TILE) * TILE + along
    columns = tl.program_id(0) % (SIDE // TILE) * TILE + along
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, SIDE, TILE):
        left = tl.load(a + rows[:, None] * SIDE + (start + along)[None, :])
        right = tl.load(b + (start + along)[:, None] * SIDE + columns[None, :])
        total += tl.dot(left, right)
    tl.store(out + rows[:, None] * SIDE + columns[None, :], total)


@triton.jit
def scalar_rand(out, EACH: tl.constexpr):
    for step in range(EACH):
        where = tl.program_id(0) * EACH + step
        tl.store(out + where, tl.rand(5, where))


def best_seconds(run, repeats):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return min(times)


def workloads(place):
    """Each: the kernel, its whole grid, the interpreter's slice of it, arguments, its output, the same in PyTorch."""
    torch.manual_seed(0)
    x, y, weight, bias = torch.randn(ROWS, BLOCK), torch.randn(ROWS, BLOCK), torch.randn(BLOCK), torch.randn(BLOCK)
    a, b = torch.randn(SIDE, SIDE), torch.randn(SIDE, SIDE)
    kept, kept_product = torch.empty_like(x), torch.empty_like(a)
    out, product, draws = place(kept.clone()), place(kept_product.clone()), place(torch.empty(DRAWS))
    there, tiles = place(x), (SIDE // TILE) ** 2

    def eager_layer_norm():
        return torch.nn.functional.layer_norm(x, [BLOCK], weight, bias)

    return {
        "add": (add, ROWS, ROWS, (there, place(y), out, x.numel(), BLOCK), out, lambda: torch.add(x, y, out=kept)),
        "softmax": (softmax, ROWS, 4, (there, out, BLOCK), out, lambda: torch.softmax(x, 1, out=kept)),
        "layer norm": (layer_norm, ROWS, 4, (there, place(weight), place(bias), out, BLOCK), out, eager_layer_norm),
        "matmul": (
            *(matmul, tiles, tiles, (place(a), place(b), product, SIDE, TILE), product),
            lambda: torch.matmul(a, b, out=kept_product),
        ),
        "scalar rand": (scalar_rand, DRAWS // 64, 2, (draws, 64), draws, None),
    }


def memory_growth():
    """Resident memory after 21,000 launches, over that after the first 1,000."""
    pages = []
    for launches in (1_000, 20_000):
        for _ in range(launches):
            x = torch.ones(BLOCK, device="npu")
            add[(1,)](x, x, x, BLOCK, BLOCK)
        pages.append(int(Path("/proc/self/statm").read_text().split()[1]))
    return pages[1] / pages[0]


def time_both_executors():
    from ascend_matrix_plugin.host.launch.runner import forced

    seconds = {}
    for name, (kernel, grid, _, arguments, out, eager) in workloads(lambda x: x.npu()).items():
        for executor, repeats in [("linalg", 100), ("hivm", 20)] if eager else []:
            out.zero_()
            with forced(executor):
                seconds.setdefault(name, {})[executor] = best_seconds(partial(kernel[(grid,)], *arguments), repeats)
            torch.testing.assert_close(out.cpu(), eager(), rtol=1e-4, atol=1e-4)
    return seconds


def test_time_the_workloads():
    seconds = time_both_executors() if os.environ.get("BENCHMARK_BOTH") else time_against_pytorch()
    Path(os.environ["BENCHMARK_OUTPUT"]).write_text(json.dumps(seconds))


def time_against_pytorch():
    interpreted = os.environ.get("TRITON_INTERPRET") == "1"
    torch.set_num_threads(len(os.sched_getaffinity(0)))
    seconds = {"threads": torch.get_num_threads(), "memory": None if interpreted else memory_growth()}
    for name, workload in workloads((lambda x: x) if interpreted else (lambda x: x.npu())).items():
        kernel, grid, part, arguments, out, eager = workload
        programs = part if interpreted else grid

        def launch(kernel=kernel, programs=programs, arguments=arguments):
            kernel[(programs,)](*arguments)

        seconds[name] = {"kernel": best_seconds(launch, 2 if interpreted else 100) * grid / programs}
        if eager and not interpreted:
            torch.testing.assert_close(out.cpu(), eager(), rtol=1e-4, atol=1e-4)
            with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
                seconds[name]["eager"] = best_seconds(eager, 100)
    return seconds

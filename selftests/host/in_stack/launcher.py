"""The release's own C++ launcher, built against a runtime that records, must agree with ours."""

import ctypes
import importlib.util
import os
import re
import struct
import subprocess
import sys
import sysconfig
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
import triton
import triton.language as tl
from triton.backends.ascend import driver

from ascend_matrix_plugin.host.launch.arguments import Arguments
from ascend_matrix_plugin.shared.observations import HostGap, LaunchRefused
from ascend_matrix_plugin.shared.symptoms import Symptom
from ascend_matrix_plugin.triton.backend import find_backend, lock_header_builds

FAKES = Path(__file__).parents[2] / "support" / "fake_npu"
HEADERS = {
    "runtime/runtime/rt.h": "rt.h",
    "acl/acl.h": "acl.h",
    "ATen/ATen.h": "launcher_shortcut.h",
    "torch_npu/csrc/core/npu/NPUWorkspaceAllocator.h": "launcher_shortcut.h",
}
# How the kernel reads each type.
CODES = {"*fp32": "Q", "i1": "?", "i32": "i", "u32": "I", "i64": "q", "fp16": "e", "fp32": "f", "fp64": "d"}
SIGNATURE = {"out": "*fp32", "flag": "i1", "count": "i32", "wide": "i64", "half": "fp16", "brain": "bf16"}
SIGNATURE |= {"single": "fp32", "double": "fp64", "unsigned": "u32"}
OUT, ON_CPU = torch.zeros(8).npu(), torch.zeros(8)
VALUES = dict(zip(SIGNATURE, (OUT, True, -7, 1 << 40, 2.25, 0.1, 0.1, 0.1, 5), strict=True))


@triton.jit
def takes_all(out, flag, count, wide, half, brain, single, double, unsigned):
    tl.store(out, half.to(tl.float32))
    tl.store(out + 1, brain.to(tl.float32))
    tl.store(out + 2, single)


def as_later_releases(text):
    """Skips an empty grid, coalesces two axes, checks for a CPU tensor, and takes `count` and `wide` as a tuple."""
    grid = "if (gridX <=0 || gridY <=0 || gridZ <=0) { return; }\n gridX = gridX / 4;\n gridY = (gridY + 3 - 1) / 3;\n"
    check = """aclrtPtrAttributes where; aclrtPointerGetAttributes(ptr_info.dev_ptr, &where);
    if (!where.location.type) {
      PyErr_Format(PyExc_ValueError, "Pointer argument (at %d) is out of reach (cpu tensor?)", idx);
      ptr_info.valid = false;
    }"""
    for pattern, addition in ((r"static void _launch\(.*\n", grid), (r"dev_ptr = .*LongLong\(ret\)\);", check)):
        text, count = re.subn(pattern, lambda found, addition=addition: found[0] + addition, text)
        assert count == 1
    return re.sub(r'("iiiKKOOOOOi)(i[lL])', r"\1(\2)", text)


def written(monkeypatch, blocks_parallel):
    """The kernel, and the header and the launcher that the release writes for it."""
    monkeypatch.setenv("TRITON_ALL_BLOCKS_PARALLEL", blocks_parallel)
    # The queue is torch_npu's, and changes nothing that is launched.
    monkeypatch.setenv("TRITON_ENABLE_TASKQUEUE", "0")
    texts, ours = [], driver.make_npu_launcher_stub
    monkeypatch.setattr(driver, "make_npu_launcher_stub", lambda *given: texts.extend(given[:2]) or ours(*given))
    kernel = triton.compile(triton.compiler.ASTSource(takes_all, SIGNATURE))
    kernel._init_handles()
    return kernel, *texts


def build(folder, header, text):
    files = {name: f'#include "{FAKES / fake}"\n' for name, fake in HEADERS.items()}
    for name, content in (files | {"precompiled.h": header, "launcher.cpp": text}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)
    library = folder / "launcher.so"
    sources = [folder / "launcher.cpp", "-x", "c", FAKES / "recording_runtime.c"]
    includes = [f"-I{folder}", f"-I{sysconfig.get_path('include')}"]
    subprocess.run(["g++", "-w", "-shared", "-fPIC", *includes, *sources, "-o", library], check=True)
    # The profiler's functions are never called, and need not exist.
    runtime, flags = ctypes.CDLL(library, os.RTLD_LAZY), sys.getdlopenflags()
    sys.setdlopenflags(os.RTLD_LAZY)
    module = importlib.util.module_from_spec(importlib.util.spec_from_file_location("__triton_launcher", library))
    sys.setdlopenflags(flags)
    ctypes.c_void_p.in_dll(runtime, "on_cpu").value = ON_CPU.data_ptr()
    return module.launch, runtime


@pytest.fixture(scope="module", params=["as written", "as later releases"])
def both(request, tmp_path_factory):
    later = request.param == "as later releases"
    with pytest.MonkeyPatch.context() as monkeypatch:
        kernel, header, text = written(monkeypatch, blocks_parallel=str(int(later)))
    source = kernel.src
    if later:
        text = as_later_releases(text)
        source = SimpleNamespace(name="kernel", signature=paired(SIGNATURE))
    launch, runtime = build(tmp_path_factory.mktemp("launcher"), header, text)
    ours = Arguments(source, kernel.metadata, text)

    def run(grid, changes):
        values = paired(VALUES | changes) if later else VALUES | changes
        call = (*grid, 0, 0, kernel.packed_metadata, None, None, None, *values.values())
        return ending(lambda: by_theirs(launch, runtime, call)), ending(lambda: by_ours(ours.convert(call, later)))

    return run


def paired(items):
    items = items | {"count": (items["count"], items["wide"])}
    return {name: item for name, item in items.items() if name != "wide"}


def ending(launch):
    try:
        return launch()
    except (TypeError, OverflowError, ValueError, LaunchRefused) as error:
        return type(error)


def by_theirs(launch, runtime, call):
    launches = ctypes.c_int.in_dll(runtime, "launches")
    launches.value = 0
    launch(*call)
    blocks, raw = ctypes.c_uint.in_dll(runtime, "blocks").value, (ctypes.c_char * 512).in_dll(runtime, "arguments").raw
    if not launches.value:
        return None
    if not 0 < blocks <= 65535:
        raise LaunchRefused(Symptom.BAD_GRID, "the runtime refuses it")
    # Three addresses precede the kernel's own arguments, each of which starts a word. The grid follows them.
    fields, offset = [], 24
    for kind in (*SIGNATURE.values(), "i32", "i32", "i32"):
        size = 2 if kind == "bf16" else struct.calcsize(CODES[kind])
        offset += -offset % max(size, 4)
        fields.append(raw[offset : offset + size])
        offset += size
    return blocks, fields


def by_ours(call):
    if call is None:
        return None
    out, *scalars = call.arguments.values()
    values = (out.data_ptr() if torch.is_tensor(out) else out or 0, *scalars, *call.grid)
    kinds = (*SIGNATURE.values(), "i32", "i32", "i32")
    return call.blocks, [
        struct.pack("f", value)[2:] if kind == "bf16" else struct.pack(CODES[kind], value)
        for kind, value in zip(kinds, values, strict=True)
    ]


@pytest.mark.parametrize(
    "grid",
    [(8, 1, 1), (9, 4, 2), (3, 1, 1), (0, 1, 1), (8, 1, 0), (-4, 1, 1), (400, 1, 1), (280000, 1, 1), (8.0, 1, 1)],
)
def test_the_same_blocks(both, grid):
    theirs, ours = both(grid, {})
    assert ours == theirs


@pytest.mark.parametrize(
    "changes",
    [
        {"half": 1.0001, "brain": -3.7},
        {"single": 1e300, "double": 3},
        {"flag": False, "unsigned": -1},
        {"count": 1 << 31},
        {"count": 1.5},
        {"wide": 1 << 63},
        {"single": "1"},
        {"out": None},
        {"out": OUT.data_ptr() + 4},
        {"out": [1.0]},
        {"out": ON_CPU},
        {"one too many": 1},
    ],
    ids=lambda changes: "+".join(changes),
)
def test_the_same_bytes_or_the_same_refusal(both, changes):
    theirs, ours = both((8, 1, 1), changes)
    assert ours == theirs


def test_the_kernel_gets_what_the_launcher_wrote(monkeypatch):
    kernel, _, text = written(monkeypatch, "0")
    call = (1, 1, 1, *[None] * 6, *(VALUES | {"half": 1.0001, "brain": -3.7}).values())
    given = Arguments(kernel.src, kernel.metadata, text).convert(call, False).arguments
    kernel[(1, 1, 1)](*call[9:])
    assert OUT.cpu().tolist()[:3] == [given["half"], given["brain"], given["single"]]


def test_a_capped_launcher_refuses_a_kernel_with_no_loop_over_blocks(monkeypatch):
    kernel, _, text = written(monkeypatch, "1")
    with pytest.raises(LaunchRefused, match="starts only 40 of 100 programs"):
        Arguments(kernel.src, kernel.metadata, text).convert((100, 1, 1, *[None] * 6, *VALUES.values()), False)


def test_a_launcher_that_cannot_be_read_gets_a_named_stand_in(noticed):
    source = SimpleNamespace(name="kernel", signature={"out": "*fp32", "BLOCK": "constexpr", "pair": ("fp16", "i8")})
    call = Arguments(source, None, "int main;").convert((2, 1, 1, *[None] * 6, OUT, 64, (2.25, -3)), False)
    assert (call.grid, call.arguments) == ((2, 1, 1), {"out": OUT, "pair[0]": 2.25, "pair[1]": -3})
    assert noticed().stand_ins == {"the kernel launcher"}

    with pytest.raises(HostGap, match="grid is rewritten"):
        Arguments(source, SimpleNamespace(coalesce_factor=4), None)
    assert noticed().gaps


def test_workers_that_start_at_once_find_the_precompiled_header_whole(monkeypatch, tmp_path):
    """Threads stand for the workers, and a slow writer for g++."""
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    header = tmp_path / "precompiled.h.gch"

    def build_launcher(*_):
        if not header.exists():
            header.write_text("half")
            time.sleep(0.2)
            header.write_text("whole")
        return header.read_text()

    for names in find_backend().drivers:
        monkeypatch.setitem(names, "make_npu_launcher_stub", build_launcher)
    lock_header_builds()
    with ThreadPoolExecutor(3) as workers:
        first = workers.submit(driver.make_npu_launcher_stub, "header", "launcher")
        while not (header.exists() or first.done()):
            time.sleep(0.01)
        assert list(workers.map(driver.make_npu_launcher_stub, ["header"] * 2, ["a", "b"])) == ["whole"] * 2

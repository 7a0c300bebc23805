"""Kernels on the vendor's template library, and on libraries with one function of ours in front of it."""

import contextlib
import hashlib
import re
from pathlib import Path
from unittest import mock

import pytest
import torch
import triton
import triton.language as tl
from llvmlite import binding

from ascend_matrix_plugin.host.contract import Kernel
from ascend_matrix_plugin.host.hivm import executor
from ascend_matrix_plugin.host.launch.runner import forced
from ascend_matrix_plugin.host.library.bitcode import Bitcode
from ascend_matrix_plugin.shared.cache import Cache
from ascend_matrix_plugin.shared.observations import LaunchRefused

ADD, LOAD = "_mlir_ciface_vadd_1d_float", "_mlir_ciface_load_gm_to_ubuf_1d_float"
DECLARED = """
declare void @llvm.hivm.VABS.f32(i64, i64, i64)
declare void @llvm.hivm.VFUTURE()
declare void @llvm.hivm.TRAP()
declare void @llvm.hivm.DCCI(i64, i64)
declare void @helper()
"""
ONE_REPEAT = 1 << 56 | 1 << 16 | 1


@pytest.fixture(autouse=True)
def never_falls_back():
    with forced("hivm"):
        yield


@contextlib.contextmanager
def edited(edit=str, in_front=()):
    """Changes both forms of the compiler's output, or puts files before its library."""
    prepare = executor._program
    files = tuple((str(path), "") for path in in_front)

    def program(hivm, calls, libraries, cache):
        return prepare(edit(hivm), calls and edit(calls), files + libraries, cache)

    with mock.patch.object(executor, "_program", program):
        yield


@pytest.fixture
def with_library(tmp_path):
    def use(text):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.bc"
        path.write_bytes(binding.parse_assembly(text).as_bitcode())
        return edited(in_front=[path])

    return use


@triton.jit
def add(xs, ys, out, count):
    at = tl.program_id(0) * 64 + tl.arange(0, 64)
    tl.store(out + at, tl.load(xs + at, at < count) + tl.load(ys + at, at < count), at < count)


def added(count=5 * 64 - 3):
    out = torch.zeros(count).npu()
    add[(5,)](torch.full((count,), 5.0).npu(), torch.full((count,), 2.0).npu(), out, count)
    return set(out.tolist())


def kernel_of_add():
    return Kernel.from_bytes(add.warmup(*[torch.ones(1).npu()] * 3, 5 * 64 - 3, grid=(1,)).kernel)


def test_a_test_says_whose_code_ran(noticed):
    assert added() == {7}
    seen = noticed()
    assert ({"load", "vadd", "store"} <= seen.library_operations, seen.own_operations) == (True, set())


def test_a_launch_is_known_by_the_content_of_its_library():
    digests = {Path(path): digest for path, digest in kernel_of_add().libraries}
    assert [path.name for path in digests] == ["meta_op.aiv.bc", "meta_op.aic.bc"]
    assert all(digest == hashlib.sha256(path.read_bytes()).hexdigest() for path, digest in digests.items())


def test_a_wrong_function_in_the_library_gives_a_wrong_result(with_library):
    kernel = kernel_of_add()
    text, missing = Bitcode(Path(kernel.libraries[0][0]), Cache(Path(kernel.cache))).extract([ADD])
    text = "\n".join([text, *missing.values()]).replace("@hivm.", "@llvm.hivm.")
    with with_library(text):
        assert added() == {7}
    with with_library(text.replace("VADD.", "VSUB.")):
        assert added() == {3}


def test_the_call_decides_and_not_the_operation():
    with edited(lambda text: text.replace("@vadd_1d_float", "@vmul_1d_float")):
        assert added() == {10}
    with edited(lambda text: text.replace("@vadd_1d", "@vlost_1d")), pytest.raises(LaunchRefused) as refused:
        added()
    assert "calls `vlost_1d_float`, which no library defines" in str(refused.value)
    assert refused.value.symptom == "undefined_function"


@pytest.mark.parametrize(
    ("body", "symptom", "said"),
    [
        (
            f"call void @llvm.hivm.VABS.f32(i64 4, i64 0, i64 {ONE_REPEAT})",
            "refused_operand",
            "VABS.f32 the address 0x4",
        ),
        (f"call void @llvm.hivm.VABS.f32(i64 196576, i64 0, i64 {ONE_REPEAT})", "local_overrun", "at its byte 196608"),
        ("store i32 1, ptr addrspace(6) inttoptr (i64 -4 to ptr addrspace(6))", "local_overrun", "a scalar store"),
        ("store i32 1, ptr null", "refused_operand", "leads nowhere"),
        ("%far = getelementptr i8, ptr %x, i64 99999999\n%v = load i32, ptr %far", "refused_operand", "leads nowhere"),
        ("call void @llvm.memset.p0.i64(ptr %x, i8 0, i64 999999, i1 0)", "refused_operand", "leads nowhere"),
        ("call void @llvm.hivm.TRAP()", "refused_operand", "traps"),
        ("unreachable\nlater:", "refused_operand", "rules out"),
        ("br label %again\nagain:\nbr label %again\nlater:", "deadlock", "does not end"),
        (f"call void @{ADD}(ptr %x)", "deadlock", "does not end"),
        ("call void @helper()", "undefined_function", "calls helper"),
    ],
)
def test_what_would_crash_is_a_failure_with_its_line(body, symptom, said, with_library):
    text = f"{DECLARED}define void @{ADD}(ptr %x) {{\n{body}\nret void\n}}"
    with with_library(text), pytest.raises(LaunchRefused, match=r"vadd_1d_float.* at library.py:\d+") as refused:
        added()
    assert (refused.value.symptom, said in str(refused.value)) == (symptom, True)
    assert added() == {7}


def test_a_division_by_zero_in_the_library_is_no_signal(with_library):
    body = "%zero = load i64, ptr null\n%part = sdiv i64 1, %zero\nstore i64 %part, ptr %x"
    with with_library(f"define void @{ADD}(ptr %x) {{\n{body}\nret void\n}}"):
        assert added() != {7}


@pytest.mark.parametrize("function", ["() {\ncall void @llvm.hivm.VFUTURE()", "(float %not_a_tile) {"])
def test_our_operations_stand_in_for_a_call_that_we_cannot_run(function, with_library, noticed):
    with with_library(f"{DECLARED}define void @{ADD}{function}\nret void\n}}"):
        assert added() == {7}
    seen = noticed()
    assert (seen.library_operations, seen.stand_ins) == (set(), {"the template library"})
    assert "vadd" in seen.own_operations


def test_the_checks_hear_of_each_call():
    def without_flags(text):
        return re.sub(r".*_flag.*<PIPE_MTE2>.*wait_pipe = #hivm.pipe<PIPE_V>.*", "", text)

    with edited(without_flags), pytest.raises(LaunchRefused, match=r"(?s)has a race.*`load` on pipe MTE2.*`vadd`"):
        added()
    xs = torch.ones(300).npu()
    with pytest.raises(LaunchRefused, match=r"(?s)writes 68 bytes past the end of out.*program \(4, 0, 0\)"):
        add[(5,)](*[torch.ones(320).npu()] * 2, xs, 317)


@triton.jit
def copy_tile(xs, out, rows, columns, stride, FIRST: tl.constexpr):
    row, column = tl.arange(0, 8)[:, None], tl.arange(0, 64)[None, :]
    x = tl.load(xs + row * stride + column, (row < rows) & (column >= FIRST) & (column < columns), other=9)
    tl.store(out + row * 67 + column, x, row < 7)


@pytest.mark.parametrize("dtype", [torch.int8, torch.float16, torch.int32])
def test_rows_are_loaded_with_padding_on_both_sides(dtype):
    xs, out = (torch.arange(8 * 71) % 100).to(dtype).reshape(8, 71), torch.zeros(8, 67, dtype=dtype).npu()
    copy_tile[(1,)](xs.npu(), out, 5, 45, 71, 3)
    expected = torch.zeros(8, 67, dtype=dtype)
    expected[:7, :64], expected[:5, 3:45] = 9, xs[:5, 3:45]
    assert torch.equal(out.cpu(), expected)


@triton.jit
def update(xs, out, HOW: tl.constexpr):
    at = tl.arange(0, 20)
    x = tl.load(xs + tl.program_id(0) * 20 + at)
    if HOW == "add":
        tl.atomic_add(out + at, x)
    elif HOW == "max":
        tl.atomic_max(out + at, x)
    else:
        tl.atomic_min(out + at, x)
    tl.store(out + 32 + tl.program_id(0) * 32 + at, tl.load(xs + at))


@pytest.mark.parametrize(
    ("dtype", "how"), [("float32", "add"), ("float16", "max"), ("int32", "min"), ("int16", "add"), ("int8", "add")]
)
def test_an_atomic_has_its_type_and_ends_with_its_store(dtype, how):
    xs = (torch.arange(60) * 7 % 11 - 5).to(getattr(torch, dtype)).reshape(3, 20)
    out = torch.ones(4, 32, dtype=xs.dtype).npu()
    update[(3,)](xs.npu(), out, how)
    everything = torch.cat([xs, torch.ones_like(xs[:1])])
    combined = {"add": everything.sum(0), "max": everything.amax(0), "min": everything.amin(0)}[how]
    assert out[:, :20].tolist() == [combined.tolist(), *[xs[0].tolist()] * 3]


@triton.jit
def copy_from(xs, out, first, STEP: tl.constexpr):
    at = tl.program_id(0) * STEP + tl.arange(0, 8)
    tl.store(out + at, tl.load(xs + at), tl.arange(0, 8) >= first)


def test_two_programs_may_not_store_into_one_line_through_the_cache():
    xs, out = torch.ones(64).npu(), torch.zeros(64).npu()
    # The library stores an unaligned start with the scalar unit.
    copy_from[(4,)](xs, out, 3, 16)
    assert out.tolist() == ([0] * 3 + [1] * 5 + [0] * 8) * 4
    copy_from[(8,)](xs, out, 0, 8)
    with pytest.raises(LaunchRefused, match=r"(?s)can lose a value.*\(0, 0, 0\) writes.*\(1, 0, 0\) writes"):
        copy_from[(8,)](xs, out, 3, 8)


@triton.jit
def count_up(xs, turns):
    at = tl.program_id(0) * 16 + tl.arange(0, 2)
    for _ in range(turns):
        tl.store(xs + at, tl.load(xs + at) + 1)


@pytest.mark.parametrize("programs", [1, 4])
def test_a_scalar_load_finds_an_old_value_unless_the_cache_is_flushed(programs, with_library):
    def loading_by_scalars(flush):
        fields = "\n".join(
            f"%{name}.at = getelementptr i8, ptr %{name}, i64 8\n"
            f"%{name}.base = load ptr addrspace({space}), ptr %{name}.at\n"
            f"%{name}.by = getelementptr i8, ptr %{name}, i64 16\n%{name}.offset = load i64, ptr %{name}.by\n"
            f"%{name}.start = getelementptr float, ptr addrspace({space}) %{name}.base, i64 %{name}.offset"
            for name, space in (("source", 1), ("target", 6))
        )
        move = "%both = load i64, ptr addrspace(1) %source.start\nstore i64 %both, ptr addrspace(6) %target.start"
        return with_library(
            f"{DECLARED}define void @{LOAD}(ptr %source, ptr %target) {{\n{flush}\n{fields}\n{move}\nret void\n}}"
        )

    xs = torch.zeros(programs, 16).npu()
    with loading_by_scalars("call void @llvm.hivm.DCCI(i64 0, i64 1)"):
        count_up[(programs,)](xs, 3)
    assert xs[:, :2].eq(3).all()
    with loading_by_scalars(""), pytest.raises(LaunchRefused, match="reads an old value of xs from the scalar unit's"):
        count_up[(programs,)](xs, 3)

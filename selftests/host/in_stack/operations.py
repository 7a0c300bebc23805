"""Single operations of the compiler's output. A new operation needs one row in `CASES`."""

import tracemalloc

import numpy
import pytest

from ascend_matrix_plugin.host.contract import Kernel, Launch, OverBudget, Pointer, Storage
from ascend_matrix_plugin.host.hivm import global_memory
from ascend_matrix_plugin.host.hivm.executor import HivmExecutor

CHIP = '"AI_CORE_COUNT" = 20, "VECTOR_CORE_COUNT" = 40, "UB_SIZE" = 1572864, "L1_SIZE" = 8, "L0C_SIZE" = 8'
BARRIER = '"hivm.hir.pipe_barrier"() <{pipe = #hivm.pipe<PIPE_ALL>}> : () -> ()'


def f32(*values):
    return numpy.array(values, "f4")


def i32(*values):
    return numpy.array(values, "i4")


# The operation, its attributes, its sources, and what it must write.
CASES = [
    ("vadd", "", [f32(1, 2), f32(10, 20)], f32(11, 22)),
    ("vsub", "", [f32([1, 2], [3, 4]), f32([1], [2])], f32([0, 1], [1, 2])),
    ("vmul", "", [i32(2**30, -3), i32(4, 5)], i32(0, -15)),
    ("vdiv", "", [f32(1, -3), f32(0, 2)], f32(numpy.inf, -1.5)),
    ("vdiv", "", [i32(7, -7), i32(2, 2)], i32(3, -3)),
    ("vmax", "", [f32(1, numpy.nan), f32(2, 0)], f32(2, numpy.nan)),
    ("vshr", "round = true", [i32(7, -7), i32(1, 1)], i32(3, -4)),
    ("vxor", "", [f32(1, -2), f32(-0.0, -0.0)], f32(-1, 2)),
    ("vrelu", "", [f32(-1, 2)], f32(0, 2)),
    ("vrsqrt", "", [f32(4, 0.25)], f32(0.5, 2)),
    ("vpow", "", [i32(2, 2, -1), i32(5, -1, -3)], i32(32, 0, -1)),
    ("vcast", "round_mode = #hivm.round_mode<round>", [f32(0.5, -2.5, 1e20)], i32(1, -3, 2**31 - 1)),
    ("vbrc", "", [i32([1], [2])], i32([1, 1], [2, 2])),
    ("vreduce", "arith = #hivm.reduce_op<sum>, reduce_dims = array<i64: 1>", [i32([1, 2], [3, 4])], i32([3], [7])),
    ("vcumsum", "cum_dims = array<i64: 0>, reverse = true", [i32(1, 2, 3)], i32(6, 5, 3)),
    ("vsort", "descending = true", [f32(1, 3, 2)], f32(3, 2, 1)),
    ("vgather", "", [f32(5, 6, 7), i32(2, 0)], f32(7, 5)),
    ("vtranspose", "permutation = array<i64: 1, 0>", [i32([1, 2, 3], [4, 5, 6])], i32([1, 4], [2, 5], [3, 6])),
    ("vflip", "flip_axis = 0 : i64", [i32([1, 2], [3, 4])], i32([3, 4], [1, 2])),
    ("vinterleave", "", [i32(1, 2), i32(3, 4)], i32(1, 3, 2, 4)),
    ("vdeinterleave", "index_mode = #hivm.deinterleave_mode<CHANNEL_1>", [i32(1, 2, 3, 4)], i32(2, 4)),
]


def memref(array, space, shape=None):
    sizes = "".join(f"{size}x" for size in shape or array.shape)
    return f"memref<{sizes}{array.dtype.kind}{8 * array.itemsize}, #hivm.address_space<{space}>>"


def kernel_around(name, attributes, arrays):
    """Loads all the arrays but the last, applies the operation, and stores the last."""
    lines, last = [], len(arrays) - 1
    for n, array in enumerate(arrays):
        lists = {"offsets": [0], "sizes": array.shape, "strides": [step // array.itemsize for step in array.strides]}
        geometry = ", ".join(f"static_{key} = array<i64: {str(list(value))[1:-1]}>" for key, value in lists.items())
        lines += [
            f'%at{n} = "arith.constant"() <{{value = {1024 * n} : i64}}> : () -> i64',
            f'%ub{n} = "hivm.hir.pointer_cast"(%at{n}) <{{operandSegmentSizes = array<i32: 1, 0>}}>'
            f" : (i64) -> {memref(array, 'ub')}",
            f'%gm{n} = "memref.reinterpret_cast"(%arg{n}) <{{{geometry}}}> : () -> {memref(array, "gm")}',
        ]
        if n < last:
            lines += [f'"hivm.hir.load"(%gm{n}, %ub{n}) <{{operandSegmentSizes = array<i32: 1, 1, 0, 0>}}> : () -> ()']
    operands = ", ".join(f"%ub{n}" for n in range(len(arrays)))
    attributes = f"operandSegmentSizes = array<i32: {last}, 1, 0>, {attributes}"
    lines += [BARRIER, f'"hivm.hir.{name}"({operands}) <{{{attributes}}}> : () -> ()', BARRIER]
    lines += [f'"hivm.hir.store"(%ub{last}, %gm{last}) : () -> ()', BARRIER, '"func.return"() : () -> ()']
    parameters = [f"%arg{n}: {memref(array, 'gm', '?')}" for n, array in enumerate(arrays)]
    start = ['"builtin.module"() ({', '"func.func"() ({', f"^bb0({', '.join(parameters)}, %x: i32, %y: i32, %z: i32):"]
    end = ["}) {hacc.entry} : () -> ()", f"}}) {{dlti.target_system_spec = #spec<{CHIP}>}} : () -> ()"]
    return "\n".join([*start, *lines, *end])


def run(text, arrays, blocks=1, budget=10**9):
    kernel = Kernel(name="one", linalg="", hivm=text, digest="", ub_bits=None, loops_over_blocks=False)
    pointers = [Pointer(one.ctypes.data, Storage("array", one.ctypes.data, one.nbytes)) for one in arrays]
    launch = Launch(kernel=kernel, grid=(blocks, 1, 1), blocks=blocks, arguments=pointers, others=list, budget=budget)
    return HivmExecutor().run(launch)


@pytest.mark.parametrize(("name", "attributes", "sources", "expected"), CASES, ids=[case[0] for case in CASES])
def test_an_operation(name, attributes, sources, expected):
    arrays = [*sources, numpy.zeros_like(expected)]
    assert run(kernel_around(name, attributes, arrays), arrays).fault is None
    numpy.testing.assert_array_equal(arrays[-1], expected)


def test_a_launch_is_taken_back_with_no_more_memory_for_more_writes(monkeypatch):
    monkeypatch.setattr(global_memory, "_MOST_KEPT_BYTES", 100_000)
    arrays = [numpy.ones(256, "f4"), numpy.zeros(256, "f4")]
    text = kernel_around("vabs", "", arrays)
    spent = run(text, [arrays[0], arrays[1].copy()], blocks=4000).operations
    tracemalloc.start()
    with pytest.raises(OverBudget):
        run(text, arrays, blocks=4000, budget=spent - 1000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert not arrays[1].any()
    # A copy of each tile that is overwritten would take more.
    assert peak < 4000 * 1024 * 0.9


@pytest.mark.parametrize(("name", "is_refused"), [("vcast", True), ("vabs", False)])
def test_an_unaligned_tile_is_refused_where_the_library_has_no_other_way(name, is_refused):
    arrays = [numpy.ones(4, "f4"), numpy.zeros(4, "f4")]
    fault = run(kernel_around(name, "", arrays).replace("value = 1024", "value = 1028"), arrays).fault
    assert (fault and fault.symptom) == ("refused_operand" if is_refused else None)

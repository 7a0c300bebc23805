"""Our code for the chip's instructions against NumPy, through the entry points of a real template library."""

from pathlib import Path
from types import SimpleNamespace

import numpy
import pytest
import torch
import triton
import triton.language as tl

from ascend_matrix_plugin.host.contract import Kernel, KernelFault
from ascend_matrix_plugin.host.hivm.calling import Call
from ascend_matrix_plugin.host.hivm.elements import converted, element
from ascend_matrix_plugin.host.hivm.memory import Memory, View, contiguous, garbage
from ascend_matrix_plugin.host.library.entries import Library, library_of
from ascend_matrix_plugin.host.library.operands import INSTRUCTIONS
from ascend_matrix_plugin.host.mlir.reader import Op, Type, Value

NAMES = {"f16": "half", "f32": "float", "bf16": "bfloat16_t", "ui8": "uint8_t"}
NAMES |= {f"i{bits}": f"int{bits}_t" for bits in (8, 16, 32, 64)}
# Two whole repeats and a part of one that ends within a block.
N, BLOCKS = 301, 2
SPECIAL = [0.0, numpy.inf, -numpy.inf, numpy.nan, 0.5, 1.5, 2.5, -0.5, -2.5, 1e-7, 65504, 65520, 3e9, -3e9, 1e19, 1e-40]


@triton.jit
def clear(xs):
    tl.store(xs, 0)


@pytest.fixture(scope="module")
def library():
    kernel = Kernel.from_bytes(clear.warmup(torch.ones(1).npu(), grid=(1,)).kernel)
    return library_of(tuple(map(tuple, kernel.libraries)), Path(kernel.cache))


class Tile:
    """Its first axis counts the blocks of a batch. That of a result says what is expected."""

    def __init__(self, values, kind=None, is_result=False):
        self.values, self.is_result = values, is_result
        self.kind = element(kind or ("i1" if values.dtype == bool else f"{values.dtype.kind}{8 * values.itemsize}"))


def result(values, kind=None):
    return Tile(values, kind, is_result=True)


def scratch(kind="f32"):
    return Tile(element(kind).decoded(garbage(BLOCKS << 15).view(element(kind).stored).reshape(BLOCKS, -1)), kind)


def drawn(kind, *shape, special=False):
    draw, held = numpy.random.RandomState(sum(shape) + drawn.count), element(kind).held
    drawn.count += 1
    if held.kind != "f":
        bits = draw.bytes(BLOCKS * int(numpy.prod(shape)) * held.itemsize)
        values = numpy.frombuffer(bits, held).reshape(BLOCKS, *shape)
        return values >> draw.randint(0, 8 * held.itemsize, values.shape).astype(held)
    values = draw.randn(BLOCKS, *shape) * 2.0 ** draw.randint(-3, 16 if special else 3, (BLOCKS, *shape))
    if special:
        values[:, : len(SPECIAL)] = draw.permutation(SPECIAL)
    return element(kind).decoded(element(kind).encoded(values))


drawn.count = 0


def whole(kind, *shape):
    """Their sums are exact in any order."""
    return (drawn("i8", *shape) % 7 - 3).astype(element(kind).held)


def call(library, callee, operands):
    memory, given, kinds, base = Memory("the unified buffer", numpy.tile(garbage(192 << 10), (BLOCKS, 1))), [], [], 0
    for one in operands:
        one = Tile(one) if isinstance(one, numpy.ndarray) else one
        if isinstance(one, Tile):
            sizes = one.values.shape[1:]
            given.append(View(memory, one.kind, base, 0, sizes, contiguous(sizes)))
            kinds.append(Type(one.kind.name, sizes, space="ub"))
            base += given[-1].nbytes // 256 * 256 + 512
            if not one.is_result:
                given[-1].write(one.values)
        else:
            given.append(one.item() if isinstance(one, numpy.generic) else one)
            kinds.append(Type(f"f{8 * one.itemsize}" if isinstance(one, numpy.floating) else "i64"))
    op = Op("call", 0, [Value(kind) for kind in kinds], [], {"callee": callee})
    Call(op, library).run(SimpleNamespace(count=BLOCKS, control=0, registers=[-1, -1, 0], local={"ub": memory}), given)
    results = [(view, one) for view, one in zip(given, operands, strict=True) if getattr(one, "is_result", False)]
    return [(view.decoded(view.tile()), one.values) for view, one in results]


def elementwise():
    for kind in ("f16", "f32", "i32"):
        name, is_float = NAMES[kind], kind != "i32"
        x, y = (drawn(kind, N, special=True) for _ in range(2))
        scalar, suffix = y[0, -1], kind.replace("i", "s")
        functions = {"add": numpy.add, "mul": numpy.multiply, "max": numpy.maximum, "min": numpy.minimum}
        for verb, function in (functions | ({"div": numpy.divide} if is_float else {"sub": numpy.subtract})).items():
            yield f"V{verb.upper()}.{suffix}", f"v{verb}_1d_{name}", [x, y, result(function(x, y))]
        yield f"VMULS.{suffix}", f"vmuls_vs_1d_{name}", [x, scalar, result(x * scalar)]
        yield f"MOVEV.{suffix}", f"broadcast_scalar_{name}_to_1d", [scalar, result(numpy.full_like(x, scalar))]
        yield (
            f"VSEL.f{kind[1:]}.1",
            f"vsel_vv_1d_bool_{name}",
            [x > 1, x, y, result(numpy.where(x > 1, x, y)), scratch(kind)],
        )
        yield f"VCMPVS.EQ.{suffix}", f"vcmps_eq_1d_{name}", [y, scalar, result(y == scalar)]
    x, y = (drawn("f32", N, special=True) for _ in range(2))
    y[:, -9:] = x[:, -9:]
    for relation in ("eq", "ne", "lt", "le", "gt", "ge"):
        yield (
            f"VCMPV.{relation.upper()}.f32",
            f"vcmp_{relation}_1d_float",
            [x, y, result(getattr(x, f"__{relation}__")(y))],
        )
    functions = {"exp": numpy.exp, "ln": numpy.log, "sqrt": numpy.sqrt, "rec": numpy.reciprocal, "abs": abs}
    for verb, function in (functions | {"rsqrt": lambda x: 1 / numpy.sqrt(x), "relu": lambda x: x.clip(0)}).items():
        x = numpy.concatenate([drawn("f32", N, special=True), drawn("f32", 4000) * 8], 1)
        yield f"V{verb.upper()}.f32", f"v{verb}_1d_float", [x, result(function(x.astype("f8")).astype("f4"))]
    x, y = drawn("i16", N), drawn("i16", N)
    yield "VAND.s16", "vand_1d_int16_t", [x, y, result(x & y)]
    yield "VOR.s16", "vor_1d_int16_t", [x, y, result(x | y)]
    yield "VNOT.s16", "vnot_1d_int16_t", [x, result(~x)]
    yield "VSHL.s16", "vshls_vs_1d_int16_t", [x, 3, result(x << 3)]
    yield "VSHR.s16", "vshrs_vs_1d_int16_t", [x, 20, result(x >> 15)]
    yield "VSHR.u16", "vshrs_vs_1d_uint16_t", [x, 3, result((x.view("u2") >> 3).view("i2"))]
    x, y = drawn("f32", 9, 24), drawn("f32", 9, 1)
    yield "MOVEMASK", "vadd_2d_float", [x, y, result(x + y), scratch()]
    yield (
        "VSEL.f16.1",
        "vcast_bool_to_half_1d_with_temp",
        [x[:, 0] > 0, result((x[:, 0] > 0).astype("f2")), scratch("f16"), 0],
    )


def conversions():
    modes = dict(zip("rafczo", ("rint", "round", "floor", "ceil", "trunc", "odd"), strict=True))
    pairs = "f32 f16 rafczo, f32 bf16 raz, f32 f32 rafcz, f32 i32 az, f32 i64 r, f16 i8 f, f16 ui8 c, bf16 i32 r"
    pairs += ", i32 f32 raf, i64 f32 rac, i16 f16 rz, f16 f32, bf16 f32, ui8 f16, i8 f16, i32 i16, i32 i64, i64 i32"
    for source, target, *letters in map(str.split, pairs.split(",")):
        for letter in letters[0] if letters else [""]:
            x, mode = drawn(source, 2 * N, special=True), modes[letter or "r"]
            expected = converted(x, element(source), element(target), mode)
            name = f"{source}2{target}".replace("ui", "u").replace("i", "s") + letter
            wide = ".1" if "i64" in (source, target) and source != "f32" else ""
            callee = f"vcast_{NAMES[source]}_to_{NAMES[target]}_1d_with_mode"
            yield (
                f"VCONV.{name}{wide}.v220",
                callee,
                [Tile(x, source), result(expected, target), list(modes).index(letter or "r")],
            )
    x = drawn("i32", 320)
    yield "SET.CTRL", "vcast_int32_t_to_int16_t_1d_with_overflow", [x, result(x.astype("i2")), scratch("i32"), 6]


def reductions():
    for kind in ("f16", "f32"):
        name, held = NAMES[kind], element(kind).held.type
        x = whole(kind, N)
        yield (
            "GET.ACC.VAL",
            f"enablevcg_reduce_sum_r_{name}",
            [x[:, :60], result(x[:, :60].sum(1, keepdims=True)), scratch(kind), held(0)],
        )
        x = whole(kind, 9, 48)
        yield (
            f"VCADD.{kind}.order",
            f"enablevc_reduce_sum_ar_{name}",
            [x, result(x.sum(2, keepdims=True)), scratch(kind), held(0)],
        )
        best = [result(x.max(2, keepdims=True)), result(x.argmax(2)[..., None].astype("i4"))]
        yield (
            f"VCMAX.{kind}.order.v220",
            f"reduce_max_with_index_left_ar_{name}",
            [x, *best, scratch(kind), held("-inf")],
        )
        x = drawn(kind, N)
        best = [result(x.min(1, keepdims=True)), result(x.argmin(1)[:, None].astype("i4"))]
        yield "GET.MAX.MIN.CNT", f"reduce_min_with_index_left_r_{name}", [x, *best, scratch(kind), held("inf")]
        x = whole(kind, N)
        order = numpy.argsort(-x, 1, kind="stable")
        ordered = [result(numpy.take_along_axis(x, order, 1)), result(order.astype("i4"))]
        yield f"VMRGSORT.{kind}.V220", f"sort_with_index_1d_{name}", [x, *ordered, scratch(kind), 1]
        yield f"VBS32.{kind}", f"sort_1d_{name}", [x[:, :27], result(numpy.sort(x[:, :27])), scratch(kind), 0]
    for instruction, x in (("VCGADD.f32", whole("f32", 21, 8)), ("VCPADD.f32", whole("f32", 40, 2))):
        yield (
            instruction,
            "enablevc_reduce_sum_ar_float",
            [x, result(x.sum(2, keepdims=True)), scratch(), numpy.float32(0)],
        )
    x = drawn("f32", N)
    x[1, 200] = numpy.nan
    yield (
        "VCGMAX.f32",
        "enablevcg_reduce_max_r_float",
        [x, result(x.max(1, keepdims=True)), scratch(), numpy.float32("-inf")],
    )


def moves():
    for kind in ("i8", "i16", "i32"):
        x = drawn(kind, 64, 96)
        yield f"S.VNCHWCONV.b{kind[1:]}", f"transpose_2d_with_last_axis_{NAMES[kind]}", [x, result(x.swapaxes(1, 2))]
    yield "MOVEVA", "transpose_2d_with_last_axis_int32_t", [x[:, :16, :8], result(x[:, :16, :8].swapaxes(1, 2))]
    x = drawn("i32", 320)
    yield (
        "MOV.UB.TO.UB.v220",
        "copy_ubuf_to_ubuf_1d_int32_t",
        [x, result(x)],
    )
    for kind in ("i16", "i32"):
        name, bits, x = NAMES[kind], kind[1:], drawn(kind, 320)
        column, row = x[:, :19, None], x[:, None, :]
        yield (
            f"VBRCB.b{bits}",
            f"broadcast_last_axis_align_2d_{name}",
            [column, result(column.repeat(48, 2)), scratch(kind)],
        )
        yield f"VCOPY.u{bits}", f"broadcast_first_axis_align_2d_{name}", [row, result(row.repeat(5, 1))]
        yield (
            f"VREDUCEv2.b{bits}",
            f"broadcast_last_axis_unalign_2d_{name}",
            [column, result(column.repeat(21, 2)), scratch(kind)],
        )
        yield f"VREDUCEv2.b{bits}", f"deinterleave_channel_1_from_2_channels_1d_{name}", [x, result(x[:, 1::2])]
        places = drawn("i32", N) % 320
        yield (
            f"VGATHER.b{bits}",
            f"gather_1d_{name}",
            [x, places, result(numpy.take_along_axis(x, places, 1)), scratch("i32")],
        )
    keeps = numpy.tile(x[0] > 0, (BLOCKS, 1))
    count = numpy.full((BLOCKS, 1), keeps[0].sum(), "i8")
    yield "GET.RSVD.CNT", "vgathermask_1d_int32_t", [x, keeps, result(x[:, keeps[0]]), result(count)]
    yield (
        "SET.CMPMASK",
        "vsel_ss_1d_int32_t",
        [keeps, 7, -2, result(numpy.where(keeps, 7, -2).astype("i4")), scratch("i32")],
    )


with numpy.errstate(all="ignore"):
    CASES = [*elementwise(), *conversions(), *reductions(), *moves()]


@pytest.mark.parametrize(("instruction", "callee", "operands"), CASES, ids=[f"{one[0]}-{one[1]}" for one in CASES])
def test_an_instruction(instruction, callee, operands, library, monkeypatch):
    for got, expected in call(library, callee, operands):
        numpy.testing.assert_array_equal(got, expected)
    # The call really comes to that instruction.
    trap = library.chip.supply("hivm.TRAP", "declare void @hivm.TRAP()")
    monkeypatch.setitem(library.chip.symbols, f"hivm.{instruction}", trap)
    with pytest.raises(KernelFault, match="traps"):
        call(Library(library.files, library.chip), callee, operands)


def test_every_family_has_a_case():
    # Those that reach global memory need a launch, and are in `library.py`. The others only keep an order or a bit.
    names = [case[0] for case in CASES] + ["MOV.OUT.TO.UB.ALIGN.b8.V220", "MOV.UB.TO.OUT.ALIGN.b8.V220", "DCCI"]
    names += ["BARRIER", "SBITSET1", "TRAP"]
    # The cube's are in `cube_library.py`.
    names += ["SET.FMATRIX"]
    assert [pattern for pattern in INSTRUCTIONS if not any(map(pattern.fullmatch, names))] == []


def test_we_have_every_instruction_that_an_operation_uses(library):
    names = [name.removeprefix("hivm.") for name in library.files[0].names() if name.startswith("hivm.")]
    lacking = {name for name in names if not any(pattern.fullmatch(name) for pattern in INSTRUCTIONS)}
    # Only the locks and the prints use these, and we do both ourselves.
    assert all(name.startswith(("GET.BLOCK", "GET.SUBBLOCK", "get.sycl")) for name in lacking), lacking

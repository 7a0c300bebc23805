"""The reader of IR, on text that the real tool printed."""

import math
import struct
import subprocess

import pytest

from ascend_matrix_plugin.host.compiler.summary import summarise
from ascend_matrix_plugin.host.contract import Unsupported
from ascend_matrix_plugin.host.mlir.reader import DYNAMIC, Type, numbers, read_module, unquoted
from benchmarks import stack


@pytest.fixture(scope="module")
def generic():
    command = [stack.lowering_bin() / "bishengir-opt", "--mlir-print-op-generic", "--mlir-print-local-scope"]
    return lambda source: subprocess.check_output(command, input=source, encoding="utf-8")


@pytest.fixture(scope="module")
def read(generic):
    """Gives the function `f` of a module in MLIR's usual form."""

    def run(body, parameters="", others=""):
        return read_module(generic(f"func.func @f({parameters}) {{\n{body}\nreturn\n}}\n{others}")).body.ops[0]

    return run


LONG = list(range(-60, 60))
BITS = [int(number % 3 == 0) for number in LONG]


@pytest.mark.parametrize(
    ("literal", "expected"),
    [
        ("true", [1]),
        ("-128 : i8", [-128]),
        ("-0.0 : f32", [-0.0]),
        ("0.1 : f64", [0.1]),
        ("0.1 : f32", [13421773 / 2**27]),
        ("0.1 : f16", [1638 / 2**14]),
        ("-0.1 : bf16", [-205 / 2**11]),
        ("1.0e-45 : f32", [2.0**-149]),
        ("0.3 : bf16", [77 / 2**8]),
        ("0xFF80 : bf16", [-math.inf]),
        ("0x7FC00000 : f32", [math.nan]),
        ("dense<7> : tensor<4xindex>", [7]),
        ("dense<[true, false]> : tensor<2xi1>", [1, 0]),
        ("dense<[0.0, -0.0]> : tensor<2xf32>", [0.0, -0.0]),
        ("dense<[[0x7C00, 31744.0], [-1.5, 0xFC00]]> : tensor<2x2xf16>", [math.inf, 31744.0, -1.5, -math.inf]),
        (f"dense<{LONG}> : tensor<120xi16>", LONG),
        (f"dense<{BITS}> : tensor<120xi1>", BITS),
        (f"dense<{[n / 4 for n in LONG]}> : tensor<120xbf16>", [n / 4 for n in LONG]),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_constants_keep_their_bits(read, literal, expected):
    found = numbers(read(f"%c = arith.constant {literal}").body.ops[0])

    assert list(map(type, found)) == list(map(type, expected))
    assert [struct.pack("d", number) for number in found] == [struct.pack("d", number) for number in expected]


@pytest.mark.parametrize("literal", ["1.0 : f8E4M3FN", "0x7C : f8E5M2", "dense<1.0> : tensor<4xf8E5M2>"])
def test_a_constant_of_another_type_is_a_gap(read, literal):
    with pytest.raises(Unsupported, match="f8E"):
        numbers(read(f"%c = arith.constant {literal}").body.ops[0])


def test_types_and_dynamic_strides(read):
    view = "memref<?x4xbf16, strided<[?, -1], offset: ?>>"
    cast = (
        f"%v = memref.reinterpret_cast %p to offset: [%n], sizes: [%n, 4], strides: [%n, -1] : memref<bf16> to {view}"
    )
    function = read(cast, "%p: memref<bf16>, %n: index, %t: tensor<2x?xi1>")
    pointer, number, tile = function.body.arguments
    op = function.body.ops[0]

    assert [pointer.type, number.type] == [Type("bf16", ()), Type("index")]
    assert tile.type == Type("i1", (2, None), is_tensor=True)
    assert [value.type.is_memref for value in (pointer, number, tile)] == [True, False, False]
    assert op.type == Type("bf16", (None, 4), (None, -1))
    assert op.attributes["static_strides"] == [DYNAMIC, -1]
    assert op.operand_groups() == [[pointer], [number], [number], [number]]


def test_branches_users_and_marks(read):
    body = """annotation.mark %x {overflow_mode = "saturate"} : i32
    cf.cond_br %c, ^one(%x : i32), ^two
    ^one(%y: i32):
    cf.br ^two
    ^two:"""
    entry, one, two = read(body, "%c: i1, %x: i32").regions[0]
    x, branch = entry.arguments[1], entry.ops[-1]

    assert branch.successors == [one.label, two.label]
    assert (x.users, x.marks) == ([branch], {"overflow_mode": "saturate"})
    assert (branch.block, one.arguments[0].block) == (entry, one)


def test_a_value_above_its_definition_is_a_gap(read):
    body = "cf.br ^b\n^a:\n%y = arith.addi %x, %x : i32\ncf.br ^c\n^b:\n%x = arith.constant 1 : i32\ncf.br ^a\n^c:"
    with pytest.raises(Unsupported, match="above its definition"):
        read(body)


def test_text_outside_ascii_and_in_brackets(read):
    body = r'func.call @"加法"() {note = "值 = \"a\", }> loc( \\41\n"} : () -> ()'
    call = read(body, others='func.func private @"加法"()').body.ops[0]

    assert unquoted(call.attributes["callee"]) == "加法"
    assert call.attributes["note"] == '值 = "a", }> loc( \\41\n'


def test_a_kernels_digest_covers_the_functions_that_it_calls(generic):
    source = """func.func @outlined(%x: f32) -> f32 {
      %y = arith.OPERATION %x, %x : f32
      return %y : f32
    }
    func.func @kernel(%x: f32, %out: memref<f32>) attributes {hacc.entry} {
      %y = func.call @outlined(%x) : (f32) -> f32
      memref.store %y, %out[] : memref<f32>
      return
    }"""
    first, same, other = (summarise(generic(source.replace("OPERATION", name))) for name in ("addf", "addf", "mulf"))
    assert first == same != other

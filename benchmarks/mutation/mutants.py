"""Faults to plant in triton-ascend 3.2.0's Python: where, and which small edits."""

import ast
import copy
import random
from collections.abc import Iterator
from dataclasses import dataclass

_LIBDEVICE, _RANDOM = "language/extra/ascend/libdevice.py", "language/random.py"
_SEMANTIC, _STANDARD = "language/semantic.py", "language/standard.py"
_PATCHED_MATH, _PATCHED_SEMANTIC, _PATCHED_STANDARD = (
    f"triton_patch/language/{name}.py" for name in ("math", "semantic", "standard")
)


@dataclass(frozen=True)
class Target:
    file: str
    function: str
    # A `-k` expression for the tests that use the function.
    tests: str
    # Only those of the tests that are known failures run, so that no passing test can give the fault away.
    in_known_failures: bool = False
    mutants: int = 1


TARGETS = (
    Target(_LIBDEVICE, "acos", "test_asin.py", True, 3),
    Target(_LIBDEVICE, "asin", "test_asin.py", True, 2),
    Target(_LIBDEVICE, "gamma", "test_gamma.py", True, 2),
    Target(_LIBDEVICE, "nearbyint", "libdevice.nearbyint-", True, 2),
    Target(_LIBDEVICE, "nextafter", "libdevice.nextafter-", True, 2),
    *(Target(_LIBDEVICE, name, f"libdevice.{name}-", True) for name in ("sinh", "cosh", "asinh", "acosh", "hypot")),
    Target(_PATCHED_STANDARD, "rint", "tl.math.rint-", True, 2),
    Target(_PATCHED_STANDARD, "atan2", "tl.math.atan2-", True, 2),
    Target(_RANDOM, "philox_impl", "tl.philox_impl-", True, 2),
    Target(_RANDOM, "pair_uniform_to_normal", "tl.randn-", True, 2),
    *(
        Target(_LIBDEVICE, name, f"libdevice.{name}-")
        for name in ("log10", "copysign", "trunc", "expm1", "atanh", "erfinv", "signbit", "cyl_bessel_i0", "lgamma")
    ),
    *(Target(_PATCHED_MATH, name, f"tl.{name}-") for name in ("exp", "log2", "sin", "sqrt", "floor", "fma", "cdiv")),
    *(Target(_PATCHED_STANDARD, name, f"tl.{name}-") for name in ("sigmoid", "softmax")),
    Target(_PATCHED_STANDARD, "_argmax_combine", "tl.argmax-float32"),
    Target(_PATCHED_SEMANTIC, "maximum", "tl.maximum-"),
    Target(_PATCHED_SEMANTIC, "floordiv", "operator.floordiv-"),
    Target(_PATCHED_SEMANTIC, "minus", "operator.neg-"),
    Target(_PATCHED_SEMANTIC, "xor_", "operator.xor-"),
    Target(_SEMANTIC, "sub", "operator.sub-"),
    Target(_SEMANTIC, "greater_equal", "operator.ge-"),
    Target(_SEMANTIC, "where", "tl.where-"),
    Target(_STANDARD, "swizzle2d", "tl.swizzle2d"),
    Target(_STANDARD, "_prod_combine", "test_cumprod.py and float32"),
    Target(_RANDOM, "uint_to_uniform_float", "tl.uint_to_uniform_float"),
)

_OPERATORS: dict[type[ast.AST], type[ast.operator] | type[ast.cmpop]] = {
    ast.Add: ast.Sub,
    ast.Sub: ast.Add,
    ast.Mult: ast.Add,
    ast.Div: ast.Mult,
    ast.FloorDiv: ast.Mod,
    ast.Mod: ast.FloorDiv,
    ast.BitXor: ast.BitOr,
    ast.BitAnd: ast.BitOr,
    ast.Lt: ast.Gt,
    ast.Gt: ast.Lt,
    ast.GtE: ast.Gt,
}
_SIBLINGS = [
    *(("add", "sub"), ("less_than", "greater_than"), ("greater_equal", "less_equal"), ("and_", "or_")),
    *(("floor", "ceil"), ("sin", "cos"), ("exp", "exp2"), ("log", "log2"), ("sqrt", "rsqrt"), ("xor", "or")),
    *(("fadd", "fsub"), ("sdiv", "srem"), ("maxsi", "minsi"), ("maxnumf", "minnumf")),
    *(("fcmpOGE", "fcmpOGT"), ("icmpSGE", "icmpUGE")),
]
_OTHER_NAME = {
    prefix + one: prefix + other
    for pair in _SIBLINGS
    for one, other in (pair, pair[::-1])
    for prefix in ("", "create_")
}
# Calls, with two of their arguments that may not change places.
_ORDERED = {"where": (1, 2), "create_select": (1, 2), "create_fma": (1, 2), "sub": (0, 1), "truediv": (0, 1)}


def _edits(node: ast.expr) -> Iterator[ast.expr]:
    if isinstance(node, ast.Constant) and isinstance(node.value, float):
        yield ast.Constant(node.value * 1.5 or 0.25)
    elif isinstance(node, ast.Constant) and isinstance(node.value, int) and node.value > 2:
        yield ast.Constant(node.value + 1)
    elif isinstance(node, ast.BinOp) and type(node.op) in _OPERATORS:
        yield _changed(node, op=_OPERATORS[type(node.op)]())
    elif isinstance(node, ast.Compare) and type(node.ops[0]) in _OPERATORS:
        yield _changed(node, ops=[_OPERATORS[type(node.ops[0])](), *node.ops[1:]])
    elif isinstance(node, ast.Attribute) and node.attr in _OTHER_NAME:
        yield _changed(node, attr=_OTHER_NAME[node.attr])
    elif isinstance(node, ast.Call) and (places := _ORDERED.get(ast.unparse(node.func).rpartition(".")[2])):
        arguments, (one, other) = list(node.args), places
        arguments[one], arguments[other] = arguments[other], arguments[one]
        yield _changed(node, args=arguments)


def _changed(node: ast.expr, **fields: object) -> ast.expr:
    other = copy.copy(node)
    vars(other).update(fields)
    return other


def mutated(source: str, target: Target, seed: int) -> Iterator[tuple[str, str]]:
    """The file with one edit in the target's function, and that edit in words, for each edit in a seeded order."""
    # Of two definitions, the later one holds.
    *_, function = (n for n in ast.parse(source).body if isinstance(n, ast.FunctionDef) and n.name == target.function)
    nodes = (node for statement in function.body for node in ast.walk(statement) if isinstance(node, ast.expr))
    messages = {node for raised in ast.walk(function) if isinstance(raised, ast.Raise) for node in ast.walk(raised)}
    edits = [(node, edit) for node in nodes if node not in messages for edit in _edits(node)]
    random.Random(f"{seed} {target.function}").shuffle(edits)
    lines = source.encode().splitlines(keepends=True)
    for node, edit in edits:
        start = len(b"".join(lines[: node.lineno - 1])) + node.col_offset
        end = len(b"".join(lines[: (node.end_lineno or node.lineno) - 1])) + (node.end_col_offset or 0)
        text = source.encode()[:start] + f"({ast.unparse(edit)})".encode() + source.encode()[end:]
        yield text.decode(), f"line {node.lineno}: {ast.unparse(node):.60} -> {ast.unparse(edit):.60}"

"""The operators that torch_npu's Inductor lowers, decomposes or rewrites by rules of its own, under `torch.compile`.

One that it hands to CANN is followed by an addition, so that each graph has a kernel.
"""

import numpy as np
from harness.graphs import SMALL, TINY, Graph, graphs
from harness.inputs import Operand, among, between, mixed, nonzero, ordinary, shuffled, terms

positive = between(0.1, 4)
tied = among(-2, -1, 0, 1, 2)
with_nan = mixed(ordinary, 1.0, -1.0, 0.0, np.nan)
flags = Operand(ordinary, "bool")
row = Operand(ordinary, shape=lambda rows, columns: (columns,))
column = Operand(ordinary, shape=lambda rows, columns: (rows, 1))
scalar = Operand(ordinary, shape=lambda rows, columns: ())
square = Operand(terms, shape=lambda rows, columns: (columns, columns))
# A column of x, for each of its rows.
labels = Operand(between(0, 24), "int64", lambda rows, columns: (rows,))
SINGLE = ("float32",)
INTEGERS = ("int32", "int64")
# Programs loop over its tiles, and the last is partial.
LARGE = (67, 203)
TILED = (SMALL, LARGE)

ELEMENTWISE = [
    Graph(
        "arithmetic",
        "x + y; x - y; x * y; x / y; -x; x.abs(); x * z + w; torch.where(x > y, x, z)",
        (ordinary, nonzero, row, column),
        shapes=(TINY, LARGE),
        default=True,
    ),
    Graph(
        "math",
        "x.exp(); y.log(); y.sqrt(); y.rsqrt(); y.reciprocal(); x.sigmoid(); x.tanh(); x.erf(); x.expm1()",
        (ordinary, positive),
        default=True,
    ),
    Graph("scalar_tensor", "x * y * z", (ordinary, row, scalar), SINGLE, shapes=(TINY,), default=True),
    Graph("erfc", "torch.erfc(x)", dtypes=SINGLE, default=True),
    Graph("erfc_tail", "torch.erfc(x)", (between(3, 8),), SINGLE, relative=True),
    Graph("expm1_near_zero", "torch.expm1(x)", (between(1e-9, 1e-6),), SINGLE, relative=True),
    Graph("powers", "x**2; x**3; y**0.5; y**-2; y**1.5; y**x", (ordinary, positive)),
    Graph("activations", "F.relu(x); F.silu(x); F.gelu(x) + 0.5; F.gelu(x, approximate='tanh') + 0.5", dtypes=SINGLE),
    Graph("rounding", "x.ceil(); x.floor(); x.sign(); x.isnan()", (with_nan,)),
    Graph(
        "limits",
        "torch.maximum(x, y); torch.minimum(x, y); x.clamp(-1, 1); x.clamp_min(0); x.clamp_max(0)",
        (ordinary, ordinary),
        ("float32", "float16", "int32"),
    ),
    Graph(
        "limits_of_nan",
        "torch.maximum(x, y); torch.minimum(x, y); x.clamp(-1, 1); x.relu()",
        (with_nan,) * 2,
        SINGLE,
        default=True,
    ),
    Graph("comparisons", "x < y; x <= y; x > y; x >= y; x == y; x != y", (tied, tied), ("float32", "int32")),
    Graph(
        "logic", "x.logical_and(y); x.logical_or(y); x.logical_not(); x & y; x ^ y", (ordinary,) * 2, ("bool", "int32")
    ),
    Graph("integers", "x + y; x - y; x * y; x.abs(); x**2", (ordinary, ordinary), INTEGERS),
    Graph("floor_division", "torch.div(x, y, rounding_mode='floor')", (ordinary, among(-7, -2, 3, 5)), INTEGERS),
    Graph("true_division", "torch.div(x, y, rounding_mode='trunc'); x / y", (ordinary, among(-7, -2, 3, 5)), INTEGERS),
    Graph("casts", "x.half(); x.bfloat16(); (x * 8).int(); x.bool(); y.float()", (ordinary, flags), SINGLE),
]

REDUCTIONS = [
    Graph(
        "reductions",
        "x.sum(1); x.mean(1); x.amax(1); x.amin(1); x.var(1)",
        (terms,),
        shapes=(*TILED, (3, 5003)),
        default=True,
    ),
    Graph("columns", "x.sum(0); x.mean(0); x.amax(0); x.amin(0)", (terms,), shapes=((24, 7), (203, 67))),
    Graph("everything", "x.sum(); x.mean(); x.max(); x.min()", (terms,), SINGLE, shapes=TILED),
    Graph("two_axes", "x.sum((0, 2)); x.mean((0, 2))", (terms,), SINGLE, shapes=((4, 6, 10),)),
    Graph(
        "positions", "x.argmax(1); x.argmin(1); x.max(1).values; x.min(1).indices", (shuffled,), SINGLE, shapes=TILED
    ),
    Graph("first_position", "x.argmax(1); x.argmin(1)", (tied,), SINGLE),
    Graph("extremes_of_nan", "x.amax(1); x.amin(1)", (with_nan,), SINGLE),
    Graph("variance", "torch.var_mean(x, 1, correction=0)[0]; torch.var_mean(x, 1)[1]; x.std(1)", dtypes=SINGLE),
    Graph("counts", "x.sum(1); y.sum(1)", (ordinary, flags), INTEGERS),
    Graph("cumsum", "x.cumsum(1) + 1", (terms,), SINGLE),
    Graph("integer_cumsum", "x.cumsum(1); x + 1", (between(2**29, 2**30),), ("int64",), default=True),
]

LAYERS = [
    Graph(
        "norms",
        """
        x.softmax(-1)
        F.layer_norm(x, y.shape, y, z)
        F.rms_norm(x, y.shape, y, 1e-6)
        """,
        (ordinary, row, row),
        SINGLE,
        shapes=TILED,
        default=True,
    ),
    Graph("softmax", "x.softmax(0); x.log_softmax(1) + 1", dtypes=SINGLE),
    Graph("loss", "F.nll_loss(x, y) + 1; F.cross_entropy(x, y) + 1", (ordinary, labels), SINGLE),
    Graph("products", "x @ y + 1; torch.addmm(z, x, y).relu(); x[None].bmm(y[None]) + 1", (terms, square, row), SINGLE),
    Graph("lookups", "F.embedding(y, x.T) + 1; x.gather(1, y[:, None]) + 1; x[:, y] + 1", (ordinary, labels), SINGLE),
]

MOVES = [
    Graph(
        "views", "x.T + 1; x[1:, 3:19] + 1; x[2] + 1; x.reshape(4, -1) + 1; x[:, None].squeeze(1) + 1", dtypes=SINGLE
    ),
    Graph("copies", "x.T.contiguous(); x.repeat(2, 1); y.expand_as(x).clone()", (ordinary, row), SINGLE),
    Graph("cat", "torch.cat([x + 1, y], 0); torch.cat([x, y * 2], 1); x.split(8, 1)[1] + 1", (ordinary,) * 2, SINGLE),
    Graph("scatters", "x.select_scatter(y, 0, 2); x.slice_scatter(x[:3] * 2, 0, 1, 4)", (ordinary, row), SINGLE),
    Graph("ranges", "x + torch.arange(24, device=x.device); torch.full_like(x, 2.5)", dtypes=SINGLE),
]

# Near misses of the patterns that torch_npu's passes over the graph simplify.
REWRITES = [
    Graph("scaled_sum_of_view", "torch.add(x.view(-1), 1.0, alpha=3)", dtypes=SINGLE),
    Graph("slice_of_padding", "F.pad(x, (2, 0))[:, :8] + 1", dtypes=SINGLE),
    Graph("widened_integers", "x.to(torch.int64) * 65536", (between(2**16, 2**20),), ("int32",)),
]


@graphs([*ELEMENTWISE, *REDUCTIONS, *LAYERS, *MOVES, *REWRITES])
def test_graph(graph, dtype, shape):
    graph.run(dtype, shape)

"""Functions for `torch.compile`, made of expressions over x, y, z and w. The reference is eager float64."""

import sys
from dataclasses import KW_ONLY, dataclass
from functools import partial
from pathlib import Path

import pytest
import torch

from harness.compare import check, check_each
from harness.inputs import FLOATS, between, operands, ordinary
from harness.kernels import OPERANDS
from harness.probing import unavailable
from harness.tables import case
from test_common import as_numpy, mismatch

FEATURE = "torch.compile"
# Each tiling is a call of the compiler. From 2.7.1.post4, torch_npu tries 14 for these values in one dimension.
SMALL = (7, 24)
# For a kernel that keeps both dimensions, as a broadcast does. It would get 34 for `SMALL`.
TINY = (2, 8)


def compiled(function, **options):
    """A graph break would let a part run eagerly, and so would Dynamo's limit on recompiling one function."""
    wheel = getattr(sys.modules.get("torch_npu"), "__file__", None)
    if wheel and not Path(wheel).with_name("_inductor").is_dir():
        unavailable("this torch_npu has no backend for Inductor")
    torch._dynamo.reset()
    return torch.compile(function, **{"fullgraph": True} | options)


def widened(values):
    return values.double() if values.is_floating_point() else values


def check_result(name, result, reference, dtype, relative=False):
    """A graph has many results, so a failure names its own."""
    try:
        # Values come first: a narrower dtype matters most where it changes them.
        check(result.cpu().to(dtype), as_numpy(reference), relative=relative)
        if result.dtype != dtype:
            size = reference.numel()
            raise mismatch(f"its dtype is {result.dtype}, and eagerly {dtype}", wrong_values=size, total_values=size)
    except AssertionError as error:
        error.args = (f"`{name}`: {error}",)
        raise


def check_call(names, function, twin, inputs, relative=False):
    """`twin` is the compiled `function`. Each gives one result for every name."""
    # Only then does torch_npu run its own passes over the graph.
    with torch.no_grad():
        results = twin(*(values.npu() for values in inputs))
    references = function(*map(widened, inputs))
    dtypes = [values.dtype for values in function(*inputs)]
    outcomes = zip(names, results, references, dtypes, strict=True)
    check_each(*(partial(check_result, *outcome, relative) for outcome in outcomes))


def check_gradients(layer, inputs, **options):
    def results(function, tensors):
        leaves = [values.requires_grad_() for values in tensors if values.is_floating_point()]
        value = function(*tensors)
        [weights] = operands((between(0.5, 2),), value.shape, "float32")
        return value.detach(), *torch.autograd.grad(value, leaves, weights.to(value))

    got = results(compiled(layer, **options), [values.npu() for values in inputs])
    wanted = results(layer, list(map(widened, inputs)))
    names = ["the result", *(f"gradient {number}" for number in range(1, len(got)))]
    check_each(*(partial(check_result, *outcome, torch.float32) for outcome in zip(names, got, wanted, strict=True)))


@dataclass(frozen=True)
class Graph:
    name: str
    # Python, in which F is torch.nn.functional. A semicolon ends each expression, and so does a line.
    code: str
    inputs: tuple = (ordinary,)
    dtypes: tuple = FLOATS
    _: KW_ONLY
    shapes: tuple = (SMALL,)
    # Whether the default size runs its first dtype and shape.
    default: bool = False
    # No terms cancel, so even a small result must be right in its leading digits.
    relative: bool = False

    def run(self, dtype, shape):
        expressions = [part.strip() for line in self.code.strip().splitlines() for part in line.split(";")]
        source = f"lambda {', '.join(OPERANDS[: len(self.inputs)])}: ({', '.join(expressions)},)"
        print(source)
        function = eval(source, {"torch": torch, "F": torch.nn.functional})
        check_call(expressions, function, compiled(function), operands(self.inputs, shape, dtype), self.relative)


def graphs(rows):
    """Parametrize a test of `graph, dtype, shape`. Further shapes get the first dtype only."""
    cases = []
    for graph in rows:
        sizes = [(dtype, graph.shapes[0]) for dtype in graph.dtypes]
        sizes += [(graph.dtypes[0], shape) for shape in graph.shapes[1:]]
        cases += [
            case(FEATURE, graph, *size, words=[graph.name, *size], default=graph.default and index == 0)
            for index, size in enumerate(sizes)
        ]
    return pytest.mark.parametrize(("graph", "dtype", "shape"), cases)

"""Kernels made from a few lines of Triton. The last line is the result; the operands are x, y, z and w."""

import functools
import linecache
import math
import re
import textwrap
import zlib

import triton

from harness.compare import Output
from harness.probing import MODULES, locate

OPERANDS = "xyzw"
BLOCK = 256


@functools.cache
def _compile(source, helpers):
    # Triton reads a function's source back by its file name.
    file = f"kernel_{zlib.crc32(source.encode()):08x}.py"
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    scope = {"__name__": __name__, **MODULES, **{helper.__name__: helper for helper in helpers}}
    exec(compile(source, file, "exec"), scope)
    return triton.jit(scope["kernel"], do_not_specialize=["size"])


def build(parameters, lines, helpers=()):
    """A kernel in this release's spelling. Its source is printed, so pytest shows it beside a failure."""
    body = re.sub(r"\b(?:tl|libdevice)(?:\.\w+)+", lambda name: locate(name[0]), "\n".join(lines))
    source = f"def kernel({', '.join(parameters)}):\n{textwrap.indent(body, '    ')}\n"
    print(source)
    return _compile(source, helpers)


def _assemble(code, before, loads, stores, scalars, helpers):
    *statements, result = textwrap.dedent(code).strip().splitlines()
    operands = OPERANDS[: len(loads)]
    results = [f"out{index}" for index in range(len(stores))]
    lines = [
        *before,
        # Code that reads through `x_ptr` by itself gets no load.
        *(
            f"{name} = tl.load({name}_ptr{load})"
            for name, load in zip(operands, loads, strict=True)
            if re.search(rf"\b{name}\b", code)
        ),
        *statements,
        f"{', '.join(results)} = {result}",
        *(f"tl.store({name}_ptr{store.format(name)})" for name, store in zip(results, stores, strict=True)),
    ]
    return build([*(f"{name}_ptr" for name in (*operands, *results)), *scalars], lines, helpers)


def _launch(launcher, inputs, outputs, *scalars, **options):
    launcher(*(values.npu() for values in inputs), *(output.memory for output in outputs), *scalars, **options)
    return [output.read() for output in outputs]


def elementwise(code, inputs, dtypes, *, block=BLOCK, helpers=(), **options):
    """Run the code over tensors of any one size, in masked blocks. Gives one result for each of `dtypes`."""
    before = [f"index = tl.program_id(0) * {block} + tl.arange(0, {block})", "mask = index < size"]
    loads = [" + index, mask=mask, other=1"] * len(inputs)
    kernel = _assemble(code, before, loads, [" + index, {}, mask=mask"] * len(dtypes), ["size"], helpers)
    size = inputs[0].numel()
    outputs = [Output(inputs[0].shape, dtype) for dtype in dtypes]
    return _launch(kernel[(triton.cdiv(size, block),)], inputs, outputs, size, **options)


def offsets(shape):
    """Source for the offsets of a contiguous block, with a leading plus. Empty for a scalar."""
    source = ""
    for axis, length in enumerate(shape):
        spread = ", ".join(":" if other == axis else "None" for other in range(len(shape)))
        source += f" + tl.arange(0, {length})" + (f"[{spread}]" if len(shape) > 1 else "")
        if axis < len(shape) - 1:
            source += f" * {math.prod(shape[axis + 1 :])}"
    return source


def blockwise(code, inputs, outputs, *, dimensions=(), helpers=(), wrap=None):
    """Run the code once, with each tensor as one block. The first `dimensions` are the constants M, N and K."""
    before = [f"{name}: tl.constexpr = {length}" for name, length in zip("MNK", dimensions, strict=False)]
    loads = [offsets(values.shape) for values in inputs]
    stores = [offsets(output.shape) + ", {}" for output in outputs]
    kernel = _assemble(code, before, loads, stores, [], helpers)
    return _launch((wrap(kernel) if wrap else kernel)[1, 1, 1], inputs, outputs)

"""`tl.dot`: blocks of the result stay in vector registers while the inner dimension passes."""

from collections.abc import Iterator

from llvmlite import ir

from ascend_matrix_plugin.host.mlir.reader import Op

from .arrays import Array, Expression, Index, View, plus
from .elements import I32, Register, byte_size, intrinsic, is_float, rounded, widened
from .emitter import Emitter, emits
from .linalg import converted

# Eight accumulators with 256-bit vectors, sixteen with 128-bit ones: both fit the register file.
_ROWS, _COLUMNS = 4, 16


def _factor(e: Emitter, tile: Array, element: str) -> View:
    if tile.element == element:
        return e.contiguous(tile)
    exact = Expression(tile.element, tile.sizes, lambda i: rounded(e.b, tile.element, tile.at(e.b, i)))
    return e.copy_of(converted(e, exact, element))


def _blocks(e: Emitter, size: int, block: int) -> Iterator[tuple[Index, int]]:
    """The start and the length of a whole block inside a loop over them all, then of what is left."""
    whole = size - size % block
    if whole:
        with e.loop(0, whole, block) as start:
            yield start, block
    if size % block:
        yield whole, size % block


def _splat(e: Emitter, value: Register, vector: ir.VectorType) -> Register:
    first = e.b.insert_element(vector(None), value, I32(0))
    return e.b.shuffle_vector(first, first, ir.VectorType(I32, vector.count)(None))


@emits("linalg.matmul", "linalg.batch_matmul")
def _matmul(e: Emitter, op: Op) -> Array:
    b, element = e.b, widened(op.type.element)
    left, right = (_factor(e, e[operand], element) for operand in op.operands[:2])
    exact = element == op.type.element
    total = e.writable(op, op.operands[2]) if exact else e.copy_of(converted(e, e[op.operands[2]], element))
    *batches, rows, columns = total.sizes
    align = byte_size(total.held)
    with e.loops(batches) as batch:
        for column, width in _blocks(e, columns, _COLUMNS):
            vector = ir.VectorType(total.held, width)
            for row, height in _blocks(e, rows, _ROWS):
                lines = [[*batch, plus(b, row, line)] for line in range(height)]
                sums = [e.variable(vector) for _ in lines]
                for line, cell in zip(lines, sums, strict=True):
                    b.store(b.load(total.address(b, [*line, column]), typ=vector, align=align), cell)
                with e.loop(0, left.sizes[-1]) as inner:
                    strip = b.load(right.address(b, [*batch, inner, column]), typ=vector, align=align)
                    for line, cell in zip(lines, sums, strict=True):
                        scale, so_far = _splat(e, left.at(b, [*line, inner]), vector), b.load(cell, typ=vector)
                        if is_float(element):
                            b.store(intrinsic(b, "fmuladd", scale, strip, so_far), cell)
                        else:
                            b.store(b.add(b.mul(scale, strip), so_far), cell)
                for line, cell in zip(lines, sums, strict=True):
                    b.store(b.load(cell, typ=vector), total.address(b, [*line, column]), align=align)
    return converted(e, total, op.type.element)

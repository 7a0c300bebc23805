"""The cube core. In L1 and L0C a matrix lies as blocks of columns, each with all its rows one after another."""

from functools import partial
from math import prod
from typing import Any

import numpy

from ascend_matrix_plugin.host.contract import Access, Culprit, KernelFault, Unsupported
from ascend_matrix_plugin.host.mlir.reader import Op
from ascend_matrix_plugin.shared.symptoms import Symptom

from .control import atomic_of
from .core import Core
from .elements import Array, converted
from .global_memory import Atomic
from .memory import View
from .steps import Step, operation
from .transfers import BLOCK_BYTES

# The cube computes squares of this many rows and columns.
FRACTAL = 16
_NO_EVENT = -1
# Of L0A, which holds the left operand, and of L0B, which holds the right one. Every chip has the same.
OPERAND_BYTES = 64 << 10
# The bits of a float32's significand that hf32 keeps, with the leading one.
_HF32_BITS = 12


def _blocks(view: View, rows: int, columns: int, rows_apart: int) -> View:
    """(row, block, column) of the blocks that hold a matrix's first rows and columns."""
    width = view.sizes[3]
    return view.shaped((rows, -(-columns // width), width), (width, rows_apart * width, 1))


def _matrix(core: Core, view: View, rows: int, columns: int, transposed: bool) -> Array:
    """In float64, where the order of a sum hardly shows, so that results are the same on every CPU."""
    rows, columns = (columns, rows) if transposed else (rows, columns)
    height = view.sizes[1] * view.sizes[2]
    blocks = _blocks(view, min(rows, height), min(columns, view.sizes[0] * view.sizes[3]), height)
    core.moved("MTE1", blocks)
    matrix = core.read(blocks).astype(numpy.float64, order="C").reshape(core.count, blocks.sizes[0], -1)[..., :columns]
    if matrix.shape[1:] != (rows, columns):
        missing = [(0, 0), (0, rows - matrix.shape[1]), (0, columns - matrix.shape[2])]
        matrix = numpy.pad(matrix, missing, constant_values=numpy.nan)
    return matrix.swapaxes(1, 2) if transposed else matrix


def _bias(core: Core, view: View, columns: int) -> Array:
    """`nd2nz` leaves it in blocks of columns, and a plain load as one row."""
    if len(view.sizes) != 4:
        length = prod(view.sizes)
        view = view.shaped((1, 1, 1, length), (length, length, length, 1))
    return _matrix(core, view, 1, columns, transposed=False)


def as_hf32(values: Array) -> Array:
    fractions, exponents = numpy.frexp(values)
    return numpy.ldexp(numpy.rint(fractions * 2**_HF32_BITS), exponents - _HF32_BITS)


def _check_room(core: Core, op: Op, memory: str, view: View, along_blocks: bool) -> None:
    """The library cuts a product along its depth alone, so the thinnest slice of an operand must fit.

    The compiler does not check that. Where none fits, the library of 1.1.0 computes nothing, and that of 1.2.0 traps.
    """
    side = view.sizes[0] * view.sizes[3] if along_blocks else view.sizes[1] * view.sizes[2]
    depth = max(FRACTAL, BLOCK_BYTES // view.width)
    most = OPERAND_BYTES // (depth * view.width)
    if side > most:
        what = "rows" if memory == "L0A" else "columns"
        text = f"multiplies a tile of {side:,} {what}, and {memory} has room for {most:,} of this type"
        raise KernelFault(Symptom.OVERFLOW, text, [Access(op.place, core.program, "multiplies")], memory=memory)


def _uses_unit_flags(op: Op) -> bool:
    """With these the hardware itself orders the cube and the pipe that empties it."""
    return "ENABLED" in str(op.attributes.get("unit_flag_mode", ""))


def load_rows(core: Core, source: View, blocks: View) -> None:
    """Into (row, block, column) of L1. Zeros fill each row's last block."""
    stored, (rows, columns) = core.fetch(source), source.sizes
    core.moved("MTE2", source)
    if columns % blocks.sizes[2]:
        whole = numpy.zeros((len(stored), rows, prod(blocks.sizes[1:])), stored.dtype)
        whole[..., :columns] = stored
        stored = whole
    core.put(blocks, stored.view(blocks.element.stored).reshape(-1, *blocks.sizes))


def empty_sums(core: Core, blocks: View, target: View, relu: bool, atomic: Atomic | None) -> None:
    """From (row, block, column) of L0C."""
    rows, columns = target.sizes
    values = core.read(blocks).reshape(core.count, rows, -1)[..., :columns]
    values = numpy.maximum(values, 0) if relu else values
    if target.element is not blocks.element:
        values = converted(values, blocks.element, target.element, "rint")
    core.moved("FIX", target)
    core.put(target, target.element.encoded(values), atomic)


@operation("nd2nz")
def _load_matrix(op: Op) -> Step:
    if op.attributes.get("init_out_buffer") or [len(x.type.shape or ()) for x in op.operands[:2]] != [2, 4]:
        raise Unsupported("nd2nz with a fill of its own, or of a batch")

    def run(core: Core, source: View, target: View, *_: object) -> None:
        rows, columns = source.sizes
        if rows <= 0 or columns <= 0:
            return
        width = BLOCK_BYTES // source.width
        apart = target.strides[0] // target.strides[2] * width
        blocks = target.shaped((rows, -(-columns // width), width), (width, apart, 1))
        # The library passes on the stride of the rows alone.
        load_rows(core, source.shaped(source.sizes, (source.strides[0], 1)), blocks)

    return Step(run, pipe="MTE2")


@operation("mmadL1")
def _multiply(op: Op) -> Step:
    *_, event_places, _, bias_place = op.segments()
    flipped_a, flipped_b = (bool(op.attributes.get(f"{name}_transpose")) for name in "ab")
    rounds = bool(op.attributes.get("enable_HF32")) and op.operands[0].type.element == "f32"
    if op.attributes.get("enable_I4"):
        raise Unsupported("mmadL1 on 4-bit integers")

    def from_l1(core: Core, view: View, shape: tuple[int, int, bool] | None, filled: int, emptied: int) -> Array:
        watch = core.watch
        if filled != _NO_EVENT:
            watch.wait_flag(op, "MTE2", "MTE1", filled)
        watch.issue(op, "MTE1")
        matrix = _matrix(core, view, *shape) if shape else None
        if emptied != _NO_EVENT:
            watch.set_flag(op, "MTE1", "MTE2", emptied)
        return matrix

    def run(core: Core, *operands: Any) -> None:
        left, right, clears, m, k, n, result = operands[:7]
        events = [operands[place] for place in event_places] or [_NO_EVENT] * 7
        # It computes every row, and whole fractals of the first `n` columns. The others keep their content.
        rows, columns = result.sizes[1] * result.sizes[2], -(-n // FRACTAL) * FRACTAL
        works, watch = min(m, k, n) > 0, core.watch
        if works:
            _check_room(core, op, "L0A", left, along_blocks=flipped_a)
            _check_room(core, op, "L0B", right, along_blocks=not flipped_b)
        turns = [event for event in events[5:] if event != _NO_EVENT]
        for event in turns if works else ():
            watch.wait_flag(op, "M", "MTE1", event)
        a = from_l1(core, left, (rows, k, flipped_a) if works else None, events[0], events[2])
        b = from_l1(core, right, (k, columns, flipped_b) if works else None, events[1], events[3])
        if not works:
            return
        product = as_hf32(a) @ as_hf32(b) if rounds else a @ b
        if bias_place and clears:
            product += _bias(core, operands[bias_place[0]], columns)
        watch.order("MTE1", "M")
        if _uses_unit_flags(op):
            watch.order("FIX", "M")
        watch.issue(op, "M")
        target = _blocks(result, rows, columns, rows)
        product = product.reshape(core.count, *target.sizes)
        product = product if result.element.is_float else product.astype(numpy.int64)
        core.write(target, product if clears else product + core.read(target))
        for event in turns:
            watch.set_flag(op, "M", "MTE1", event)
        if len(turns) < 2:
            watch.order("M", "MTE1")

    return Step(run, stand_in="hf32" if rounds else None)


def _refuse_source(op: Op, core: Core, source: View, *_: object) -> None:
    text = f"takes a product from {source.memory.name} by fixpipe, which reads only L0C"
    raise KernelFault(
        Symptom.REFUSED_OPERAND, text, [Access(op.place, core.program, "reads")], culprit=Culprit.COMPILER
    )


@operation("fixpipe")
def _store_matrix(op: Op) -> Step:
    attributes = op.attributes
    quantisation, relu = attributes.get("pre_quant", "NO_QUANT"), attributes.get("pre_relu", "NO_RELU")
    to_rows = attributes.get("enable_nz2nd") or attributes.get("dma_mode") == "nz2nd"
    if op.operands[0].type.space != "cc":
        return Step(partial(_refuse_source, op), pipe="FIX")
    if not to_rows or len(op.operands[1].type.shape or ()) != 2:
        raise Unsupported("fixpipe other than to rows")
    if quantisation not in ("NO_QUANT", "F322F16", "F322BF16") or relu not in ("NO_RELU", "NORMAL_RELU"):
        raise Unsupported(f"fixpipe with {quantisation} and {relu}")

    def run(core: Core, source: View, target: View, *_: object) -> None:
        rows, columns = target.sizes
        if rows <= 0 or columns <= 0:
            return
        if _uses_unit_flags(op):
            core.watch.order("M", "FIX")
        blocks = _blocks(source, rows, columns, source.strides[0] // source.strides[2])
        target = target.shaped(target.sizes, (target.strides[0], 1))
        empty_sums(core, blocks, target, relu != "NO_RELU", atomic_of(core.control))

    return Step(run, pipe="FIX")

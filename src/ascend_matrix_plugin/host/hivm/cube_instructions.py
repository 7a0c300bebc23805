"""What the cube core's instructions do, in the forms in which the template library uses them for a product.

They work on fractals of 16 rows of 32 bytes. L0A holds those of the left operand row by row. L0B holds those of the
right one, each transposed, likewise. L0C holds fractals of 16 by 16 sums column by column.
The meanings are those of the vendor's "Ascend C" reference, and the packed fields lie where the bitcode puts them.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import Any

import numpy

from ascend_matrix_plugin.host.contract import Culprit, KernelFault
from ascend_matrix_plugin.host.library.listing import Listed, listed
from ascend_matrix_plugin.host.library.state import BLOCK_BYTES, GM_BASE
from ascend_matrix_plugin.shared.symptoms import Symptom

from .control import atomic_of
from .core import Core
from .cube import FRACTAL, as_hf32, empty_sums, load_rows
from .elements import Array, Element, element
from .memory import Memory, View
from .steps import NotInTheLibrary

# It is given the core, and the call's operand in global memory.
Action = Callable[[Core, Any], None]
# Where each of the call's tiles in L1 starts and ends.
Spans = tuple[tuple[int, int], ...]

_FRACTAL_BYTES = FRACTAL * BLOCK_BYTES
_PIPES = {0: "S", 2: "M", 3: "MTE1", 4: "MTE2", 5: "MTE3", 6: "ALL", 10: "FIX"}
_SPACES = {"A": "ca", "B": "cb"}
_FACTORS = {"f162f32": "f16", "bf162f32": "bf16", "f322f32": "f32", "s8": "i8"}
# The type of the sums, that of the results, and the conversion that the instruction must ask for.
_RESULTS = {
    "f32": ("f32", "f32", 0),
    "s32": ("i32", "i32", 0),
    "f2h": ("f32", "f16", 1),
    "f322bf16": ("f32", "bf16", 16),
}
# Ascend C asks for hf32 by the first bit, and the library by the second.
_HF32 = 1 << 46 | 1 << 49
# Strides, a filter and dilations of 1, with which the instruction for convolutions only moves a matrix.
_NO_FILTER = sum(1 << bit for bit in (0, 6, 12, 20, 28, 36))


def _fields(word: int, *widths: int) -> Iterator[int]:
    for bits in widths:
        yield word & (1 << bits) - 1
        word >>= bits


def _moved(name: str) -> Element:
    return element("i" + re.sub(r"\D", "", name))


class _Planner:
    """Its methods take an instruction, the groups of its pattern and its operands."""

    def __init__(self, local: Mapping[str, Memory], tiles: Spans) -> None:
        self.actions: list[Action] = []
        self._tiles = tiles
        self._local, self._registers, self._pipe = local, dict[str, int](), ""

    def add(self, one: Listed) -> None:
        self._now = one
        for pattern, method in _INSTRUCTIONS.items():
            found = re.fullmatch(pattern, one.name)
            if found:
                return method(self, *found.groups(), *one.operands)
        return self._need(False)

    def _need(self, condition: object) -> None:
        if not condition:
            raise NotInTheLibrary(f"this form of the instruction {self._now.name}")

    def _on(self, pipe: str, action: Action) -> None:
        if pipe != self._pipe:
            self.actions.append(lambda core, _: core.watch.issue(core.op, pipe))
        self.actions.append(action)
        self._pipe = pipe

    def _orders(self, action: Action) -> None:
        self.actions.append(action)
        self._pipe = ""

    def _view(self, space: str, address: int, kind: Element, *axes: tuple[int, int]) -> View:
        """Each axis is a size, and a stride in bytes."""
        memory = self._local[space]
        if address % BLOCK_BYTES:
            gives = f"gives {self._now.name} the address {address:#x} in {memory.name}"
            text = f"{gives}, which is not aligned as the chip demands"
            raise KernelFault(Symptom.REFUSED_OPERAND, text, culprit=Culprit.COMPILER)
        sizes, strides = zip(*axes, strict=True)
        return View(memory, kind, address, 0, sizes, tuple(stride // kind.width for stride in strides))

    def _move(self, source: View, target: View) -> None:
        """The library rounds its reads up. No result uses what lies beyond a tile, so no check hears of it."""
        if not source.nbytes:
            return
        # Either may leave its memory.
        source.tile(), target.tile()
        end = next((high for low, high in self._tiles if low <= source.low < high), source.low)
        inside = View(source.memory, element("i8"), source.low, 0, (end - source.low,), (1,))
        heard = source if source.high <= end else inside

        def move(core: Core, _: None) -> None:
            core.moved("MTE1", source)
            core.fetch(heard)
            core.put(target, source.tile())

        self._on("MTE1", move)

    def flag(self, verb: str, first: int, then: int, event: int, *_: int) -> None:
        pipes = _PIPES[first], _PIPES[then]
        if verb == "SET":
            self._orders(lambda core, _: core.watch.set_flag(core.op, *pipes, event))
        else:
            self._orders(lambda core, _: core.watch.wait_flag(core.op, *pipes, event))

    def barrier(self, pipe: int, *_: int) -> None:
        self._orders(lambda core, _: core.watch.barrier(_PIPES[pipe]))

    def set_register(self, name: str, value: int, *_: int) -> None:
        self._registers[name] = value

    def load_rows(self, name: str, target: int, source: int, shape: int, strides: int, _: int) -> None:
        kind, (_, matrices, rows, columns) = _moved(name), _fields(shape, 4, 12, 16, 16)
        stride, blocks_apart, rows_apart = _fields(strides, 16, 16, 16)
        self._need(matrices == 1)
        if not (rows and columns):
            return
        width, shift = BLOCK_BYTES // kind.width, _from_the_operand(source, kind)
        axes = (rows, rows_apart * BLOCK_BYTES), (-(-columns // width), blocks_apart * BLOCK_BYTES), (width, kind.width)
        blocks = self._view("cbuf", target, kind, *axes)
        self._on("MTE2", lambda core, gm: load_rows(core, gm.shaped((rows, columns), (stride, 1), shift), blocks))

    def fill(self, name: str, target: int, packed: int, value: int, *zeros: int) -> None:
        """What it makes of a value whose type has other than 16 bits is not published."""
        self._need(not value or name in ("f16.h", "bf16.ori"))
        repeats, _, blocks, _, gap = _fields(packed, 15, 1, 15, 1, 15)
        axes = (repeats, (blocks + gap) * BLOCK_BYTES), (blocks * BLOCK_BYTES // 2, 2)
        view = self._view("cbuf", target, element("ui16"), *axes)
        self._on("MTE2", lambda core, _: core.put(view, numpy.uint16(value)))

    def move_fractals(self, side: str, target: int, source: int, packed: int, transposes: int, backwards: int) -> None:
        self._need(not (transposes or backwards))
        first, repeats, stride, _, gap = _fields(packed, 16, 8, 16, 4, 16)
        kind, fractal = element("i64"), (_FRACTAL_BYTES // 8, 8)
        self._move(
            self._view("cbuf", source + first * _FRACTAL_BYTES, kind, (repeats, stride * _FRACTAL_BYTES), fractal),
            self._view(_SPACES[side], target, kind, (repeats, (gap + 1) * _FRACTAL_BYTES), fractal),
        )

    def transpose_bytes(self, side: str, target: int, source: int, packed: int, between: int, _: int) -> None:
        """Each repeat turns a square of two fractals."""
        first, repeats, stride, _, gap, backwards = _fields(packed, 16, 8, 16, 4, 19, 1)
        self._need(not backwards)
        kind, square = element("i8"), 2 * _FRACTAL_BYTES
        read = (repeats, stride * square), (2, FRACTAL), (FRACTAL, 1), (BLOCK_BYTES, BLOCK_BYTES)
        places = (repeats, (gap + 1) * _FRACTAL_BYTES), (2, (between + 1) * _FRACTAL_BYTES)
        self._move(
            self._view("cbuf", source + first * square, kind, *read),
            self._view(_SPACES[side], target, kind, *places, (FRACTAL, BLOCK_BYTES), (BLOCK_BYTES, 1)),
        )

    def move_matrix(self, side: str, name: str, target: int, source: int, extent: int, how: int, _: int) -> None:
        """From blocks of columns, whose height a register holds. What goes to L0B is always transposed."""
        kind, (columns, rows, start) = _moved(name), _fields(extent, 16, 16, 32)
        filtering, transposes, second = _fields(how, 46, 1, 1)
        height, others = _fields(self._registers.get("FMATRIX.B" if second else "FMATRIX", 0), 16, 48)
        width = BLOCK_BYTES // kind.width
        self._need(filtering == _NO_FILTER and others == 1 and not (start or rows % FRACTAL or columns % width))
        block, read = height * BLOCK_BYTES, min(rows, height)
        if side == "A" and not transposes:
            count, fractal = columns // width, (FRACTAL * width, kind.width)
            self._move(
                self._view("cbuf", source, kind, (read // FRACTAL, _FRACTAL_BYTES), (count, block), fractal),
                self._view(
                    "ca", target, kind, (read // FRACTAL, count * _FRACTAL_BYTES), (count, _FRACTAL_BYTES), fractal
                ),
            )
            return
        across, down = (rows // width, 1) if side == "A" else (1, -(-columns // FRACTAL))
        whole, rest = divmod(columns, FRACTAL)
        # The columns of a fractal come from two blocks if they have 32 bits, and the last may have only one of them.
        for first, count, blocks in ((0, whole, FRACTAL // width), (whole, 1, rest // width)):
            sizes = count, read // width, blocks, width, width
            apart = FRACTAL // width * block, width * BLOCK_BYTES, block, kind.width, BLOCK_BYTES
            placed = across * _FRACTAL_BYTES, down * _FRACTAL_BYTES, width * BLOCK_BYTES, BLOCK_BYTES, kind.width
            self._move(
                self._view("cbuf", source + first * apart[0], kind, *zip(sizes, apart, strict=True)),
                self._view(_SPACES[side], target + first * placed[0], kind, *zip(sizes, placed, strict=True)),
            )

    def move_bias(self, target: int, source: int, packed: int, *zeros: int) -> None:
        _, widens, bursts, length = _fields(packed, 3, 1, 12, 16)
        self._need(bursts == 1)
        read, written = (element("f16"), element("f32")) if widens else (element("i32"),) * 2
        count = length * 2 * BLOCK_BYTES // read.width
        self._move(self._view("cbuf", source, read, (count, read.width)), self._view("bt", target, written, (count, 4)))

    def multiply(self, name: str, target: int, left: int, right: int, packed: int, _: int) -> None:
        m, k, n, _, unit_flag, _, pads_depth, _, from_bias, clears = _fields(packed, 12, 12, 12, 19, 2, 1, 1, 3, 1, 1)
        self._need(m % FRACTAL == 0)
        if not (m and k and n):
            return
        kind, total = element(_FACTORS[name]), element("i32" if name == "s8" else "f32")
        width, rounds = BLOCK_BYTES // kind.width, name == "f322f32" and self._now.control & _HF32
        high, deep, wide = m // FRACTAL, -(-k // width), -(-n // FRACTAL)
        row = (deep + deep % 2 if pads_depth and width < FRACTAL else deep) * _FRACTAL_BYTES
        lines, line = (FRACTAL, BLOCK_BYTES), (width, kind.width)
        a = self._view("ca", left, kind, (high, row), lines, (deep, _FRACTAL_BYTES), line)
        b = self._view("cb", right, kind, (wide, _FRACTAL_BYTES), lines, (deep, wide * _FRACTAL_BYTES), line)
        sums = self._view("cc", target, total, (m, 4 * FRACTAL), (wide, 4 * FRACTAL * m), (FRACTAL, 4))
        bias = self._view("bt", 0, total, (1, 0), (wide, 4 * FRACTAL), (FRACTAL, 4))

        def matrix(core: Core, view: View) -> Array:
            """In float64, where the order of a sum hardly shows, so that results are the same on every CPU."""
            values = core.read(view).astype(numpy.float64, order="C").reshape(core.count, -1, deep * width)[..., :k]
            return as_hf32(values) if rounds else values

        def run(core: Core, _: None) -> None:
            product = (matrix(core, a) @ matrix(core, b).swapaxes(1, 2)).reshape(core.count, *sums.sizes)
            if not clears:
                product += core.read(bias if from_bias else sums)
            core.write(sums, product if total.is_float else product.astype(numpy.int64))

        if unit_flag:
            self._orders(lambda core, _: core.watch.order("FIX", "M"))
        self._on("M", run)

    def store_rows(self, name: str, target: int, source: int, shape: int, how: int, _: int) -> None:
        _, columns, rows, stride = _fields(shape, 4, 12, 16, 32)
        height, _, unit_flag, conversion, relu, splits, to_rows = _fields(how, 16, 16, 2, 5, 3, 1, 1)
        total, result, converts = _RESULTS[name]
        matrices = self._registers.get("ND.PARA", 0) & 0xFFFF
        self._need(to_rows and matrices == 1 and conversion == converts and relu < 2 and not splits)
        if not (rows and columns):
            return
        axes = (rows, 4 * FRACTAL), (-(-columns // FRACTAL), 4 * FRACTAL * height), (FRACTAL, 4)
        sums, shift = self._view("cc", source, element(total), *axes), _from_the_operand(target, element(result))
        atomic = atomic_of(self._now.control)

        def run(core: Core, gm: View) -> None:
            empty_sums(core, sums, gm.shaped((rows, columns), (stride, 1), shift), bool(relu), atomic)

        if unit_flag:
            self._orders(lambda core, _: core.watch.order("M", "FIX"))
        self._on("FIX", run)


def _from_the_operand(address: int, kind: Element) -> int:
    return (address - GM_BASE) // kind.width


_INSTRUCTIONS: dict[str, Callable[..., None]] = {
    r"(SET|WAIT)\.FLAG\.\w+": _Planner.flag,
    "BARRIER": _Planner.barrier,
    r"SET\.(FMATRIX|FMATRIX\.B|ND\.PARA)": _Planner.set_register,
    r"MOV\.OUT\.TO\.L1\.MULTI\.ND2NZ\.(\w+)": _Planner.load_rows,
    r"CREATE\.CBUF\.MATRIX\.(.+)": _Planner.fill,
    r"LOAD\.L1\.TO\.L0([AB])\.2D\.V220\.(?:s8|b?f\d+)\.addr": _Planner.move_fractals,
    r"LOAD\.L1\.TO\.L0([AB])\.2D\.TRANSPOSE\.s8": _Planner.transpose_bytes,
    r"LOAD\.L1\.TO\.L0([AB])\.3DV2\.(f16|f32)": _Planner.move_matrix,
    r"MOV\.L1\.TO\.BT": _Planner.move_bias,
    rf"MAD\.({'|'.join(_FACTORS)})": _Planner.multiply,
    rf"FIX\.L0C\.TO\.OUT\.({'|'.join(_RESULTS)})": _Planner.store_rows,
}


@lru_cache(maxsize=1024)
def actions_of(records: bytes, local: Mapping[str, Memory], tiles: Spans) -> list[Action]:
    """For the instructions that a call has listed, on one core's memories."""
    planner = _Planner(local, tiles)
    for one in listed(records):
        planner.add(one)
    return planner.actions

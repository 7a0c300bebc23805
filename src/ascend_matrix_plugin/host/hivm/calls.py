"""The steps whose values come from the template library. They tell the checks what each call touches."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy

from ascend_matrix_plugin.host.contract import Culprit, KernelFault, Unsupported
from ascend_matrix_plugin.host.library.entries import Library
from ascend_matrix_plugin.host.library.state import ATOMIC_BITS, TRANSFER_WORDS, WORD, Kind
from ascend_matrix_plugin.host.mlir.reader import Op
from ascend_matrix_plugin.shared.symptoms import Symptom

from .batches import same
from .calling import Call
from .control import atomic_element, atomic_of
from .core import Core
from .cube_calls import cube_step, is_for_the_cube
from .elements import Array, Element, element
from .elementwise import STAND_INS, is_made_whole
from .global_memory import differs
from .memory import View
from .steps import ALL, PIPE_OF_A_CALL, Step
from .transfers import padded
from .undefined import OTHER_BYTE, holds_other_bytes

_TRANSFERS, _STREAM_USED, _STRAYED = (WORD[name] for name in ("transfers", "stream_used", "strayed"))


def step_of(op: Op, library: Library) -> Step:
    if is_for_the_cube(op):
        return cube_step(op, library)
    call = Call(op, library)
    if op.name == "load":
        return _load(call)
    if op.name == "store":
        return _store(call)
    if any(operand.type.space == "gm" for operand in op.operands):
        raise Unsupported(f"{op.name} on global memory")
    step = _on_tiles(op, call)
    if op.name == "vsel":
        return _noting_what_it_lets_through(op, step)
    return _noting_undefined_values(op, step) if op.name in ("vdiv", "vmod", "vgather") else step


def _sources(op: Op) -> int:
    """How many of a call's memrefs it reads. It writes those after them, which are its results and temporary buffer."""
    earlier: Op = op.attributes["earlier"]
    if op.name in ("varange", "vgather", "vgathermask"):
        return 0 if op.name == "varange" else 2
    if "operandSegmentSizes" not in earlier.attributes:
        return int(earlier.operands[0].type.is_memref)
    sources, *others = earlier.operand_groups()
    given_indices = others[2] if op.name == "vreduce" and len(others) > 2 else []
    return sum(value.type.is_memref for value in (*sources, *given_indices))


def _on_tiles(op: Op, call: Call) -> Step:
    tiles = [place for place, operand in enumerate(op.operands) if operand.type.is_memref]
    reads, writes = tiles[: _sources(op)], tiles[_sources(op) :]

    def run(core: Core, *operands: Any) -> None:
        watch = core.watch
        for place in reads:
            operands[place].tile()
            watch.access(operands[place])
        targets = [operands[place] for place in writes if operands[place].tile().size]
        before = [target.tile().copy() for target in targets] if watch.has_values else None
        call.run(core, operands)
        for number, target in enumerate(targets):
            watch.access(target, True, None if before is None else differs(before[number], target.tile()).any(0))

    return Step(run, pipe="V", stand_in=STAND_INS.get(op.name), arrays=ALL)


def _noting_what_it_lets_through(op: Op, step: Step) -> Step:
    def run(core: Core, *operands: Any) -> None:
        step.run(core, *operands)
        if core.run.change.outside and holds_other_bytes(operands[3]):
            core.run.let_through.add(op)

    return replace(step, run=run)


def _noting_undefined_values(op: Op, step: Step) -> Step:
    """For a gather outside its tile, and a division of integers by zero."""
    is_float = op.name != "vgather" and element(op.operands[2].type.element).is_float
    if is_float and not is_made_whole(op.operands[2]):
        return step

    def run(core: Core, first: Any, second: Any, target: View, *others: Any) -> None:
        if isinstance(second, View):
            values = second.decoded(second.tile())
        else:
            values = numpy.reshape(second, (-1, *[1] * len(target.sizes)))
        where = (values < 0) | (values >= first.sizes[-1]) if op.name == "vgather" else values == 0
        step.run(core, first, second, target, *others)
        if (core.run.divides_integers or not is_float) and where.any():
            target.write(core.undefined(op, target.decoded(target.tile()), where))

    return replace(step, run=run)


def _load(call: Call) -> Step:
    def run(core: Core, source: View, target: View, *others: Any) -> None:
        misread = core.announce(source)
        core.moved("MTE2", source)
        written = padded(source, target, others[2] if len(others) > 2 else 0)
        tile = written.tile()
        before = tile.copy() if core.watch.has_values else None
        outside = OTHER_BYTE if core.op in core.run.change.outside else 0
        if misread is None:
            call.run(core, (source, target, *others), outside)
        else:
            with _holding(source, misread):
                call.run(core, (source, target, *others), outside)
        if call.chip.words[_STRAYED] and source.low >= 0 and source.high <= source.memory.size:
            text = f"faults the device: the template library reads outside {source.memory.name}, for a tile inside it"
            raise KernelFault(Symptom.REFUSED_OPERAND, text, culprit=Culprit.COMPILER)
        core.watch.access(written, True, None if before is None else differs(before, tile).any(0))
        _do_transfers(core, call, source)

    return Step(run, pipe=PIPE_OF_A_CALL["load"], arrays=(3,))


@contextmanager
def _holding(view: View, stored: Array) -> Iterator[None]:
    """The library reads the tensor in place, so for a moment that holds what a check wants the kernel to find."""
    content, positions = view.memory.rows[0], view.positions()
    inside = (positions >= 0) & (positions <= content.size - view.width)
    places = positions[inside][:, None] + numpy.arange(view.width)
    kept = content[places]
    content[places] = stored[0][inside].view(numpy.uint8).reshape(places.shape)
    try:
        yield
    finally:
        content[places] = kept


def _store(call: Call) -> Step:
    def run(core: Core, source: View, target: View, *others: Any) -> None:
        core.fetch(source)
        core.moved("MTE3", source)
        call.run(core, (source, target, *others))
        _do_transfers(core, call, target)

    return Step(run, pipe=PIPE_OF_A_CALL["store"])


class _Transfer(NamedTuple):
    """In bytes. The last axis is that of the consecutive ones."""

    kind: int
    start: int
    sizes: tuple[int, ...]
    strides: tuple[int, ...]


def _do_transfers(core: Core, call: Call, operand: View) -> None:
    """Those that the call noted. Each block of the batch has noted the same, counted from its own operand."""
    chip = call.chip
    count = chip.words[_TRANSFERS]
    if not count:
        return
    used, first = chip.words[_STREAM_USED], 0
    stream = chip.stream[: used * core.count].reshape(core.count, used)
    for transfer in _joined(chip.records[1 : count + 1].tobytes()):
        kind = transfer.kind & ~ATOMIC_BITS
        if kind == Kind.FLUSH:
            core.flush_cache()
            continue
        view = _view_of(transfer, operand, atomic_element(transfer.kind) or operand.element)
        if kind == Kind.SCALAR_LOAD:
            core.load_through_cache(view)
            continue
        size = view.nbytes
        stored = stream[:, first : first + size].view(view.element.stored).reshape(core.count, *view.sizes)
        first += size
        core.put(view, stored, atomic_of(transfer.kind))
        if kind == Kind.SCALAR_STORE:
            core.store_through_cache(view)


def _view_of(transfer: _Transfer, operand: View, kind: Element) -> View:
    sizes, strides = _in_elements(transfer, kind.width)
    if kind.width == operand.width:
        return View(operand.memory, kind, operand.base + transfer.start, operand.offset, sizes, strides)
    return View(operand.memory, kind, same(operand.start) + transfer.start, 0, sizes, strides)


@lru_cache(maxsize=1024)
def _in_elements(transfer: _Transfer, width: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
    *rows, length = transfer.sizes
    if any(number % width for number in (length, *transfer.strides[:-1])):
        raise Unsupported("a transfer of parts of elements")
    sizes, strides = (*rows, length // width), (*(stride // width for stride in transfer.strides[:-1]), 1)
    axes = [(size, stride) for size, stride in zip(sizes, strides, strict=True) if size > 1] or [(1, 1)]
    return tuple(size for size, _ in axes), tuple(stride for _, stride in axes)


@lru_cache(maxsize=1024)
def _joined(records: bytes) -> list[_Transfer]:
    """Transfers of one shape at equal distances become one with a further axis, as a loop of the library made them."""
    rows = numpy.frombuffer(records, numpy.int64).reshape(-1, TRANSFER_WORDS).tolist()
    transfers = [_Transfer(kind, start, (count, length), (step, 1)) for kind, start, length, count, step in rows]
    while True:
        runs: list[list[_Transfer]] = []
        for one in transfers:
            if runs and _continues(runs[-1], one):
                runs[-1].append(one)
            else:
                runs.append([one])
        if len(runs) == len(transfers):
            return transfers
        transfers = [
            run[0]._replace(sizes=(len(run), *run[0].sizes), strides=(run[1].start - run[0].start, *run[0].strides))
            if len(run) > 1
            else run[0]
            for run in runs
        ]


def _continues(run: list[_Transfer], one: _Transfer) -> bool:
    is_alike = one._replace(start=0) == run[0]._replace(start=0)
    return is_alike and (len(run) == 1 or one.start - run[-1].start == run[1].start - run[0].start)

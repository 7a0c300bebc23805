"""Loads and stores. Every access to a tensor is checked, and none outside its storage reaches the host's memory."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from llvmlite import ir

from ascend_matrix_plugin.host.contract import Unsupported
from ascend_matrix_plugin.host.mlir.reader import Op, Value

from .abi import Header, Region
from .arrays import Array, Index, View, as_register, plus, times
from .elements import I1, I64, POINTER, Builder, Register, byte_size, intrinsic
from .emitter import Emitter, emits
from .tiles import clamped, offsets_sizes_strides, zeros


def field(b: Builder, record: Register, number: Index) -> Register:
    return b.gep(record, [as_register(number)], source_etype=I64)


def word(b: Builder, record: Register, number: Index, held: Any = I64) -> Register:
    return b.load(field(b, record, number), typ=held)


def region_number(e: Emitter, number: Index) -> Register:
    return field(e.b, word(e.b, e.launch, Header.REGIONS, POINTER), times(e.b, number, len(Region)))


def _checker(module: Any) -> Any:
    """`check(region, address, size, first_counter, counts)`: the address if it is inside, else a spare, zeroed word."""
    if "check" in module.globals:
        return module.globals["check"]
    function = ir.Function(module, ir.FunctionType(POINTER, [POINTER, POINTER, I64, I64, I1]), "check")
    function.linkage = "internal"
    function.attributes.add("noinline")
    region, address, size, first_counter, counts = function.args
    b = ir.IRBuilder(function.append_basic_block())
    start = b.ptrtoint(address, I64)
    before = b.sub(word(b, region, Region.BEGIN), start)
    past = b.sub(b.add(start, size), word(b, region, Region.END))
    with b.if_then(b.icmp_signed("<=", intrinsic(b, "smax", before, past), I64(0))):
        b.ret(address)
    with b.if_then(counts):
        for number, distance in enumerate((before, past)):
            counter = field(b, region, plus(b, first_counter, number))
            b.store(intrinsic(b, "smax", b.load(counter, typ=I64), distance), counter)
    spare = field(b, region, Region.SPARE)
    b.store(I64(0), spare)
    b.ret(spare)
    return function


def _checked(e: Emitter, view: View, indices: Sequence[Index], counter: Region, counts: Any = None) -> Register:
    address = view.address(e.b, indices)
    if view.region is None:
        return address
    arguments = [view.region, address, I64(byte_size(view.held)), I64(int(counter)), counts or I1(1)]
    return e.b.call(_checker(e.b.module), arguments)


def load_element(e: Emitter, view: View, indices: Sequence[Index]) -> Register:
    return view.load(e.b, _checked(e, view, indices, Region.READ_BEFORE))


def store_element(e: Emitter, view: View, indices: Sequence[Index], value: Register, rewrites: bool = False) -> None:
    """With `rewrites`, putting back what was read outside the tensor (zero) is no overrun: the lane is masked off."""
    compare = e.b.icmp_signed if isinstance(value.type, ir.IntType) else e.b.fcmp_unordered
    counts = compare("!=", value, value.type(0)) if rewrites else None
    view.store(e.b, _checked(e, view, indices, Region.WROTE_BEFORE, counts), value)


def _is_inside(e: Emitter, view: View) -> Register:
    b, size = e.b, byte_size(view.held)
    lowest = highest = as_register(view.offset)
    for count, stride in zip(view.sizes, view.strides, strict=True):
        reach = as_register(times(b, plus(b, count, -1), stride))
        lowest = b.add(lowest, intrinsic(b, "smin", reach, I64(0)))
        highest = b.add(highest, intrinsic(b, "smax", reach, I64(0)))
    base = b.ptrtoint(view.base, I64)
    first, last = (b.add(base, b.mul(position, I64(size))) for position in (lowest, highest))
    return b.and_(
        b.icmp_signed(">=", first, word(b, view.region, Region.BEGIN)),
        b.icmp_signed("<=", b.add(last, I64(size)), word(b, view.region, Region.END)),
    )


def _each_element(e: Emitter, view: View) -> Iterator[tuple[list[Index], bool]]:
    """One check for a tile that lies inside its tensor; one for each element of a tile that does not."""
    with e.b.if_else(_is_inside(e, view), likely=True) as branches:
        for branch, inside in zip(branches, (True, False), strict=True):
            with branch, e.loops(view.sizes) as indices:
                yield indices, inside


def _read(e: Emitter, source: View, target: View) -> None:
    for indices, inside in _each_element(e, source):
        target.put(e.b, indices, source.at(e.b, indices) if inside else load_element(e, source, indices))


def write(e: Emitter, source: Array, target: View, rewrites: bool = False) -> None:
    if target.region is None:
        e.assign(target, source)
        return
    for indices, inside in _each_element(e, target):
        value = source.at(e.b, indices)
        if inside:
            target.put(e.b, indices, value)
        else:
            store_element(e, target, indices, value, rewrites)


@emits("bufferization.to_tensor")
def _fetch(e: Emitter, op: Op) -> View:
    source: View = e[op.operands[0]]
    if source.region is None:
        return replace(source, exclusive=False)
    tile = e.buffer(source.element, source.sizes)
    _read(e, source, tile)
    return tile


@emits("memref.alloc", "memref.alloca")
def _allocate(e: Emitter, op: Op) -> View:
    # Zeroed, so that lanes which a mask leaves out do not depend on the program that ran before.
    return replace(e.copy_of(zeros(op.type.element, op.type.sizes)), exclusive=False)


@emits("memref.copy")
def _copy(e: Emitter, op: Op) -> None:
    source, target = e.operands(op)
    if source.region is not None and target.region is None:
        _read(e, replace(source, sizes=target.sizes), target)
    else:
        write(e, _fetch(e, op), target)


def _unsliced(value: Value) -> Value:
    while value.producer and value.producer.name in ("tensor.extract_slice", "memref.subview"):
        value = value.producer.operands[0]
    return value


def _puts_back_what_it_read(store: Op) -> bool:
    """triton-ascend turns a store under an irregular mask into a load, a select and a store of the whole tile."""
    tile, pointer = map(_unsliced, store.operands)
    if tile.producer is None or tile.producer.name != "arith.select":
        return False
    loaded = tile.producer.operands[2].producer
    if loaded is None or loaded.name != "bufferization.to_tensor" or loaded.block is None:
        return False
    copies = (op for op in loaded.block.ops if op.name == "memref.copy")
    return any([*map(_unsliced, copy.operands)] == [pointer, loaded.operands[0]] for copy in copies)


@emits("bufferization.materialize_in_destination")
def _store_tile(e: Emitter, op: Op) -> Any:
    tile, target = e.operands(op)
    if op.results:
        return e.copy_of(tile)
    rewrites = _puts_back_what_it_read(op)
    e.interface.serial |= rewrites
    write(e, tile, target, rewrites)
    return None


@emits("bufferization.to_memref", "bufferization.to_buffer")
def _to_memref(e: Emitter, op: Op) -> View:
    return replace(e.copy_of(e[op.operands[0]]), exclusive=False)


@emits("memref.load")
def _load(e: Emitter, op: Op) -> Register:
    view, *indices = e.operands(op)
    return load_element(e, view, indices if view.region else clamped(e, view, indices))


@emits("memref.store")
def _store(e: Emitter, op: Op) -> None:
    value, view, *indices = e.operands(op)
    store_element(e, view, indices if view.region else clamped(e, view, indices), value)


@emits("memref.reinterpret_cast")
def _reinterpret(e: Emitter, op: Op) -> View:
    view: View = e[op.operands[0]]
    if view.region is None:
        raise Unsupported("memref.reinterpret_cast of a tile")
    (offset,), sizes, strides = offsets_sizes_strides(e, op)
    return replace(view, offset=offset, sizes=sizes, strides=strides)


@emits("builtin.unrealized_conversion_cast")
def _retype_pointer(e: Emitter, op: Op) -> View:
    source, view = op.operands[0].type, e[op.operands[0]]
    if source.is_memref and op.type.is_memref and view.region is not None:
        retyped: View = replace(view, element=op.type.element)
        if retyped.held == view.held or view.offset == 0:
            return retyped
    raise Unsupported(f"an unresolved cast from {source.element} to {op.type.element}")


@emits("memref.extract_aligned_pointer_as_index")
def _pointer_to_integer(e: Emitter, op: Op) -> Register:
    e.interface.sees_addresses = True
    return e.b.ptrtoint(e[op.operands[0]].base, I64)


@emits("pointer_cast")
def _integer_to_pointer(e: Emitter, op: Op) -> View:
    """Find the tensor that holds the address. The first region is empty, and stands for none."""
    e.interface.casts_pointers = True
    b, address, found = e.b, e[op.operands[0]], e.variable(POINTER)
    b.store(region_number(e, 0), found)
    with e.loop(1, word(b, e.launch, Header.REGION_COUNT)) as number:
        region = region_number(e, number)
        after_start = b.icmp_signed(">=", address, word(b, region, Region.BEGIN))
        with b.if_then(b.and_(after_start, b.icmp_signed("<", address, word(b, region, Region.END)))):
            b.store(region, found)
    return View(op.type.element, b.inttoptr(address, POINTER), 0, (1,), (1,), b.load(found, typ=POINTER))

"""What can be said of a function before it runs: which scalars may differ between blocks, which arguments it may
write, and through which accesses its programs wait for each other."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from math import prod

from ascend_matrix_plugin.host.mlir.reader import Block, Op, Value

# Stands for the arguments' place where a pointer is made from an integer.
ANY_ARGUMENT = -1
_READS = ("load", "nd2nz", "memref.load", "debug")
_SET_MODES = ("set_atomic", "set_ctrl")
_PASS_ON = ("scf.", "cf.")


@dataclass(frozen=True)
class _Access:
    op: Op
    view: Value
    # The places of the arguments that it may go through.
    roots: frozenset[int]
    writes: bool
    locked: bool


class Dataflow:
    def __init__(self, function: Op) -> None:
        self.ops = list(function.walk())
        self._function = function
        self._parents = {block: op for op in self.ops for region in op.regions for block in region}
        self._accesses = list(self._global_accesses())
        self.written = frozenset(root for access in self._accesses if access.writes for root in access.roots)
        # The `while` loops in which a program may wait for another, each with the read by which it does.
        self.polls: dict[Op, Op] = {}
        # The plain loads that are taken to be part of an atomic, though nothing on the chip joins them to it.
        self.results_apart = self._results_apart()
        self.ordering = self._ordering()
        # No fewer than the atomics that it does: by a store of their own, under the lock, or by a mode of the core.
        locked = {one.op for one in self._accesses if one.locked and one.op.name.endswith("store")}
        self.atomics = sum(op in locked or _is_atomic(op) or op.name in _SET_MODES for op in self.ops)

    def reached(self, seeds: Iterable[Value], only_views: bool = False) -> set[Value]:
        """The values that are made from these."""
        found = set(seeds)
        fresh = list(found)
        while fresh:
            value = fresh.pop()
            for made in (made for op in value.users for made in self._made_from(value, op)):
                if made not in found and (made.type.shape is not None or not only_views):
                    found.add(made)
                    fresh.append(made)
        return found

    def _made_from(self, value: Value, op: Op) -> list[Value]:
        if not op.name.startswith(_PASS_ON):
            return op.results
        if op.successors:
            return [one for block in self._function.regions[0][1:] for one in block.arguments]
        owner = op if op.regions else self._parents[op.block]  # type: ignore[index]
        made = []
        for place in (place for place, operand in enumerate(op.operands) if operand is value):
            if op.name == "scf.for":
                # Its start and step make the counter, and its end makes nothing.
                if place >= 3:
                    made += _carried(op, place - 3)
                elif place != 1:
                    made.append(op.body.arguments[0])
            elif op.name == "scf.condition":
                made += [owner.results[place - 1], owner.regions[1][0].arguments[place - 1]] if place else []
            elif owner.name == "scf.while":
                made.append(owner.body.arguments[place])
            elif op.name == "scf.yield":
                made += _carried(owner, place) if owner.name == "scf.for" else [owner.results[place]]
        return made

    def _global_accesses(self) -> Iterator[_Access]:
        roots: dict[Value, set[int]] = defaultdict(set)
        pointers = [(place, one) for place, one in enumerate(self._function.body.arguments) if one.type.space == "gm"]
        casts = [op.results[0] for op in self.ops if op.name == "pointer_cast" and op.type.space in ("gm", "")]
        for place, pointer in (*pointers, *((ANY_ARGUMENT, cast) for cast in casts)):
            for view in self.reached([pointer], only_views=True):
                roots[view].add(place)
        locked = False
        for op in self.ops:
            locked = op.name == "sync_block_lock" or (locked and op.name != "sync_block_unlock")
            if op.name in _READS or not (op.results or op.name.startswith((*_PASS_ON, "annotation"))):
                for place, view in enumerate(op.operands):
                    if view in roots:
                        yield _Access(op, view, frozenset(roots[view]), place > 0 or op.name not in _READS, locked)

    def _results_apart(self) -> set[Op]:
        """triton-ascend writes an atomic's result as a plain load beside it."""
        found = set()
        last: dict[frozenset[int], _Access] = {}
        for access in self._accesses:
            before = last.get(access.roots)
            if before and not before.writes and (_is_atomic(access.op) or (access.locked and access.writes)):
                found.add(before)
            if before and before.locked and before.writes and not access.writes:
                found.add(access)
            last[access.roots] = access
        return {access.op for access in found if not access.locked}

    def _ordering(self) -> frozenset[Op]:
        """The accesses that make up atomics. The compiler does those that the chip lacks under a lock."""
        found = self.results_apart | {access.op for access in self._accesses if access.locked}
        polled: set[int] = set()
        for loop in (op for op in self.ops if op.name == "scf.while"):
            inner = set(loop.walk())
            for access in self._accesses:
                if access.op in inner and self._polls(access, loop, inner):
                    self.polls[loop] = access.op
                    polled |= access.roots
        return frozenset(found | {access.op for access in self._accesses if access.roots & polled})

    def _polls(self, access: _Access, loop: Op, inner: set[Op]) -> bool:
        """Whether a loop may go round until another program changes what this reads."""
        if access.writes or not any(op.name == "memref.load" for op in inner):
            return False
        # What it reads may also reach the loop's condition through a tile, or by deciding a branch.
        picks = [op for op in inner if op.name == "memref.load" and op.operands[0].type.space != "gm"]
        nested = [op for op in inner if op.regions and op is not loop]
        seeds = [result for op in (access.op, *picks, *nested) for result in op.results]
        condition = loop.body.ops[-1].operands[0]
        if condition not in self.reached(seeds):
            return False
        is_flag = prod(size or 2 for size in access.view.type.shape or ()) == 1 and access.roots & self.written
        return bool(is_flag) or self._same_in_each_turn(access.view, inner)

    def _same_in_each_turn(self, value: Value, inner: set[Op]) -> bool:
        return not any(self._parents[one.block] in inner for one in sources(value, inner))  # type: ignore[index]

    def loop_over_programs(self) -> Op | None:
        """The loop that all-blocks-parallel puts around a kernel. It ends by the product of the grid's sizes."""
        from_each = [self.reached([size]) for size in self._function.body.arguments[-3:]]
        outermost = (op for block in self._function.regions[0] for op in block.ops if op.name == "scf.for")
        return next((op for op in outermost if all(op.operands[1] in made for made in from_each)), None)


def sources(value: Value, inner: set[Op]) -> list[Value]:
    """The loaded and the carried values from which these operations compute one, and those from outside them."""
    seen, fresh, found = {value}, [value], []
    while fresh:
        one = fresh.pop()
        if one.producer not in inner or one.producer.name == "memref.load" or one.producer.regions:
            found.append(one)
        else:
            new = [operand for operand in dict.fromkeys(one.producer.operands) if operand not in seen]
            seen.update(new)
            fresh += new
    return found


def readers(tile: Value, *names: str) -> list[Op]:
    """The vector operations of those names that take this buffer, or a view of it, as a source."""
    while tile.producer and tile.producer.name.startswith("memref.") and tile.producer.operands:
        tile = tile.producer.operands[0]
    views = [tile]
    for view in views:
        views += [user.results[0] for user in view.users if user.name.startswith("memref.") and user.results]
    users = ((user, view) for view in views for user in view.users if user.name in names)
    return [user for user, view in users if view in user.operands[: 3 if user.name == "vsel" else 1]]


def selects_after(load: Op) -> list[Op]:
    """Those that are applied to what a load or a gather has brought, before any arithmetic, as its mask is."""
    stores = [user for value in load.results for user in value.users if user.name == "memref.store"]
    tiles = [op.operands[1] for op in (load, *stores) if op.name in ("load", "memref.store")]
    for tile in tiles:
        moves = readers(tile, "copy", "vdeinterleave", "vtranspose")
        tiles += [move.operands[1] for move in moves if move.operands[1] not in tiles]
    return [select for tile in tiles for select in readers(tile, "vsel")]


def _carried(loop: Op, place: int) -> list[Value]:
    body: Block = loop.body
    return [body.arguments[place + 1], loop.results[place]]


def _is_atomic(op: Op) -> bool:
    return bool(op.attributes.get("atomic_kind", "none") != "none")

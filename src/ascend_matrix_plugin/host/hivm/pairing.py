"""Pairs the calls in the compiler's last output with the operations that its last pass made them from.

The call, with its operands, is what runs. The operation says what the call is for, and where it stands in the kernel.
"""

from collections import defaultdict
from functools import partial
from pathlib import Path

from ascend_matrix_plugin.host.library.entries import library_of
from ascend_matrix_plugin.host.mlir.reader import Op, read_module, unquoted

from .linked import mark, step_of
from .synchronisation import LOCKING
from .translation import Translated

# These wait for other cores or talk to the host, which native code cannot do here.
_STAY_OURS = ("debug", "init_debug", "finish_debug", *LOCKING)


class Calling:
    """The compiler's last output, with the libraries that it calls. Without `calls`, our operations stand in."""

    def __init__(self, calls: str | None, libraries: tuple[tuple[str, str], ...], cache: str) -> None:
        # Past the reader's cache, since its operations are changed here.
        functions = read_module.__wrapped__(calls).body.ops if calls else []
        self._functions = {op.attributes.get("sym_name"): op for op in functions}
        self._library = library_of(libraries, Path(cache))

    def translated(self, earlier: Op) -> Translated:
        last = self._functions.get(earlier.attributes["sym_name"])
        function = last and _paired(last, earlier)
        if function:
            return Translated(function, partial(step_of, library=self._library), has_library=True)
        ours = Translated(earlier, has_library=True)
        ours.stand_ins |= {"the template library"}
        return ours


def _paired(last: Op, earlier: Op) -> Op | None:
    """The last form of a function, changed so that each call is named as its operation and has a `callee`.

    Its lines become those of the earlier form. None if the pass did not make one call of each operation.
    """
    ops = list(last.walk())
    mark(ops, earlier)
    names = {op.name for op in ops}
    calls = [op for op in ops if op.name == "func.call"]
    twins = [op for op in earlier.walk() if "." not in op.name and not op.results and op.name not in names]
    if len(calls) != len(twins):
        return None
    around, around_twins = _loops_around(last), _loops_around(earlier)
    for call, twin in zip(calls, twins, strict=True):
        # The pass goes round the axes that the library's function lacks. All those calls are still one operation.
        added = around[call][len(around_twins[twin]) :]
        if added:
            added[0].attributes["issues"] = call
            for inner in added[0].walk():
                inner.attributes["is_a_slice"] = True
        callee = unquoted(call.attributes["callee"])
        call.name, call.attributes = twin.name, call.attributes | twin.attributes
        if not _stays_ours(twin):
            call.attributes |= {"callee": callee, "earlier": twin}
        elif twin.name == "debug":
            # The text and its length come first.
            call.operands = call.operands[2:3]
    _drop_texts(ops)
    _take_lines(ops, list(earlier.walk()))
    return last


def _stays_ours(op: Op) -> bool:
    """The library's plain load into L1 reads past its operand, which the checks would take for the kernel's doing."""
    spaces = [operand.type.space for operand in op.operands[:2]]
    return op.name in _STAY_OURS or (op.name, spaces) == ("load", ["gm", "cbuf"])


def _loops_around(op: Op, loops: tuple[Op, ...] = ()) -> dict[Op, tuple[Op, ...]]:
    found, inside = {op: loops}, (*loops, op) if op.name == "scf.for" else loops
    for inner in (one for region in op.regions for block in region for one in block.ops):
        found |= _loops_around(inner, inside)
    return found


def _drop_texts(ops: list[Op]) -> None:
    """The pass makes a pointer to the text of each print and assert."""
    for op in reversed(ops):
        if op.block and op.name.startswith("llvm.") and op.results:
            value = op.results[0]
            if not any(value in user.operands for user in value.users):
                op.block.ops.remove(op)
                op.operands = []


def _take_lines(ops: list[Op], earlier: list[Op]) -> None:
    """The pass adds loops, views and constants. Each takes the line of the operation that follows it."""
    lines, ours = defaultdict(list), defaultdict(list)
    for op in earlier:
        lines[op.name].append(op.line)
    for op in ops:
        ours[op.name].append(op)
    known = {
        op: line
        for name, some in ours.items()
        if len(some) == len(lines[name])
        for op, line in zip(some, lines[name], strict=True)
    }
    line = earlier[-1].line
    for op in reversed(ops):
        line = op.line = known.get(op, line)

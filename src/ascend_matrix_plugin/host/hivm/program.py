"""A compiled kernel: its functions, the cores that run them, and its parameters."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from math import prod
from typing import TYPE_CHECKING, Any

import numpy

from ascend_matrix_plugin.host.contract import Launch, Pointer, Storage, Unsupported, pointer_to
from ascend_matrix_plugin.host.mlir.reader import Op, planned_bytes, read_module

from .control import refuse_a_950
from .cube import OPERAND_BYTES
from .dataflow import ANY_ARGUMENT
from .elements import element
from .memory import View, garbage
from .scalars import as_scalar
from .synchronisation import ACROSS_BLOCKS, LOCKING
from .tensors import Tensor, Tensors
from .translation import Translated

if TYPE_CHECKING:
    from .pairing import Calling

_SIZE_NAMES = {"ub": "UB_SIZE", "cbuf": "L1_SIZE", "cc": "L0C_SIZE"}
# The cube's memories that only the library uses. The compiler has no size for the biases, so the widest product fits.
_UNPLANNED = {"ca": OPERAND_BYTES, "cb": OPERAND_BYTES, "bt": 16 << 10}


@dataclass(frozen=True)
class Role:
    name: str
    is_cube: bool
    sub_block: int
    code: Translated
    # The code for each core that has run it, by that core's memories.
    bound: dict[object, Callable[..., Iterator[Op]]] = field(default_factory=dict)

    @property
    def spaces(self) -> tuple[str, ...]:
        if not self.is_cube:
            return ("ub",)
        return ("cbuf", "cc", *(_UNPLANNED if self.code.library_operations else ()))


class Program:
    def __init__(self, hivm: str, calling: "Calling | None" = None) -> None:
        module = read_module(hivm)
        refuse_a_950(module)
        functions = [op for op in module.body.ops if op.name == "func.func"]
        entries = [function for function in functions if "hacc.entry" in function.attributes]
        if not entries:
            raise Unsupported("output with no entry function")
        self._answers = {
            function.attributes["hacc.host_func_type"]: function.body.ops[0].attributes.get("value")
            for function in functions
            if "hacc.host_func_type" in function.attributes
        }
        spec = str(module.attributes.get("dlti.target_system_spec"))
        chip = {name: int(number) for name, number in re.findall(r'"(\w+)"(?:,| =) (\d+)', spec)}
        self._entries, self.roles = entries, self._cast(entries, calling)
        # How many blocks the chip can run at once.
        self.cores = chip["AI_CORE_COUNT" if any(role.is_cube for role in self.roles) else "VECTOR_CORE_COUNT"]
        # The bytes of each local memory, and those that the compiler's plan uses.
        self.sizes = (*((space, chip[name] // 8) for space, name in _SIZE_NAMES.items()), *_UNPLANNED.items())
        self.planned = planned_bytes(module) | _UNPLANNED
        self.stand_ins = frozenset[str]().union(*(role.code.stand_ins for role in self.roles))
        self.library_operations = frozenset[str]().union(*(role.code.library_operations for role in self.roles))
        self.own_operations = frozenset[str]().union(*(role.code.own_operations for role in self.roles))

        flows = list(dict.fromkeys(role.code.flow for role in self.roles))
        ops = [op for flow in flows for op in flow.ops]
        names = {op.name for op in ops}
        self._written = frozenset[int]().union(*(flow.written for flow in flows))
        self.ordering = frozenset[Op]().union(*(flow.ordering for flow in flows))
        self.atomics = sum(flow.atomics for flow in flows)
        self.has_barrier = any(op.attributes.get("tsync_instr_mode") == ACROSS_BLOCKS for op in ops)
        self.sees_addresses = "memref.extract_aligned_pointer_as_index" in names
        prints = any(op.attributes.get("debugtype", "assert") != "assert" for op in ops)
        self.runs_in_batches = not (self.ordering or self.has_barrier or prints or names.intersection(LOCKING))

    def _cast(self, entries: list[Op], calling: "Calling | None") -> list[Role]:
        """A mixed kernel runs its vector function on each of the vector cores that go with a cube."""
        roles = []
        for entry in entries:
            is_cube = entry.attributes.get("hivm.func_core_type") == "AIC"
            code = calling.translated(entry) if calling else Translated(entry)
            if is_cube or len(entries) == 1:
                roles.append(Role("the cube core" if is_cube else "the vector core", is_cube, 0, code))
            else:
                count = self._answer("infer_task_type_function") % 10 or 2
                roles += [Role(f"vector core {number}", False, number, code) for number in range(count)]
        return roles

    def _answer(self, question: str) -> int:
        answer = self._answers.get(question, 0)
        if not isinstance(answer, int):
            raise Unsupported(f"{question} that is not a constant")
        return answer

    def parameters(self, launch: Launch, tensors: Tensors) -> list[Any]:
        """The launcher puts an address for flags between cores, a lock and a workspace before the kernel's own."""
        parameters, given = self._entries[0].body.arguments, [*launch.arguments, *launch.grid]
        hidden = len(parameters) - len(given)
        notes = self._entries[0].attributes.get("arg_attrs", [])[: max(hidden, 0)]
        if hidden < 0 or len(notes) < hidden or not all("hacc.arg_type" in note for note in notes):
            raise Unsupported(f"a kernel with {len(parameters) - 3} parameters for {len(given) - 3} arguments")
        pointers = {
            place: pointer_to(value, launch.others)
            for place, value in enumerate(given, hidden)
            if parameters[place].type.shape is not None
        }
        written = {one.storage.begin for place, one in pointers.items() if self._written & {place, ANY_ARGUMENT}}
        values: list[Any] = []
        for place, value in enumerate([*notes, *given]):
            kind = element(parameters[place].type.element)
            if place in pointers:
                storage = pointers[place].storage
                tensor = tensors.add(storage, storage.begin in written)
                tensor.origin, tensor.width = pointers[place].address - storage.begin, kind.width
                values.append(View(tensor, kind, tensor.origin, 0, (1,), (1,)))
            elif place >= hidden:
                values.append(as_scalar(value.address if isinstance(value, Pointer) else value, kind))
            elif parameters[place].type.shape is None or not any(
                entry.body.arguments[place].users for entry in self._entries
            ):
                values.append(0)
            else:
                values.append(View(self._hidden(tensors, notes[place], prod(launch.grid)), kind, 0, 0, (1,), (1,)))
        return values

    def _hidden(self, tensors: Tensors, note: str, programs: int) -> Tensor:
        if "sync_block_lock" in note:
            count, first = (self._answer(f"infer_sync_block_lock_{what}_function") for what in ("num", "init"))
            name, content = "the lock", numpy.full(count, first, numpy.int64).view(numpy.uint8)
        else:
            name, content = "the workspace", garbage(self._answer("infer_workspace_shape_function") * programs).copy()
        hidden = tensors.add(Storage(name, content.ctypes.data, content.size), True, content)
        hidden.per_block = True
        return hidden

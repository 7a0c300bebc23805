"""The cube core's instructions, and the flags between its pipes, which a call only lists.

The cube's library never looks at an element, so one list serves all the blocks of a batch. The executor does it.
"""

import ctypes
import struct
from collections.abc import Iterator
from typing import NamedTuple

from .operands import instruction
from .transfers import stream
from .writing import Code

# The address of the name, the control register, and the operands.
_RECORD = struct.Struct("7Q")


class Listed(NamedTuple):
    name: str
    control: int
    # Zeros follow those that it has.
    operands: list[int]


def listed(records: bytes) -> Iterator[Listed]:
    for name, control, *operands in _RECORD.iter_unpack(records):
        yield Listed(ctypes.string_at(name).decode(), control, operands)


@instruction(r"(?:MAD|LOAD\.L1|MOV\.L1|MOV\.OUT\.TO\.L1|FIX|CREATE\.CBUF)\..*|SET\.(?:FMATRIX(?:\.B)?|ND\.PARA)")
def _list(code: Code) -> None:
    record = stream(code, _RECORD.size)
    words = [code.own_name, code["control"], *(one.bits.to("i64") for one in code.parameters)]
    for number in range(_RECORD.size // 8):
        record.plus(8 * number).store(words[number] if number < len(words) else 0)


@instruction(r"BARRIER|(?:SET|WAIT)\.FLAG\.(?:IMM|REG)")
def _order(code: Code) -> None:
    """In a vector core's call the instructions take effect one after another. A cube has no unified buffer."""
    with code.when(code["ub_size"].equals(0)):
        _list(code)

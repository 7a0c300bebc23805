"""Turns a call into what the device would get, as the release's own launcher does: no kinder, and no stricter."""

import ctypes
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

from ascend_matrix_plugin.host.launch.launcher_source import LauncherSource, read_launcher
from ascend_matrix_plugin.host.torch import tensors
from ascend_matrix_plugin.shared.observations import HostGap, LaunchRefused, current
from ascend_matrix_plugin.shared.symptoms import Symptom

_MOST_BLOCKS = 65535
_LEADING = 9
# The code that `struct` has for each of Triton's scalar types. `bf16` is the upper half of a float.
_CODES = {
    **{"i1": "?", "i8": "b", "i16": "h", "i32": "i", "i64": "q"},
    **{"u1": "?", "u8": "B", "u16": "H", "u32": "I", "u64": "Q"},
    **{"fp16": "e", "bf16": "H", "fp32": "f", "f32": "f", "fp64": "d"},
}
_C_TYPES: dict[str, Any] = {
    **{f"{kind}{bits}_t": getattr(ctypes, f"c_{kind}{bits}") for kind in ("int", "uint") for bits in (8, 16, 32, 64)},
    **{"float": ctypes.c_float, "double": ctypes.c_double},
}
# Where `PyArg_ParseTuple` puts each of its format units.
_SLOTS: dict[str, Any] = {
    **{"b": ctypes.c_ubyte, "h": ctypes.c_short, "i": ctypes.c_int, "l": ctypes.c_long, "L": ctypes.c_longlong},
    **{"B": ctypes.c_ubyte, "H": ctypes.c_ushort, "I": ctypes.c_uint, "K": ctypes.c_ulonglong},
    **{"f": ctypes.c_float, "d": ctypes.c_double, "O": ctypes.py_object},
}
_STAND_IN = "the kernel launcher"


@dataclass(frozen=True)
class Call:
    grid: tuple[int, int, int]
    # What the runtime is asked to start. Fewer than the grid has, where each core loops over its share.
    blocks: int
    arguments: dict[str, Any]


class Arguments:
    """`text` is the launcher's C++. If there is none that we can read, the signature serves, as a stand-in."""

    def __init__(self, source: Any, metadata: Any, text: str | None) -> None:
        self._name = source.name
        names = getattr(getattr(source, "fn", None), "arg_names", None)
        # A key is a name or a position.
        signature = {names[k] if names and isinstance(k, int) else str(k): t for k, t in source.signature.items()}
        self._leaves = [leaf for name, kind in signature.items() for leaf in _leaves(name, kind)]
        read = read_launcher(text) if text else None
        self._stands_in = read is None or not self._fits(read)
        self._launcher = read if read and not self._stands_in else _from_signature(signature, source, metadata)
        self._format = f"iii{'O' * (_LEADING - 3)}{self._launcher.format}".encode()
        self._slots = [_SLOTS[unit] for unit in self._format.decode() if unit not in "()"]

    def _fits(self, launcher: LauncherSource) -> bool:
        known = {*launcher.fields} <= {*_C_TYPES, "void*", None} and {*launcher.format} <= {*_SLOTS, *"()"}
        return known and len(launcher.fields) == len(self._leaves)

    def convert(self, call: tuple[Any, ...], loops_over_blocks: bool) -> Call | None:
        """None where the launcher returns without a launch."""
        if self._stands_in:
            current().stand_ins.add(_STAND_IN)
        slots = [slot() for slot in self._slots]
        # The very function that the launcher calls, so that it refuses the same values in the same words.
        ctypes.pythonapi.PyArg_ParseTuple(ctypes.py_object(call), self._format, *map(ctypes.byref, slots))
        arguments = {}
        for index, ((name, kind), field) in enumerate(zip(self._leaves, self._launcher.fields, strict=True)):
            if field is not None:
                value = slots[_LEADING + index].value
                arguments[name] = self._pointer(index, value) if field == "void*" else _scalar(value, field, kind)
        grid = [slot.value for slot in slots[:3]]
        if min(grid) <= 0 and self._launcher.skips_empty_grid:
            return None
        x, y, z = self._divided(grid)
        return Call((x, y, z), self._blocks((x, y, z), loops_over_blocks), arguments)

    def _pointer(self, index: int, value: Any) -> Any:
        if isinstance(value, int | None):
            return value
        if not hasattr(value, "data_ptr"):
            raise TypeError(f"{self._name}: {self._leaves[index][0]} is no address, and has no data_ptr()")
        if self._launcher.cpu_tensor_error and value.data_ptr() and tensors.extent(value) is None:
            kind, message = self._launcher.cpu_tensor_error
            raise kind(message % self._launcher.numbers[index])
        return value

    def _divided(self, grid: list[int]) -> list[int]:
        for division in self._launcher.divisions:
            whole, left = divmod(grid[division.axis], division.factor)
            if left and division.exact:
                raise LaunchRefused(
                    Symptom.BAD_GRID,
                    f"{self._name}: the launcher aborts, since axis {division.axis} of the grid {tuple(grid)} is not a "
                    f"multiple of the coalesce_factor {division.factor}",
                )
            grid[division.axis] = whole + (division.rounds_up and left > 0)
        return grid

    def _blocks(self, grid: Sequence[int], loops_over_blocks: bool) -> int:
        programs = prod(grid)
        if min(grid) < 0:
            raise LaunchRefused(Symptom.BAD_GRID, f"{self._name} is launched on the negative grid {tuple(grid)}")
        if programs == 0:
            raise LaunchRefused(
                Symptom.EMPTY_GRID,
                f"{self._name} is launched on the empty grid {tuple(grid)}. This release's launcher passes coreDim=0 "
                "to the runtime, which refuses it (EE1003). Skip the launch when there is nothing to do.",
            )
        if self._stands_in and loops_over_blocks:
            return min(programs, _MOST_BLOCKS)
        blocks = min(programs, self._launcher.most_blocks or programs)
        if blocks > _MOST_BLOCKS:
            raise LaunchRefused(
                Symptom.GRID_TOO_LARGE, f"{self._name}: coreDim={blocks} can't be greater than UINT16_MAX"
            )
        if blocks < programs and not loops_over_blocks:
            raise LaunchRefused(
                Symptom.PROGRAMS_LOST,
                f"{self._name}: the launcher starts only {blocks} of {programs} programs, as all-blocks-parallel "
                "asks, but the kernel was compiled without it. Set the variable before the kernel is compiled.",
            )
        return blocks


def _leaves(name: str, kind: Any) -> Iterator[tuple[str, str | None]]:
    """The name and Triton type of each value in an argument. The type is None where only the launcher knows it."""
    if isinstance(kind, tuple):
        for position, inner in enumerate(kind):
            yield from _leaves(f"{name}[{position}]", inner)
    elif kind.startswith("tensordesc"):
        # Its tensor, a flag for the padding, and its shape and strides, each twice.
        rank = kind.partition("]")[0].count(",") + 1
        yield from ((f"{name}[{position}]" if position else name, None) for position in range(2 + 4 * rank))
    else:
        yield name, kind


def _scalar(value: Any, field: str, kind: str | None) -> Any:
    """The kernel reads its own type from the place where the launcher wrote a `field`."""
    if isinstance(value, float) and field not in ("float", "double"):
        # The launcher itself turns it into the bits of the kernel's type.
        return value
    written = _C_TYPES[field](value)
    if kind not in _CODES:
        return written.value
    (read,) = struct.unpack_from(_CODES[kind], bytes(written).ljust(8, b"\0"))
    return struct.unpack("f", struct.pack("I", read << 16))[0] if kind == "bf16" else read


def _from_signature(signature: dict[str, Any], source: Any, metadata: Any) -> LauncherSource:
    """A launcher that hands every argument on unchanged."""
    if (getattr(metadata, "coalesce_factor", 1) or 1) > 1 or getattr(metadata, "program_grid_transforms", None):
        raise HostGap("a kernel whose grid is rewritten by a launcher that is newer than ascend-matrix")
    keys = [key[0] if isinstance(key, tuple) and len(key) == 1 else key for key in getattr(source, "constants", ())]
    constants = {source.fn.arg_names[key] if isinstance(key, int) else key for key in keys}
    fields: list[str | None] = []

    def format_of(name: str, kind: Any) -> str:
        if isinstance(kind, tuple):
            return f"({''.join(format_of('', inner) for inner in kind)})"
        if kind == "constexpr" or name in constants:
            unit, field = "O", None
        elif kind.startswith("*"):
            unit, field = "O", "void*"
        elif kind in _CODES:
            # A float in an integer field reaches the kernel as it is.
            unit, field = "d" if "f" in kind else "K", "uint64_t"
        else:
            raise HostGap(f"an argument of the type {kind}, with a launcher that is newer than ascend-matrix")
        fields.append(field)
        return unit

    units = "".join(format_of(name, kind) for name, kind in signature.items())
    return LauncherSource(format=units, fields=tuple(fields))

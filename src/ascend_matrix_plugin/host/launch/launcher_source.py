"""Reads what a release's launcher does to a call, from the C++ that the release wrote for one kernel."""

import builtins
import functools
import re
from dataclasses import dataclass

# For the grid, the stream, the kernel, two kinds of metadata and two hooks, which precede the kernel's arguments.
_LEADING = "iiiKKOOOO"
_PARSE = re.compile(rf'PyArg_ParseTuple\(\s*args,\s*"{_LEADING}([\w()]*)"([^)]*)\)')
_FIELD = re.compile(r"\b(\w+\*?) arg(\d+) __attribute__")
_GRID_CHANGE = re.compile(r"^[ \t]*grid([XYZ]) *([-+*/]?= .*);", re.MULTILINE)
_DIVISION = re.compile(r"= (?:grid[XYZ]|\(grid[XYZ] \+ (?P<added>\d+) - 1\)) / (?P<factor>\d+)")
_EMPTY_GUARD = re.compile(r"if \(gridX *<= *0[^{]*\{[^}]*\breturn\b")
_MOST_BLOCKS = re.compile(r"blockNum = std::min\(blockNum, \(uint32_t\)(\d+)\)")
_CPU_TENSOR = re.compile(r'PyExc_(\w+),\s*"([^"]*%d[^"]*cpu tensor[^"]*)"')


@dataclass(frozen=True, kw_only=True)
class Division:
    """The compiler gave each program `factor` tiles along an axis, so the launcher starts fewer."""

    axis: int
    factor: int
    rounds_up: bool
    # The launcher asserts that nothing is left over.
    exact: bool


@dataclass(frozen=True, kw_only=True)
class LauncherSource:
    # How `PyArg_ParseTuple` reads the kernel's arguments.
    format: str
    # For each value that it reads, the C type under which the kernel gets it. None for one that was compiled in.
    fields: tuple[str | None, ...]
    skips_empty_grid: bool = True
    divisions: tuple[Division, ...] = ()
    most_blocks: int | None = None
    # What it raises for a tensor on the CPU, with `%d` for the argument's number. Most launchers do not look.
    cpu_tensor_error: tuple[type[Exception], str] | None = None
    # The launcher's own numbers for the values that it reads.
    numbers: tuple[int, ...] = ()


# Kernels with the same types of arguments have the same launcher.
@functools.lru_cache(maxsize=256)
def read_launcher(source: str) -> LauncherSource | None:
    """None for a launcher that is written in a way that we do not know."""
    # Later releases have a second entry point before this one, for callers in C.
    _, _, body = source.rpartition("void _launch(")
    parse = _PARSE.search(body)
    if not parse or "__attribute__((packed))" not in body:
        return None
    divisions = []
    for axis, change in _GRID_CHANGE.findall(body):
        found = _DIVISION.fullmatch(change)
        if not found:
            return None
        factor = int(found["factor"])
        exact = f"assert(grid{axis} % {factor} == 0" in body
        divisions.append(Division(axis="XYZ".index(axis), factor=factor, rounds_up=bool(found["added"]), exact=exact))
    numbers, fields = re.findall(r"&_arg(\d+)", parse[2]), {number: kind for kind, number in _FIELD.findall(body)}
    most, refusal = _MOST_BLOCKS.search(body), _CPU_TENSOR.search(source)
    return LauncherSource(
        format=parse[1],
        fields=tuple(map(fields.get, numbers)),
        skips_empty_grid=bool(_EMPTY_GUARD.search(body)),
        divisions=tuple(divisions),
        most_blocks=int(most[1]) if most else None,
        cpu_tensor_error=(getattr(builtins, refusal[1]), refusal[2]) if refusal else None,
        numbers=tuple(map(int, numbers)),
    )

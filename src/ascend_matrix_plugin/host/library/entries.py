"""The library's entry points as native functions. Each is compiled when it is first called for, and kept on disk."""

import ctypes
import re
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy

from ascend_matrix_plugin.host.contract import Unsupported
from ascend_matrix_plugin.shared.cache import Cache, source_digest

from . import conversions, elementwise, guards, listing, moves, reductions, state, transfers, writing
from .bitcode import INSTRUCTION, Bitcode, symbol_of
from .guards import guarded, runtime, with_tables
from .native import Native
from .operands import INSTRUCTIONS
from .state import MOST_TRANSFERS, SLOT, SLOTS, STOPS, STREAM_BYTES, TRANSFER_WORDS, WORD, Stop
from .writing import Code, bits_of, module

_REGISTERED = (conversions, elementwise, listing, moves, reductions, transfers)
_SIGNATURE = re.compile(r"(\w+|ptr addrspace\(\d+\)) @[^(]+\((.*)\)")
# Address 0 is a real one in the unified buffer, so a null pointer to that is written as -1 in another space.
_NULL = re.compile(r"addrspacecast \(ptr addrspace\(\d+\) (inttoptr \(.*?\)\)) to ptr addrspace\(\d+\)\)")
# LLVM takes that chip's calling conventions for those of other processors, and would end the process over them.
_OF_A_950 = re.compile(r"^define internal (?:amdgpu|aarch64)_", re.MULTILINE)
_SPACE = re.compile(r" addrspace\(\d+\)")


class Entry(NamedTuple):
    address: int
    # For each of its parameters, whether it is a memref.
    takes_memrefs: list[bool]


class Chip:
    """The state, and the code that all libraries share. Its user must keep other threads away."""

    def __init__(self, kept: Cache) -> None:
        self.native, self.source = Native(kept), source_digest(sys.modules[__package__])
        self.words = (ctypes.c_int64 * WORD["end"])()
        self.bytes = memoryview(self.words).cast("B")
        self.records = numpy.zeros((MOST_TRANSFERS, TRANSFER_WORDS), numpy.int64)
        self.stream = numpy.empty(STREAM_BYTES, numpy.uint8)
        self.words[WORD["records"]], self.words[WORD["stream"]] = self.records.ctypes.data, self.stream.ctypes.data
        self.symbols = {"chip": ctypes.addressof(self.words)}

        def written() -> tuple[str, list[str]]:
            functions = list(runtime())
            return module(*functions), [function.name for function in functions]

        built = self.native.build(self.source, written, optimises=True)
        self.symbols |= self.native.load(built, built.notes, self.symbols)
        # It keeps the interpreter's lock, which costs less than to take it again.
        self.run = ctypes.PYFUNCTYPE(ctypes.c_int64)(self.symbols["run"])

    def stopped(self) -> tuple[Stop, str]:
        """After a run that did not give zero."""
        stop, value, name = self.words[WORD["stop"] : WORD["stop_name"] + 1]
        return STOPS[stop - 1], STOPS[stop - 1].value.format(name=ctypes.string_at(name).decode(), value=value)

    def supply(self, name: str, declaration: str) -> int:
        """The address of our code for a function that a library only declares."""
        if name not in self.symbols:
            result, parameters = _types(declaration)
            key = self.source, name, result, parameters
            built = self.native.build(key, lambda: (module(_supplied(name, result, parameters)), 0), optimises=True)
            self.symbols |= self.native.load(built, [name], {"chip": self.symbols["chip"]})
        return self.symbols[name]


def _types(heading: str) -> tuple[str, list[str]]:
    result, parameters = _SIGNATURE.findall(heading)[0]
    return result.split()[0], [one.split()[0] for one in parameters.split(", ") if one]


def _supplied(name: str, result: str, parameters: list[str]) -> Code:
    """What we lack is an obstacle only to a call that comes to it."""
    shown = name.removeprefix(INSTRUCTION)
    code = Code(name, ["i64" if kind == "ptr" else kind for kind in parameters], result, shown)
    for pattern, write in INSTRUCTIONS.items() if name != shown else ():
        found = pattern.fullmatch(shown)
        if found:
            write(code, *found.groups())
            return code
    code.stop(Stop.LACKING if name == shown else Stop.UNKNOWN)
    return code


def _caller(name: str, result: str, parameters: list[str]) -> Code:
    """It passes what the function declares, whatever the kernel gave. What that left out is zero."""
    code, given = Code("enter", ("ptr",)), []
    for number, kind in enumerate(parameters):
        slot = code.parameters[0].plus(8 * SLOT * number)
        given.append(slot if kind == "ptr" else slot.load().to(f"i{bits_of(kind)}").viewed(kind))
    call = f"call {result} @{name}({', '.join(map(str, given))})"
    if result == "void":
        code.line(call)
    else:
        code["result"] = code.emit(call, result).bits.to("i64")
    return code


class Library:
    """A function comes from the first file that defines it."""

    def __init__(self, files: Sequence[Bitcode], chip: Chip) -> None:
        self.files, self.chip = files, chip
        self._entries: dict[str, Entry | None] = {}

    def entry(self, callee: str) -> Entry | None:
        """By the name under which the compiler calls it. None if no file has it."""
        if callee not in self._entries:
            self._entries[callee] = self._load(symbol_of(callee))
        return self._entries[callee]

    def _load(self, name: str) -> Entry | None:
        chip = self.chip
        key = source_digest(sys.modules[__name__], guards, state, writing), name, [one.digest for one in self.files]
        built = chip.native.build(key, lambda: self._write(name))
        if built.notes is None:
            return None
        missing, parameters = built.notes
        imports = {one: chip.supply(one, declaration) for one, declaration in missing.items()}
        imports |= {one: address for one, address in chip.symbols.items() if one.startswith(("guard.", "chip"))}
        return Entry(chip.native.load(built, ["enter"], imports)["enter"], [kind == "ptr" for kind in parameters])

    def _write(self, name: str) -> tuple[str, object]:
        for file in self.files:
            heading = file.heading(name)
            if heading:
                result, parameters = _types(re.sub(r" (?:signext|zeroext)", "", heading))
                if result == "ptr" or len(parameters) > SLOTS:
                    raise Unsupported(f"{name}, which returns a pointer or has over {SLOTS} parameters")
                text, missing = file.extract([name], guarded)
                if _OF_A_950.search(text):
                    raise Unsupported(f"{name}, which is code for a 950")
                if any(other.heading(one) for one in missing for other in self.files):
                    raise Unsupported(f"{name}, which calls into another library")
                checks = [
                    f"declare ptr @{one}(ptr, i64)" for one in self.chip.symbols if one.endswith(("load", "store"))
                ]
                parts = [
                    with_tables(text),
                    *missing.values(),
                    *checks,
                    "declare void @guard.unreachable()",
                    "declare void @guard.again()",
                ]
                text = _SPACE.sub("", _NULL.sub(r"\1", "\n".join([*parts, module(_caller(name, result, parameters))])))
                return text, (missing, parameters)
        return "", None


@cache
def _chip(folder: Path) -> Chip:
    return Chip(Cache(folder))


@cache
def library_of(files: tuple[tuple[str, str], ...], folder: Path) -> Library:
    """Each file comes with its digest, so that one which has changed is read anew. `folder` is the cache's."""
    return Library([Bitcode(Path(path), Cache(folder)) for path, _ in files], _chip(folder))

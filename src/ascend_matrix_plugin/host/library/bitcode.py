"""Takes functions out of a file of the chip's bitcode, as LLVM IR that names no processor."""

import base64
import re
import sys
import zlib
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from llvmlite import binding

from ascend_matrix_plugin.host.contract import LIBDEVICE_PREFIX, Unsupported
from ascend_matrix_plugin.shared.cache import Cache, digest, source_digest

# LLVM lets nobody define a function under `llvm.`, so the chip's instructions get this prefix in its place.
INSTRUCTION = "hivm."

_NAME = r'(?:[-\w.$]+|"[^"]+")'
_SYMBOL = re.compile(rf'@{_NAME}|%(?:(?:struct|class|union)\.[\w.]+|"[^"]+")')
_DEFINED = re.compile(rf"[@%]{_NAME}(?= = )|@{_NAME}(?=\()")
# Metadata, the groups of attributes that name the chip, and what only a linker or an optimiser needs.
_NOTES = re.compile(r",? ![\w.]+ !\d+| #\d+|,? comdat(?:\([^)]*\))?| noundef| dso_local| cc ?\d+(?= )")
_HINTS = re.compile(r"^ +(?:(?:tail )?call void @llvm\.(?:lifetime|dbg|experimental\.noalias)|#dbg_).*\n", re.MULTILINE)
_LINKAGE = re.compile(r"^define (?:(?:linkonce|weak)(?:_odr)? |internal |private |hidden |available_externally )*")


def symbol_of(callee: str) -> str:
    """libdevice's functions of scalars keep their names. All others take memrefs by MLIR's interface for C."""
    return callee if callee.startswith(LIBDEVICE_PREFIX) else f"_mlir_ciface_{callee}"


class Extract(NamedTuple):
    """A module whose functions are all internal, so whoever uses it adds the one that is to be called."""

    text: str
    # The line that declares each function which the file lacks, by its name. These are not in `text`.
    missing: dict[str, str]


class Bitcode:
    def __init__(self, path: Path, cache: Cache) -> None:
        self.path, self._cache = path, cache
        self.digest = digest(cache.file_digest(path), source_digest(sys.modules[__name__]))

    @cached_property
    def _packed(self) -> dict[str, str]:
        """Reading the vector library takes seconds, and a kernel needs a hundredth of it."""
        return self._cache.fetch("bitcode", self.digest, self._index)  # type: ignore[no-any-return]

    def _index(self) -> dict[str, str]:
        # Else LLVM verifies a file that has debug information, and ends the process over the chip's own conventions.
        binding.set_option("", "-disable-auto-upgrade-debug-info")
        try:
            text = str(binding.parse_bitcode(self.path.read_bytes(), binding.create_context()))
        except RuntimeError as error:
            raise Unsupported(f"{self.path.name}, which is no bitcode that LLVM reads") from error
        parts = {}
        for start in re.finditer(r"\n(?=define |declare |[@%])", text):
            closing = "\n}" if text.startswith("define ", start.end()) else "\n"
            part = text[start.end() : text.index(closing, start.end()) + len(closing)]
            part = part.replace("@llvm.hivm.", f"@{INSTRUCTION}")
            parts[_DEFINED.search(part)[0]] = base64.b64encode(zlib.compress(part.encode(), 1)).decode()  # type: ignore[index]
        return parts

    def _part(self, symbol: str) -> str:
        text = zlib.decompress(base64.b64decode(self._packed[symbol])).decode()
        return _LINKAGE.sub("define internal ", _NOTES.sub("", _HINTS.sub("", text)))

    def names(self) -> list[str]:
        """Of all that the file defines or declares."""
        return [symbol[1:] for symbol in self._packed if symbol.startswith("@")]

    def heading(self, name: str) -> str | None:
        """The first line of a function, or None if the file does not define it."""
        first = self._part(f"@{name}").partition("\n")[0] if f"@{name}" in self._packed else ""
        return first if first.startswith("define ") else None

    def extract(self, names: Iterable[str], rewrite: Callable[[str], str] = str) -> Extract:
        """Those functions with all that they use. `rewrite` is given the text of each function."""
        symbols = [f"@{name}" for name in names]
        seen, types, rest, missing = set(symbols), [], [], {}
        for symbol in symbols:
            part = self._part(symbol)
            used = [one for one in dict.fromkeys(_SYMBOL.findall(part)) if one in self._packed and one not in seen]
            seen.update(used)
            symbols += used
            if symbol.startswith("%"):
                types.append(part)
            elif part.startswith("declare ") and not symbol.startswith("@llvm."):
                missing[symbol[1:]] = part.strip()
            else:
                rest.append(rewrite(part) if part.startswith("define ") else part)
        return Extract("\n".join([*types, *rest, ""]), missing)

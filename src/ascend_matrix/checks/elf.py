"""What shared libraries need and offer, read without loading them."""

import re
import struct
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.dynamic import DynamicSection
from elftools.elf.elffile import ELFFile

# Elf64_Sym, little-endian on x86_64 and aarch64: name, info, section. pyelftools takes seconds over torch's table.
_SYMBOL = struct.Struct("<IBxH16x")
_GLOBAL = 1


class UnreadableLibrary(Exception):
    def __init__(self, path: Path) -> None:
        super().__init__(f"{path} is missing or damaged")
        self.path = path


@dataclass(frozen=True, slots=True, kw_only=True)
class Library:
    path: Path
    needed: tuple[str, ...]
    exports: frozenset[str]
    # Without the weak ones, which may stay undefined.
    imports: frozenset[str]


def read_library(path: Path) -> Library:
    try:
        with path.open("rb") as stream:
            elf = ELFFile(stream)
            table = next(elf.iter_sections("SHT_DYNSYM"))
            names = elf.get_section(table["sh_link"]).data().decode("latin-1")
            symbols = [
                (names[start : names.index("\0", start)], info >> 4, section)
                for start, info, section in _SYMBOL.iter_unpack(table.data())
            ]
            dynamic = next(section for section in elf.iter_sections() if isinstance(section, DynamicSection))
            needed = tuple(vars(tag)["needed"] for tag in dynamic.iter_tags("DT_NEEDED"))
    except (OSError, ELFError, StopIteration, struct.error, ValueError) as error:
        raise UnreadableLibrary(path) from error
    return Library(
        path=path,
        needed=needed,
        exports=frozenset(name for name, _, section in symbols if section),
        imports=frozenset(name for name, binding, section in symbols if not section and binding == _GLOBAL),
    )


def with_dependencies(paths: Iterable[Path], folders: Sequence[Path]) -> dict[str, Library]:
    """These libraries and all that they need from `folders`, by file name."""
    libraries: dict[str, Library] = {}
    pending = list(paths)
    while pending:
        path = pending.pop()
        if path.name not in libraries:
            libraries[path.name] = read_library(path)
            for name in libraries[path.name].needed:
                pending += [folder / name for folder in folders if (folder / name).is_file()][:1]
    return libraries


def readable(symbol: str) -> str:
    """`c10::Error::what` for `_ZNK3c105Error4whatEv`: the qualified name, without the signature."""
    prefix = re.match(r"_Z(?:T[VIS])?(N?)K?", symbol)
    if not prefix:
        return symbol
    parts: list[str] = []
    rest = symbol[prefix.end() :]
    while (length := re.match(r"\d+", rest)) and (prefix[1] or not parts):
        end = length.end() + int(length[0])
        parts.append(rest[length.end() : end])
        rest = rest[end:]
    return "::".join(parts) or symbol

"""Write a shared library whose every function prints why it cannot work and aborts. It takes no compiler or linker.

The functions make system calls themselves, so the library needs no other and has no relocations.
"""

import itertools
import struct
from collections.abc import Callable, Mapping
from typing import NamedTuple

from ascend_matrix_plugin.shared.elf import hash_table, name_hash

_HEADER = struct.Struct("<4s5B7xHHIQQQIHHHHHH")
_SEGMENT = struct.Struct("<IIQQQQQQ")
_SECTION = struct.Struct("<IIQQQQIIQQ")
_SYMBOL = struct.Struct("<IBxHQQ")
# Elf64_Verdef, followed by its one Elf64_Verdaux.
_VERSION = struct.Struct("<HHHHIIIII")
_TAG = struct.Struct("<qQ")

_PT_LOAD, _PT_DYNAMIC, _PT_GNU_STACK = 1, 2, 0x6474E551
_READ_EXECUTE, _READ_WRITE = 5, 6
_DT_HASH, _DT_STRTAB, _DT_SYMTAB, _DT_STRSZ, _DT_SYMENT, _DT_SONAME = 4, 5, 6, 10, 11, 14
_DT_VERSYM, _DT_VERDEF, _DT_VERDEFNUM = 0x6FFFFFF0, 0x6FFFFFFC, 0x6FFFFFFD
_GLOBAL_FUNCTION = 0x12
_SHARED_OBJECT = 3
_SEGMENTS = 4
_ALIGNMENT = 16
# The largest page of either architecture.
_PAGE = 0x10000


class _Kind(NamedTuple):
    type: int
    # 1 is writable, 2 is loaded, 4 is executable.
    flags: int = 2
    link: str = ""
    entry_size: int = 0


# In the order of the file. Code comes first, so that its addresses are known before the tables are made.
_SECTIONS = {
    ".text": _Kind(1, flags=6),
    ".dynstr": _Kind(3),
    ".dynsym": _Kind(11, link=".dynstr", entry_size=_SYMBOL.size),
    ".hash": _Kind(5, link=".dynsym", entry_size=4),
    ".gnu.version": _Kind(0x6FFFFFFF, link=".dynsym", entry_size=2),
    ".gnu.version_d": _Kind(0x6FFFFFFD, link=".dynstr"),
    ".dynamic": _Kind(6, flags=3, link=".dynstr", entry_size=_TAG.size),
    ".shstrtab": _Kind(3, flags=0),
}
_INDEX = {name: index for index, name in enumerate(["", *_SECTIONS])}


def _x86_64(length: int) -> bytes:
    """write(2, message, length), then tkill(gettid(), SIGABRT), then a trap. The message follows the code."""
    write = b"\xba" + struct.pack("<I", length) + bytes.fromhex("bf02000000 b801000000 0f05")
    abort = bytes.fromhex("b8ba000000 0f05 89c7 be06000000 b8c8000000 0f05 0f0b")
    return bytes.fromhex("488d35") + struct.pack("<i", len(write + abort)) + write + abort


def _aarch64(length: int) -> bytes:
    """The same calls as for x86_64."""

    def move(register: int, value: int) -> int:
        return 0xD2800000 | value << 5 | register

    call, trap = 0xD4000001, 0xD4200000
    words = [move(2, length), move(0, 2), move(8, 64), call, move(8, 178), call, move(1, 6), move(8, 130), call, trap]
    message_into_x1 = 0x10000001 | (len(words) + 1) << 5
    return struct.pack(f"<{len(words) + 1}I", message_into_x1, *words)


_MACHINES: dict[str, tuple[int, Callable[[int], bytes]]] = {"x86_64": (62, _x86_64), "aarch64": (183, _aarch64)}


def aborting_library(soname: str, functions: Mapping[str, str | None], why: str, architecture: str) -> bytes:
    """`functions` gives each name's symbol version, if it has one. `why` ends the message of a call."""
    machine, code_for = _MACHINES[architecture]
    messages = [f"{name} was called, but {soname} is only a placeholder. {why}\n".encode() for name in functions]
    bodies = [_padded(code_for(len(message)) + message) for message in messages]
    versions = list(dict.fromkeys(filter(None, functions.values())))
    strings, string_at = _string_table([soname, *versions, *functions])

    image = bytearray(_padded(bytes(_HEADER.size + _SEGMENTS * _SEGMENT.size)))
    start: dict[str, int] = {}
    size: dict[str, int] = {}

    def add(section: str, content: bytes) -> None:
        start[section], size[section] = len(image), len(content)
        image.extend(_padded(content))

    add(".text", b"".join(bodies))
    add(".dynstr", strings)
    addresses = itertools.accumulate(map(len, bodies), initial=start[".text"])
    symbols = [
        _SYMBOL.pack(string_at[name], _GLOBAL_FUNCTION, _INDEX[".text"], address, len(body))
        for name, address, body in zip(functions, addresses, bodies, strict=False)
    ]
    add(".dynsym", bytes(_SYMBOL.size) + b"".join(symbols))
    add(".hash", hash_table(list(functions)))
    # Version 1 is the library itself, and marks a symbol that has no version.
    numbers = [versions.index(version) + 2 if version else 1 for version in functions.values()]
    add(".gnu.version", struct.pack(f"<{len(numbers) + 1}H", 0, *numbers))
    add(".gnu.version_d", _version_definitions([soname, *versions], string_at))
    tags = {
        _DT_SONAME: string_at[soname],
        _DT_HASH: start[".hash"],
        _DT_STRTAB: start[".dynstr"],
        _DT_STRSZ: len(strings),
        _DT_SYMTAB: start[".dynsym"],
        _DT_SYMENT: _SYMBOL.size,
        _DT_VERSYM: start[".gnu.version"],
        _DT_VERDEF: start[".gnu.version_d"],
        _DT_VERDEFNUM: len(versions) + 1,
    }
    add(".dynamic", b"".join(itertools.starmap(_TAG.pack, tags.items())) + bytes(_TAG.size))
    add(".shstrtab", _string_table(list(_SECTIONS))[0])

    headers = _file_header(machine, sections_at=len(image)) + _segments(start[".dynamic"], size[".dynamic"])
    image[: len(headers)] = headers
    return bytes(image) + _section_headers(start, size, versions=len(versions) + 1)


def _padded(content: bytes) -> bytes:
    return content + bytes(-len(content) % _ALIGNMENT)


def _string_table(names: list[str]) -> tuple[bytes, dict[str, int]]:
    ended = [name.encode() + b"\0" for name in names]
    return b"\0" + b"".join(ended), dict(zip(names, itertools.accumulate(map(len, ended), initial=1), strict=False))


def _version_definitions(names: list[str], string_at: Mapping[str, int]) -> bytes:
    name_offset = _VERSION.size - 8
    definitions = b""
    for number, name in enumerate(names, start=1):
        is_base, following = number == 1, _VERSION.size if number < len(names) else 0
        definitions += _VERSION.pack(1, is_base, number, 1, name_hash(name), name_offset, following, string_at[name], 0)
    return definitions


def _file_header(machine: int, sections_at: int) -> bytes:
    # 64 bits, little-endian, the first version of ELF, and no system's extensions.
    identity = b"\x7fELF", 2, 1, 1, 0, 0
    tables = _SEGMENT.size, _SEGMENTS, _SECTION.size, len(_INDEX), _INDEX[".shstrtab"]
    return _HEADER.pack(*identity, _SHARED_OBJECT, machine, 1, 0, _HEADER.size, sections_at, 0, _HEADER.size, *tables)


def _segments(dynamic_at: int, dynamic_size: int) -> bytes:
    # The loader writes to the dynamic section, so that is mapped again, a page further on.
    dynamic = _READ_WRITE, dynamic_at, dynamic_at + _PAGE, dynamic_at + _PAGE, dynamic_size, dynamic_size
    return b"".join(
        [
            _SEGMENT.pack(_PT_LOAD, _READ_EXECUTE, 0, 0, 0, dynamic_at, dynamic_at, _PAGE),
            _SEGMENT.pack(_PT_LOAD, *dynamic, _PAGE),
            _SEGMENT.pack(_PT_DYNAMIC, *dynamic, 8),
            # Without it, the loader would make the stack executable, or refuse the library.
            _SEGMENT.pack(_PT_GNU_STACK, _READ_WRITE, 0, 0, 0, 0, 0, _ALIGNMENT),
        ]
    )


def _section_headers(start: Mapping[str, int], size: Mapping[str, int], versions: int) -> bytes:
    """The loader reads none of these, but linkers and our own checks do."""
    name_at = _string_table(list(_SECTIONS))[1]
    addresses = {**start, ".dynamic": start[".dynamic"] + _PAGE, ".shstrtab": 0}
    # The first symbol that is not local, and the number of versions.
    info = {".dynsym": 1, ".gnu.version_d": versions}
    headers = bytes(_SECTION.size)
    for name, kind in _SECTIONS.items():
        place = addresses[name], start[name], size[name]
        details = _INDEX[kind.link], info.get(name, 0), _ALIGNMENT, kind.entry_size
        headers += _SECTION.pack(name_at[name], kind.type, kind.flags, *place, *details)
    return headers

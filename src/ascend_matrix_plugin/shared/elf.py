"""Reads what a shared library needs, and writes one that only names functions which are in memory already."""

import itertools
import mmap
import struct
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

_HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
_SEGMENT = struct.Struct("<IIQQQQQQ")
# A section's name, offset and size.
_SECTION = struct.Struct("<I20xQQ24x")
_SYMBOL = struct.Struct("<IBxHQQ")
_TAG = struct.Struct("<qQ")

_PT_LOAD, _PT_DYNAMIC, _PT_GNU_STACK = 1, 2, 0x6474E551
_DT_NEEDED, _DT_HASH, _DT_STRTAB, _DT_SYMTAB, _DT_STRSZ, _DT_SYMENT, _DT_SONAME = 1, 4, 5, 6, 10, 11, 14
_GLOBAL_FUNCTION = 0x12
# Since 2.28, glibc takes the value of such a symbol as it is, wherever the library lies.
_ABSOLUTE = 0xFFF1
_READ_WRITE = 6
# The largest page of x86_64 and aarch64.
_PAGE = 0x10000


class Needs(NamedTuple):
    libraries: set[str]
    symbols: set[str]
    # Among them are the names that it may look up as it runs.
    constants: bytes


def needs_of(library: Path) -> Needs:
    with library.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as image:
        header = _HEADER.unpack_from(image)
        table = list(_SECTION.iter_unpack(image[header[6] : header[6] + header[12] * _SECTION.size]))

        def text(at: int) -> str:
            return image[at : image.find(b"\0", at)].decode()

        places = {text(table[header[13]][1] + name): slice(at, at + size) for name, at, size in table}
        strings = places[".dynstr"].start
        tags, symbols = _TAG.iter_unpack(image[places[".dynamic"]]), _SYMBOL.iter_unpack(image[places[".dynsym"]])
        return Needs(
            {text(strings + value) for tag, value in tags if tag == _DT_NEEDED},
            {text(strings + name) for name, _, section, _, _ in symbols if name and not section},
            image[places.get(".rodata", slice(0))],
        )


def naming_library(soname: str, addresses: Mapping[str, int], like: Path) -> bytes:
    """It holds no code, and so serves any architecture: that of the library `like`."""
    with like.open("rb") as stream:
        identity, kind, machine, version, _, _, _, flags, *_ = _HEADER.unpack(stream.read(_HEADER.size))
    names = [name.encode() + b"\0" for name in (soname, *addresses)]
    soname_at, *name_at = itertools.accumulate(map(len, names), initial=1)
    symbols = [
        _SYMBOL.pack(at, _GLOBAL_FUNCTION, _ABSOLUTE, address, 0)
        for at, address in zip(name_at, addresses.values(), strict=False)
    ]
    tables = {
        _DT_SYMTAB: bytes(_SYMBOL.size) + b"".join(symbols),
        _DT_HASH: hash_table(list(addresses)),
        _DT_STRTAB: b"\0" + b"".join(names),
    }
    fixed = {_DT_SONAME: soname_at, _DT_STRSZ: len(tables[_DT_STRTAB]), _DT_SYMENT: _SYMBOL.size}
    tags_at, tags_size = _HEADER.size + 3 * _SEGMENT.size, (len(tables) + len(fixed) + 1) * _TAG.size
    *starts, end = itertools.accumulate(map(len, tables.values()), initial=tags_at + tags_size)
    tags = [*zip(tables, starts, strict=True), *fixed.items(), (0, 0)]
    return b"".join(
        [
            _HEADER.pack(
                identity, kind, machine, version, 0, _HEADER.size, 0, flags, _HEADER.size, _SEGMENT.size, 3, 0, 0, 0
            ),
            _SEGMENT.pack(_PT_LOAD, _READ_WRITE, 0, 0, 0, end, end, _PAGE),
            _SEGMENT.pack(_PT_DYNAMIC, _READ_WRITE, tags_at, tags_at, tags_at, tags_size, tags_size, 8),
            # Without it, the loader would make the stack executable, or refuse the library.
            _SEGMENT.pack(_PT_GNU_STACK, _READ_WRITE, 0, 0, 0, 0, 0, 16),
            *itertools.starmap(_TAG.pack, tags),
            *tables.values(),
        ]
    )


def name_hash(name: str) -> int:
    value = 0
    for byte in name.encode():
        value = (value << 4) + byte
        value = (value ^ (value & 0xF0000000) >> 24) & 0x0FFFFFFF
    return value


def hash_table(names: list[str]) -> bytes:
    # The loader looks here for other libraries' symbols too, so the chains must be short.
    buckets, chains = [0] * (4 * len(names) + 1), [0]
    for index, name in enumerate(names, start=1):
        bucket = name_hash(name) % len(buckets)
        chains.append(buckets[bucket])
        buckets[bucket] = index
    words = [len(buckets), len(chains), *buckets, *chains]
    return struct.pack(f"<{len(words)}I", *words)

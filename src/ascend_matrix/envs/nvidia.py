"""Do without the NVIDIA libraries that the default build of torch links to, and that never run on a CPU."""

import platform
import re
import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from elftools.elf.elffile import ELFFile

from ascend_matrix.envs.elf_writer import aborting_library

# torch calls these two as it loads, and they are small.
_CALLED = ("nvidia-cuda-runtime", "nvidia-cuda-cupti")
# Newer releases of torch ask for the libraries through cuda-toolkit, which holds nothing itself.
_TORCH = {"torch", "cuda-toolkit"}
# The group is what the library's functions begin with. libcuda and libnvidia-ml come with the driver, not a wheel.
_LIBRARY = re.compile(r"lib(?!cuda\.|nvidia-)((?:cu|nv|nccl)[A-Za-z]*)\w*\.so")
_RESOLVED = re.compile(r"^(nvidia-[\w.-]+)[^#\n]*# via (.*)", re.MULTILINE)
# Elf64_Sym's name and section. pyelftools takes seconds over torch's table.
_SYMBOL = struct.Struct("<I2xH16x")
_WHY = (
    "ascend-matrix leaves NVIDIA's libraries out of a stack that runs on the CPU. "
    "If your suite needs this one, add its nvidia-* package to suite.install or --with."
)


def has_gpu() -> bool:
    """Then a suite may well compute its references with CUDA."""
    return Path("/dev/nvidiactl").exists()


def only_for_torch(resolution: str) -> set[str]:
    """The packages to leave out, from the output of `uv pip compile --annotation-style=line`."""
    askers = {
        name: {asker for asker in via.strip().split(", ") if not asker.startswith("-c ")}
        for name, via in _RESOLVED.findall(resolution)
    }
    unneeded = {name for name in askers if not name.startswith(_CALLED)}
    while needed := {name for name in unneeded if askers[name] - _TORCH - unneeded}:
        unneeded -= needed
    return unneeded


def add_placeholders(site: Path) -> None:
    """For each NVIDIA library that torch needs and no wheel brought. Its own folder is the last that torch searches."""
    folder = site / "torch" / "lib"
    installed = {path.name for pattern in ("*/lib/lib*", "nvidia/*/lib/lib*") for path in site.glob(pattern)}
    functions: dict[str, dict[str, str | None]] = defaultdict(dict)
    for path in sorted(folder.glob("*.so")):
        with path.open("rb") as stream:
            elf = ELFFile(stream)
            needed = _needed(elf)
            if absent := set(needed) - installed:
                imports = list(_imports(elf, needed))
                for soname in absent:
                    functions[soname] |= {name: version for owner, name, version in imports if owner == soname}
    for soname, names in functions.items():
        (folder / soname).write_bytes(aborting_library(soname, names, _WHY, platform.machine()))


def _section(elf: ELFFile, kind: str) -> Any:
    return next(elf.iter_sections(kind))


def _needed(elf: ELFFile) -> dict[str, str]:
    """The NVIDIA libraries that a file links to, each with the start of its functions' names."""
    sonames: Iterable[str] = (tag.needed for tag in _section(elf, "SHT_DYNAMIC").iter_tags("DT_NEEDED"))
    return {found.string: found[1].lower() for found in map(_LIBRARY.match, sonames) if found}


def _imports(elf: ELFFile, needed: dict[str, str]) -> Iterator[tuple[str, str, str | None]]:
    """The library, name and version of each undefined symbol. Where it has no version, only its name tells whose."""
    versions = {
        version["vna_other"]: (library.name, version.name)
        for library, wanted in _section(elf, "SHT_GNU_verneed").iter_versions()
        for version in wanted
    }
    table = _section(elf, "SHT_DYNSYM")
    names = table.stringtable.data()
    numbers = memoryview(_section(elf, "SHT_GNU_versym").data()).cast("H")
    longest_first = sorted(needed, key=lambda soname: -len(needed[soname]))
    for (start, section), number in zip(_SYMBOL.iter_unpack(table.data()), numbers, strict=True):
        if section:
            continue
        name = names[start : names.index(0, start)].decode()
        owners = [soname for soname in longest_first if name.lower().startswith(needed[soname])]
        if number in versions:
            yield versions[number][0], name, versions[number][1]
        elif owners:
            yield owners[0], name, None

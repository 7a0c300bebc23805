"""Whether torch_npu's native code would link against this torch and this CANN, read without loading any of it."""

import os
import re
import struct
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.dynamic import DynamicSection
from elftools.elf.elffile import ELFFile

from ascend_matrix.checks.environment import Environment
from ascend_matrix.checks.remedies import Installer, fitting_torch_npu
from ascend_matrix.lab.cann import ActiveCann
from ascend_matrix.plan.declared import public_version, torch_npu_for
from ascend_matrix.plan.tables import torch_of
from ascend_matrix.results.record.records import Check, Severity

# ELF does not record which library should define a symbol, so the name decides.
_TORCH = re.compile(r"_Z(T[VIS])?N?K?(3c10|4c10d|2at|5torch|6caffe2|8pybind11|\d+TH[A-Z])|THP|aoti_torch_")
_CANN = re.compile(r"acl[A-Za-z]|Hccl|Msprof|rt[A-Z]|_ZNK?2ge")
# Elf64_Sym, little-endian on x86_64 and aarch64: name, info, section. pyelftools takes seconds over torch's table.
_SYMBOL = struct.Struct("<IBxH16x")
_GLOBAL = 1


def check_torch_symbols(environment: Environment, cann: ActiveCann | None) -> Check:
    installer = Installer.of(environment)
    try:
        undefined, _ = _left_open(environment, ())
    except UnreadableLibrary as error:
        pins = environment.pins("")
        owner = f"torch-npu=={pins.torch_npu}" if "torch_npu" in error.path.parts[-3:] else f"torch=={pins.torch}"
        remedy = installer.install("--no-deps", "--force-reinstall", owner)
        return Check(name="symbols", severity=Severity.BROKEN, message=f"{error}.", remedy=(remedy,))
    missing = sorted(filter(_TORCH.match, undefined))
    torch, torch_npu = environment.distributions["torch"], environment.distributions["torch-npu"]
    if not missing:
        message = f"torch {torch} exports every torch symbol that torch_npu {torch_npu} needs."
        return Check(name="symbols", severity=Severity.OK, message=message)
    fitting = torch_npu_for(environment.pins(str(cann.version) if cann else ""))
    built_for = torch_of(torch_npu)
    cause, remedy = "It was built for another build of that torch", installer.install_cpu_torch(built_for)
    if built_for != public_version("torch", torch):
        cause = f"It was built for torch {built_for}, and works with no other"
        remedy = installer.install_torch_npu(fitting) if fitting else remedy
    return Check(
        name="symbols",
        severity=Severity.BROKEN,
        message=f"torch_npu {torch_npu} needs {len(missing)} symbols that torch {torch} lacks, "
        f"so importing it fails with `undefined symbol`. {cause}. Missing: {_names(missing)}.",
        remedy=(remedy,),
    )


def check_cann_symbols(environment: Environment, cann: ActiveCann, built: Sequence[Path]) -> Check:
    """`built` is triton-ascend's own native code, as just compiled against `cann`."""
    folders = [Path(entry) for entry in cann.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep) if entry]
    folders.append(cann.root / "lib64")
    try:
        undefined, needed = _left_open(environment, built)
        # The system's libraries end in a version.
        libraries = sorted(name for name in needed if name.endswith(".so"))
        paths = {name: _first_in(folders, name) for name in libraries}
        offered = _with_dependencies(filter(None, paths.values()), folders)
    except UnreadableLibrary as error:
        return Check(name="cann-symbols", severity=Severity.BROKEN, message=f"{error}. Install its package again.")
    wanted = set(filter(_CANN.match, undefined))
    missing = sorted(wanted.difference(*(library.exports for library in offered.values())))
    torch_npu = environment.distributions["torch-npu"]
    remedy: tuple[str, ...] = ()
    absent = [name for name, path in paths.items() if path is None]
    if absent:
        cause = (
            f"CANN {cann.version} in {cann.root} lacks {', '.join(absent)}, which torch_npu {torch_npu} loads. "
            "Install the toolkit again, and the operator package for your chip."
        )
    elif missing:
        cause = (
            f"CANN {cann.version} lacks {len(missing)} symbols that torch_npu {torch_npu} or triton-ascend's launcher "
            f"needs, so loading fails with `undefined symbol`. Missing: {_names(missing)}."
        )
        remedy = fitting_torch_npu(environment, cann)
    else:
        message = f"CANN {cann.version} exports all {len(wanted)} CANN symbols that the stack needs."
        return Check(name="cann-symbols", severity=Severity.OK, message=message)
    return Check(name="cann-symbols", severity=Severity.BROKEN, message=cause, remedy=remedy)


def _left_open(environment: Environment, built: Sequence[Path]) -> tuple[set[str], set[str]]:
    """The symbols and the libraries that torch_npu needs, and that neither it nor torch has."""
    package = environment.folder_of("torch-npu") / "torch_npu"
    torch_lib = environment.folder_of("torch") / "torch" / "lib"
    own = _with_dependencies([*package.glob("_C.*.so"), package / "lib" / "libtorch_npu.so", *built], [package / "lib"])
    needed = {name for library in own.values() for name in library.needed}
    torch = _with_dependencies((torch_lib / name for name in needed if (torch_lib / name).is_file()), [torch_lib])
    imported = {name for library in own.values() for name in library.imports}
    present = own | torch
    return imported.difference(*(library.exports for library in present.values())), needed - present.keys()


def _names(symbols: Iterable[str]) -> str:
    return ", ".join(dict.fromkeys(map(readable, symbols)))


class UnreadableLibrary(Exception):
    def __init__(self, path: Path) -> None:
        super().__init__(f"{path} is missing or damaged")
        self.path = path


@dataclass(frozen=True, slots=True, kw_only=True)
class Library:
    needed: tuple[str, ...]
    exports: frozenset[str]
    # Without the weak ones, which may stay undefined.
    imports: frozenset[str]


def _read_library(path: Path) -> Library:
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
        needed=needed,
        exports=frozenset(name for name, _, section in symbols if section),
        imports=frozenset(name for name, binding, section in symbols if not section and binding == _GLOBAL),
    )


def _with_dependencies(paths: Iterable[Path], folders: Sequence[Path]) -> dict[str, Library]:
    """These libraries and all that they need from `folders`, by file name."""
    libraries: dict[str, Library] = {}
    pending = list(paths)
    while pending:
        path = pending.pop()
        if path.name not in libraries:
            libraries[path.name] = _read_library(path)
            pending += filter(None, (_first_in(folders, name) for name in libraries[path.name].needed))
    return libraries


def _first_in(folders: Sequence[Path], name: str) -> Path | None:
    return next((folder / name for folder in folders if (folder / name).is_file()), None)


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

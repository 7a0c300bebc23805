"""The linking of bitcode, which the compiler leaves to hivmc: the wheel's libdevice, and that of custom operations."""

import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from ascend_matrix_plugin.host.contract import LIBDEVICE_PREFIX, Unsupported
from ascend_matrix_plugin.host.mlir.reader import read_module, unquoted
from ascend_matrix_plugin.shared.cache import Cache
from ascend_matrix_plugin.shared.observations import HostGap

_OPTION = "--link-aicore-bitcode="
# Plain, and in a wrapper.
_BITCODE_STARTS = (b"BC\xc0\xde", b"\xde\xc0\x17\x0b")


class LinkError(Exception):
    """hivmc would make no binary of the kernel."""


def named_files(options: Sequence[str]) -> list[Path]:
    """Raises `LinkError` for a file that is missing or no bitcode, whether or not the kernel needs it."""
    lists = (option.removeprefix(_OPTION) for option in options if option.startswith(_OPTION))
    files = list(dict.fromkeys(Path(name) for names in lists for name in names.split(",") if name))
    for file in files:
        if not file.is_file():
            raise LinkError(f"cannot link {file}: no such file")
        with file.open("rb") as content:
            if content.read(4) not in _BITCODE_STARTS:
                raise LinkError(f"cannot link {file}: it is not LLVM bitcode")
    return files


def needed_files(hivm: str, files: Sequence[Path], built_in: Sequence[Path], cache: Cache) -> list[Path]:
    """Copies of those of `files` that the kernel calls into. Raises `LinkError` for a function that no file has."""
    callees = _callees(hivm)
    if not callees:
        return []
    # Imported late: few kernels call a linked function.
    from ascend_matrix_plugin.host.library.bitcode import Bitcode, symbol_of

    libraries, homes = [Bitcode(file, cache) for file in (*built_in, *files)], set()
    for symbol in map(symbol_of, callees):
        try:
            home = next((library.path for library in libraries if library.heading(symbol)), None)
        except Unsupported as unread:
            raise HostGap(str(unread)) from None
        if home is None:
            searched = ", ".join(file.name for file in files) or "nothing"
            raise LinkError(f"undefined symbol: {symbol}, with {searched} linked")
        homes.add(home)
    return [_kept(file, cache) for file in files if file in homes]


def _callees(hivm: str) -> list[str]:
    if f"callee = @{LIBDEVICE_PREFIX}" not in hivm and '"hivm.hir.custom' not in hivm:
        return []
    try:
        ops = list(read_module(hivm).walk())
    except Unsupported as unread:
        raise HostGap(f"the linking of {unread}") from None
    called = [unquoted(op.attributes["callee"]) for op in ops if op.name == "func.call"]
    # A custom operation without a symbol is one of the compiler's own.
    custom = [op.attributes["symbol"] for op in ops if op.name.startswith("custom") and "symbol" in op.attributes]
    return sorted({*(name for name in called if name.startswith(LIBDEVICE_PREFIX)), *custom})


def _kept(file: Path, cache: Cache) -> Path:
    """A binary holds the code that was linked into it, whatever becomes of the file."""
    copy = cache.folder / "linked" / cache.file_digest(file) / file.name
    if not copy.exists():
        copy.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=copy.parent, delete=False) as draft:
            shutil.copyfile(file, draft.name)
        Path(draft.name).replace(copy)
    return copy

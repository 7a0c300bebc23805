"""Everything that differs between triton-ascend releases. The runner imports it too, so it imports no stack."""

import functools
import importlib
import inspect
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

BLOCKS_PARALLEL = "TRITON_ALL_BLOCKS_PARALLEL"
LINK_LIBDEVICE = "TRITON_ENABLE_LIBDEVICE"

COMPILER = "bishengir-compile"
# What all-blocks-parallel adds to the compiler's command line, where it has an effect.
BLOCK_LOOP_OPTION = "--enable-auto-blockify-loop"
# A release expects one of these from the compiler, depending on what the compiler's help text says.
KERNEL_OBJECTS = ("kernel.o", "kernel_reloc.o")


class UnknownRelease(Exception):
    """The installed Triton is not a triton-ascend that the host executor can attach to."""


def rank(version: str) -> tuple[int, ...]:
    """Order versions without `packaging`. A development build counts as the release that it leads to."""
    found = re.match(r"(\d+)\.(\d+)(?:\.(\d+))?(?:rc(\d+))?", version)
    if not found:
        raise ValueError(f"{version!r} is not a triton-ascend version")
    return int(found[1]), int(found[2]), int(found[3] or 0), int(found[4] or 1_000)


@dataclass(frozen=True)
class Flags:
    """How one release must be told about the built-in variants. A value of None unsets the variable."""

    always: dict[str, str | None] = field(default_factory=dict)
    blocks_parallel_off: str | None = None
    blocks_parallel_by_default: bool = False
    links_libdevice: bool = False


def flags(version: str) -> Flags:
    release = rank(version)
    if release >= rank("3.2.1"):
        return Flags(blocks_parallel_off="0", blocks_parallel_by_default=release >= rank("3.2.2"), links_libdevice=True)
    if release == rank("3.2.0rc4"):
        # It also adds --target to the compiler's command line, so every variant needs it to stay comparable.
        return Flags(always={"ENABLE_UNPUBLISHED_FEATURE": "1"})
    return Flags(always={"ENABLE_UNPUBLISHED_FEATURE": None})


def needs_upstream_triton(version: str) -> bool:
    """From 3.2.1 the wheel is laid over upstream triton; before, the two must never meet."""
    return rank(version) >= rank("3.2.1")


def on_vendor_index_only(version: str) -> bool:
    return rank(version) >= rank("3.2.1")


@dataclass(frozen=True)
class Seam:
    """The few names in triton-ascend's compiler module that the host executor replaces."""

    # Triton loads a backend's files by path, so this may not be the namespace that `import` gives.
    namespace: dict[str, Any]
    utils_class: Any
    # What `load_binary` returns after its two handles: registers, spills and, from Triton 3.4, the most threads.
    kernel_statistics: tuple[int, ...]

    def attach(self, *, utils: object, processes: object, compiler_bin: Path | None, lowering_bin: Path) -> None:
        names = self.namespace
        names["subprocess"] = processes
        # The class needs CANN. The compiler, the language extensions and users' own code all call it.
        self.utils_class.__new__ = lambda cls: utils
        # From 3.2.1 the lookups also return an environment, and prefer a compiler that the wheel carries.
        with_environment = "_get_bishengir_opt_path" in names or "get_libdevice" in names
        bundled = Path(names["__file__"]).parent / "bishengir" / "bin"
        folder = bundled if (bundled / COMPILER).exists() else compiler_bin or lowering_bin

        def locate(tool: Path) -> Any:
            return lambda: (os.fspath(tool), dict(os.environ)) if with_environment else os.fspath(tool)

        names["_get_bishengir_opt_path"] = locate(folder / "bishengir-opt")
        names["_get_npucompiler_path"] = locate(folder / COMPILER)
        for name in ("_check_bishengir_api_change", "_check_bishengir_is_regbased"):
            if name in names:
                # These read the compiler's help text, for every kernel anew.
                names[name].__globals__["_get_npucompiler_path"] = names["_get_npucompiler_path"]
                names[name] = functools.cache(names[name])


def find_seam() -> Seam:
    advice = "Install triton-ascend 3.2.0rc2 or later or, if this one is newer than ascend-matrix, upgrade that."
    try:
        backends = importlib.import_module("triton.backends").backends
        compiled_kernel = importlib.import_module("triton.compiler").CompiledKernel
    except ImportError as error:
        raise UnknownRelease(f"triton-ascend cannot be imported: {error}. {advice}") from error
    # rc2 names its backend after the vendor.
    name = next((name for name in ("ascend", "huawei") if name in backends), None)
    if name is None:
        raise UnknownRelease(f"The installed Triton has no Ascend backend, only {sorted(backends)}. {advice}")
    namespace = backends[name].compiler.add_stages.__globals__
    utils_class = getattr(importlib.import_module(f"triton.backends.{name}.driver"), "NPUUtils", None)
    needed = ("subprocess", "_get_npucompiler_path", "linalg_to_bin_enable_npu_compile")
    missing = [start for start in needed if not any(present.startswith(start) for present in namespace)]
    missing += [] if utils_class else ["NPUUtils"]
    if missing:
        raise UnknownRelease(
            f"The backend in {Path(namespace['__file__']).parent} lacks {', '.join(missing)}. {advice}"
        )
    limits_threads = "n_max_threads" in inspect.getsource(compiled_kernel._init_handles)
    return Seam(namespace, utils_class, (0, 0, 1 << 20) if limits_threads else (0, 0))


def runtime_arguments(source: Any) -> dict[str, int]:
    """The arguments that were not compiled into a kernel, with their places among those that its launcher is given."""
    names = source.fn.arg_names if hasattr(source, "fn") else {}

    def name(key: Any) -> str:
        # A key is a name, a position or, from Triton 3.3, a path of positions.
        key = key[0] if isinstance(key, tuple) else key
        return str(names[key] if names and isinstance(key, int) else key)

    constants = set(map(name, getattr(source, "constants", ())))
    return {
        name(key): position
        for position, (key, kind) in enumerate(source.signature.items())
        if kind != "constexpr" and name(key) not in constants
    }

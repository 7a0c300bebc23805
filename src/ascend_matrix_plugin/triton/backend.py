"""Finds triton-ascend's backend in the Triton that is installed, asks it about itself, and attaches to it."""

import functools
import importlib
import inspect
import os
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from ascend_matrix_plugin.shared.releases import BLOCKS_PARALLEL, COMPILER, LINK_LIBDEVICE, Flags
from ascend_matrix_plugin.shared.variables import with_variables


class UnknownRelease(Exception):
    """The installed Triton is not a triton-ascend that the host executor can attach to."""

    def __init__(self, what: str) -> None:
        advice = "Install triton-ascend 3.2.0rc2 or later or, if this one is newer than ascend-matrix, upgrade that."
        super().__init__(f"{what}. {advice}")


@dataclass(frozen=True)
class Backend:
    """The global names of its modules."""

    folder: Path
    compiler: dict[str, Any]
    # Up to Triton 3.2, a backend's files are loaded by path, so that an `import` makes a second copy of each.
    drivers: tuple[dict[str, Any], ...]
    utils: dict[str, Any]


def find_backend() -> Backend:
    try:
        backends = importlib.import_module("triton.backends").backends
        target = importlib.import_module("triton.backends.compiler").GPUTarget("npu", "", 0)
    except ImportError as error:
        raise UnknownRelease(f"triton-ascend cannot be imported: {error}") from error
    name = next((name for name, backend in backends.items() if backend.compiler.supports_target(target)), None)
    if name is None:
        raise UnknownRelease(f"The installed Triton has no Ascend backend, only {sorted(backends)}")
    compiler, loaded = backends[name].compiler.add_stages.__globals__, backends[name].driver.__init__.__globals__
    try:
        driver, utils = (
            vars(importlib.import_module(f"triton.backends.{name}.{part}")) for part in ("driver", "utils")
        )
    except ImportError as error:
        raise UnknownRelease(f"The Ascend backend cannot be imported: {error}") from error
    return Backend(
        Path(compiler["__file__"]).parent, compiler, (driver,) if driver is loaded else (driver, loaded), utils
    )


_LOOKUP = "_get_npucompiler_path"


class Seam:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        needed = ("subprocess", _LOOKUP, "linalg_to_bin_enable_npu_compile")
        missing = [start for start in needed if not any(name.startswith(start) for name in backend.compiler)]
        missing += [name for name in ("NPUUtils", "NPULauncher", "NPUDriver") if name not in backend.drivers[0]]
        if missing:
            raise UnknownRelease(f"The backend in {backend.folder} lacks {', '.join(missing)}")
        self.driver_class = backend.drivers[0]["NPUDriver"]

    @property
    def kernel_statistics(self) -> tuple[int, ...]:
        """What `load_binary` returns after its two handles: registers, spills and, from Triton 3.4, most threads."""
        compiled_kernel = importlib.import_module("triton.compiler").CompiledKernel
        return (0, 0, 1 << 20) if "n_max_threads" in inspect.getsource(compiled_kernel._init_handles) else (0, 0)

    def use_compiler(self, public: Path | None, lowering_bin: Path) -> Path | None:
        """Have the release choose between the `public` compiler and one in its wheel. Returns that one's folder."""
        names, offered = self._backend.compiler, public or lowering_bin
        with with_variables({"PATH": os.fspath(offered)}):
            answer = names[_LOOKUP]()
        # Later releases also return the environment to run it in.
        with_environment = isinstance(answer, tuple)
        folder = Path(answer[0] if with_environment else answer).parent
        carried = folder.resolve().is_relative_to(self._backend.folder.resolve())

        def locate(tool: str) -> Any:
            path = os.fspath((folder if carried else offered) / tool)
            return (path, dict(os.environ)) if with_environment else path

        for namespace in (names, self._backend.utils):
            namespace[_LOOKUP] = functools.partial(locate, COMPILER)
            namespace["_get_bishengir_opt_path"] = functools.partial(locate, "bishengir-opt")
        for name in [name for name in names if name.startswith("_check_bishengir_")]:
            # These read the compiler's help text, for every kernel anew.
            names[name] = functools.cache(names[name])
        return folder if carried else public

    def use_processes(self, processes: object) -> None:
        """`processes` takes the place of the `subprocess` module, through which the release runs the compiler."""
        self._backend.compiler["subprocess"] = processes

    def do_without_cann(self, refuse: Callable[[str], Exception]) -> None:
        """Answer what the release asks of CANN's files. What we cannot answer is our gap, and no fault of CANN's."""

        def no_folder() -> Path:
            raise refuse(f"triton-ascend's {inspect.stack(0)[1].function}(), which reads CANN's files")

        for names in (self._backend.compiler, self._backend.utils, *self._backend.drivers):
            answers = {
                "_get_ascend_path": no_folder,
                # Only a cache key. Ours already hold the compiler.
                "get_cann_version_file_hash": lambda: "host",
                # C++ for the launcher, which the host does not build.
                "extract_device_print_code_from_cann": str,
            }
            names.update({name: answer for name, answer in answers.items() if name in names})

    def use_helper(self, helper: object) -> Any:
        """Returns the release's own `NPUUtils`, with `helper` in the place of the C++ that it would build."""
        utils = object.__new__(self._backend.drivers[0]["NPUUtils"])
        vars(utils).update(npu_utils_mod=helper, get_so_path=str)
        for names in self._backend.drivers:
            names["NPUUtils"].__new__ = lambda cls: utils
            names["NPUUtils"].__init__ = lambda self: None
        return utils

    def use_launcher_builder(self, build: Callable[[str], Path]) -> Any:
        """`build` gets each launcher's C++, and names the module to load for it. Returns the release's launcher class.

        Returns None for a release that writes no C++ for each kernel.
        """
        names = self._backend.drivers[0]
        if "make_npu_launcher_stub" not in names:
            return None

        def stub(*given: object) -> str:
            # Some releases pass a header first.
            return os.fspath(build([text for text in given if isinstance(text, str)][-1]))

        names["make_npu_launcher_stub"] = stub
        return names["NPULauncher"]


def find_seam() -> Seam:
    return Seam(find_backend())


def note_flags(folder: Path) -> None:
    """Leave in `folder` what the release makes of the variants' variables, which is not always what their names say."""
    try:
        backend = find_backend()
        # A cached answer would outlive the change of the variable.
        enabled = inspect.unwrap(backend.utils["_is_auto_map_parallel_blocks_enabled"])
    except (UnknownRelease, KeyError):
        return
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        now = enabled()
        with with_variables({BLOCKS_PARALLEL: None}):
            by_default = enabled()
    read = re.compile(rf"(?:getenv|environ)\b[^\n]*\b{LINK_LIBDEVICE}\b".encode())
    reads_libdevice = any(read.search(file.read_bytes()) for file in backend.folder.glob("*.py"))
    Flags(blocks_parallel=now, blocks_parallel_by_default=by_default, reads_libdevice=reads_libdevice).write(folder)


def lock_header_builds() -> None:
    """Keep workers from writing the precompiled header at once. 3.2.0 takes no lock, and g++ then crashes."""
    for names in find_backend().drivers:
        if "_precompile_npu_ext" in names:
            names["make_npu_launcher_stub"] = _first_under_lock(names["make_npu_launcher_stub"])


def _first_under_lock(build: Callable[..., Any]) -> Callable[..., Any]:
    """Once a process has built one launcher on a header, the header is whole, and the others need not queue."""
    whole = set()

    def locked(header: str, *args: Any, **kwargs: Any) -> Any:
        cache = Path(os.environ["TRITON_CACHE_DIR"])
        if (cache, header) in whole:
            return build(header, *args, **kwargs)
        cache.mkdir(parents=True, exist_ok=True)
        with FileLock(cache / "header.lock"):
            launcher = build(header, *args, **kwargs)
        whole.add((cache, header))
        return launcher

    return locked

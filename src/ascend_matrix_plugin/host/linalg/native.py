"""Builds a kernel's native code, or finds it in the cache, and loads it."""

import base64
import ctypes
import itertools
import subprocess
import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import llvmlite
from llvmlite import binding

from ascend_matrix_plugin.host import mlir
from ascend_matrix_plugin.host.contract import Unsupported
from ascend_matrix_plugin.shared.cache import Cache, digest, source_digest
from ascend_matrix_plugin.shared.observations import ExecutorFault

from .abi import ENTRY_POINT, Interface

_RUN = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)


@dataclass(frozen=True)
class NativeKernel:
    interface: Interface
    run: Any
    # The code is unloaded with it.
    library: Any


class Loader:
    def __init__(self, cache: Cache, lowering_tool: Path) -> None:
        binding.initialize_native_target()
        binding.initialize_native_asmprinter()
        self._cache, self._tool = cache, lowering_tool
        self._cpu = binding.get_process_triple(), binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten()
        # The default linker maps code and constants apart, and aborts once they are 2 GiB from each other.
        self._jit = binding.create_lljit_compiler(use_jit_link=True, suppress_errors=True)
        self._numbers = itertools.count()

    def load(self, linalg: str) -> NativeKernel:
        ours = source_digest(sys.modules[__package__], mlir)
        key = digest(linalg, ours, llvmlite.__version__, self._cpu, self._cache.file_digest(self._tool))
        built = self._cache.fetch("native", key, lambda: self._build(linalg))
        if "gap" in built:
            raise Unsupported(built["gap"])
        linker = binding.JITLibraryBuilder().add_object_img(base64.b64decode(built["object"]))
        try:
            # Linking fails on a symbol that this process lacks, where calling it would crash.
            library = linker.add_current_process().export_symbol(ENTRY_POINT).link(self._jit, str(next(self._numbers)))
        except RuntimeError as error:
            raise Unsupported(f"a kernel that does not link: {error}") from error
        return NativeKernel(Interface(**built["interface"]), _RUN(library[ENTRY_POINT]), library)

    def _build(self, linalg: str) -> dict[str, Any]:
        from .kernel import compile_kernel

        printing = ["--mlir-print-op-generic", "--mlir-print-local-scope", "--allow-unregistered-dialect"]
        command = [str(self._tool), "--lower-affine", "--mlir-disable-threading", *printing]
        done = subprocess.run(command, input=linalg, capture_output=True, encoding="utf-8", errors="replace")
        if done.returncode:
            reason = done.stderr.strip().partition("\n")[0] or f"exit status {done.returncode}"
            raise Unsupported(f"IR that {self._tool.name} does not read ({reason})")
        try:
            machine_code, interface = compile_kernel(done.stdout, *self._cpu)
        except Unsupported as missing:
            return {"gap": str(missing)}
        except Exception as error:
            raise ExecutorFault(f"the code generator of the linalg executor raised {error!r}") from error
        return {"object": base64.b64encode(machine_code).decode(), "interface": asdict(interface)}

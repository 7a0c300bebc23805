"""Answers triton-ascend's calls of the Ascend compiler, and keeps the compiler's output as the kernel's binary."""

import os
import re
import signal
import subprocess
from pathlib import Path
from typing import Any

from ascend_matrix_plugin.host import mlir
from ascend_matrix_plugin.host.compiler import invocation, linking, summary
from ascend_matrix_plugin.host.contract import Kernel
from ascend_matrix_plugin.shared.cache import Cache, digest, source_digest
from ascend_matrix_plugin.shared.chips import is_950
from ascend_matrix_plugin.shared.observations import HostGap
from ascend_matrix_plugin.shared.releases import BLOCK_LOOP_OPTION, COMPILER, KERNEL_OBJECTS

_ADAPTER = "triton-adapter-opt"
# The public compilers have no symbols, so a frame is only an address.
_STACK_FRAME = re.compile(r"^ *#?\d+ .*0x[0-9a-f]{8}.*\n?", re.MULTILINE)
# 1.0.0 accepts the first names of the 950, but has no figures for it, and plans for a 910B's buffers.
_UNKNOWN_CHIP = re.compile(r'"AI_CORE_COUNT"(?:,| =) -1')


class Refusal(subprocess.CalledProcessError):
    """The compiler did not accept this IR."""

    linalg: str

    def of(self, linalg: str) -> "Refusal":
        self.linalg = linalg
        return self


class AscendCompiler:
    """Takes the place of the `subprocess` module in triton-ascend's compiler, and passes other commands on."""

    def __init__(self, cache: Cache, present: bool) -> None:
        self._cache, self._present = cache, present

    def __getattr__(self, name: str) -> Any:
        return getattr(subprocess, name)

    def run(self, command: list[str], **how: Any) -> "subprocess.CompletedProcess[Any]":
        name = Path(command[0]).name
        if name == _ADAPTER and how.get("check") and "--mlir-print-debuginfo" not in command:
            return self._lower(command, how)
        return self._compile(command) if name == COMPILER else subprocess.run(command, **how)

    def _lower(self, command: list[str], how: dict[str, Any]) -> "subprocess.CompletedProcess[bytes]":
        """The step from TTIR to linalg depends on its input alone, which variants and stacks share."""
        tool, source, options, output = _parts(command)

        def lowered() -> str:
            subprocess.run(command, **how)
            return output.read_text(encoding="utf-8")

        key = digest(source, options, self._cache.file_digest(Path(tool)))
        output.write_text(self._cache.fetch("lowered", key, lowered), encoding="utf-8")
        return subprocess.CompletedProcess(command, 0, b"", b"")

    def _compile(self, command: list[str]) -> "subprocess.CompletedProcess[bytes]":
        tool, linalg, options, output = _parts(command)
        portable = [re.sub(r"(?<=[=,])/[^,]*/", "", option) for option in options]
        result = self._result(tool, linalg, options, portable) if self._present else _UNCHECKED
        stdout, stderr, hivm = result["stdout"].encode(), result["stderr"].encode(), result["hivm"]
        shown = [COMPILER, "kernel.mlir", *portable, "-o", "kernel"]
        if result["status"]:
            raise Refusal(result["status"], shown, stdout, stderr).of(linalg)
        if hivm and _UNKNOWN_CHIP.search(hivm):
            raise HostGap("code for a chip whose cores this compiler does not know")
        named = re.search(r"\.func (?:public )?@([\w$.]+)", linalg)
        code, ub_bits = self._summary(hivm) if hivm else (digest(linalg), None)
        library = Path(tool).resolve().parent / (result.get("library") or "")
        # The cube's library lies beside the vector core's.
        both = (library, library.with_name(library.name.replace(".aiv.", ".aic.")))
        built_in = [file.resolve() for file in both if file.is_file()]
        try:
            files = linking.named_files(options)
            # The last stage for a 950 has libraries that we cannot see.
            resolves = built_in and not any(is_950(option.removeprefix("--target=")) for option in options)
            linked = linking.needed_files(hivm, files, built_in, self._cache) if resolves else []
        except linking.LinkError as error:
            raise Refusal(1, shown, stdout, f"error: {error}\n".encode()).of(linalg) from None
        libraries = [(os.fspath(file), self._cache.file_digest(file)) for file in (*built_in, *linked)]
        accepted = Kernel(
            name=named[1] if named else "kernel",
            linalg=linalg,
            hivm=hivm,
            command=" ".join(shown) if hivm else "",
            calls=result["calls"] if libraries else None,
            libraries=libraries,
            cache=os.fspath(self._cache.folder),
            linked=[file.name for file in linked],
            digest=digest(code, [one for _, one in libraries[len(built_in) :]]) if linked else code,
            ub_bits=ub_bits,
            loops_over_blocks=BLOCK_LOOP_OPTION in command,
        )
        for name in KERNEL_OBJECTS:
            (output.parent / name).write_bytes(accepted.to_bytes())
        return subprocess.CompletedProcess(command, 0, stdout, stderr)

    def _result(self, tool: str, linalg: str, options: list[str], portable: list[str]) -> Any:
        """1.0.0 places buffers at random, so only this cache makes its output repeat."""
        same = self._cache.file_digest(Path(tool)), source_digest(invocation)

        def compiled() -> Any:
            target = [option for option in options if option.startswith("--target=")]
            traits = self._cache.fetch("tools", digest(same, target), lambda: invocation.traits_of(tool, target))
            try:
                result = invocation.compile_linalg(tool, linalg, options, **traits)
            except subprocess.CalledProcessError as died:
                # A lack of memory ends it with another signal, and says nothing about the kernel.
                if died.returncode != -signal.SIGSEGV:
                    raise
                return _UNCHECKED | {"status": died.returncode, "stderr": _STACK_FRAME.sub("", died.stderr.decode())}
            if -result["status"] in (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
                # It was stopped from outside, whatever it had said of the kernel by then.
                raise subprocess.CalledProcessError(result["status"], [tool, *options], b"", result["stderr"].encode())
            return result

        return self._cache.fetch("compiled", digest(linalg, portable, same), compiled)

    def _summary(self, hivm: str) -> Any:
        key = digest(hivm, source_digest(summary, mlir))
        return self._cache.fetch("summaries", key, lambda: summary.summarise(hivm))


_UNCHECKED: dict[str, Any] = {"status": 0, "stdout": "", "stderr": "", "hivm": None}


def _parts(command: list[str]) -> tuple[str, str, list[str], Path]:
    """The tool, the text of its input, its options and the path of its output."""
    tool, source, *options = command
    output = Path(options.pop(options.index("-o") + 1))
    options.remove("-o")
    return tool, Path(source).read_text(encoding="utf-8"), options, output

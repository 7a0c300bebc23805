"""Runs the Ascend compiler on the command line that triton-ascend built, up to the last stage, which only CANN has."""

import json
import os
import re
import subprocess
import tempfile
from dataclasses import asdict, dataclass
from math import prod
from pathlib import Path
from typing import Any

from ...releases import BLOCK_LOOP_OPTION, COMPILER, KERNEL_OBJECTS
from ..cache import Cache, digest, source_digest

# Takes the place of the last stage, and keeps the final HIVM IR that it is given.
_HIVMC = """#!/bin/sh
if [ "$1" = --version ]; then echo "hivmc 0.1.0"; else cp "$1" "$(dirname "$0")/final.mlir"; fi
"""
_LDEXP = "@__hmf_ldexp"
_LDEXP_PROBE = """
func.func private @__hmf_ldexpf(f32, f32) -> f32
func.func @probe(%x: tensor<8xf32>, %n: tensor<8xf32>) -> tensor<8xf32> {
  %y = linalg.map {func.call {callee = @__hmf_ldexpf}} ins(%x, %n : tensor<8xf32>, tensor<8xf32>)
    outs(%x : tensor<8xf32>)
  return %y : tensor<8xf32>
}
"""
_UB_BUFFER = re.compile(
    r"pointer_cast\((?P<offsets>[^)]*)\) : memref<(?P<shape>(?:\d+x)*)[a-z]+(?P<bits>\d+)\w*, #hivm.address_space<ub>>"
)


@dataclass(frozen=True, kw_only=True)
class Accepted:
    """A kernel that the stack compiled. It takes the place of the device binary in Triton's cache."""

    name: str
    linalg: str
    digest: str
    ub_bits: int | None
    # Each core loops over blocks, so there may be more than the runtime's limit, and they run in no set order.
    loops_over_blocks: bool

    def to_bytes(self) -> bytes:
        return json.dumps(asdict(self)).encode()

    @classmethod
    def from_bytes(cls, binary: bytes) -> "Accepted":
        return cls(**json.loads(binary))


class AscendCompiler:
    """Takes the place of the `subprocess` module in triton-ascend's compiler, and passes other commands on."""

    def __init__(self, cache: Cache, present: bool) -> None:
        self._cache, self._present = cache, present

    def __getattr__(self, name: str) -> Any:
        return getattr(subprocess, name)

    def run(self, command: list[str], **how: Any) -> "subprocess.CompletedProcess[Any]":
        if Path(command[0]).name != COMPILER:
            return subprocess.run(command, **how)
        tool, source, *options = command
        output = Path(options.pop(options.index("-o") + 1))
        options.remove("-o")
        linalg = Path(source).read_text(encoding="utf-8")
        portable = [re.sub(r"(?<=[=,])/[^,]*/", "", option) for option in options]
        result = {"status": 0, "stdout": "", "stderr": "", "digest": digest(linalg, portable), "ub_bits": None}
        if self._present:
            key = digest(result["digest"], self._cache.file_digest(Path(tool)), source_digest("compiler/*.py"))
            result = self._cache.fetch("compiled", key, lambda: _compile(tool, linalg, options, portable))
            if _LDEXP in linalg and self._ldexp_multiplies(Path(tool).with_name("bishengir-opt")):
                linalg = linalg.replace(_LDEXP, "@__hmf_product")
        return _finish(command, result, linalg, output.parent)

    def _ldexp_multiplies(self, optimiser: Path) -> bool:
        """Releases before 1.2.0 compile ldexp(x, n) to x * n. The kernel must then be as wrong here as on the chip."""

        def probe() -> bool:
            command = [os.fspath(optimiser), "--convert-linalg-to-hfusion", "--hfusion-normalize-ops"]
            return "<exp" not in subprocess.check_output(command, input=_LDEXP_PROBE, text=True)

        return bool(self._cache.fetch("tools", digest(_LDEXP_PROBE, self._cache.file_digest(optimiser)), probe))


def _finish(command: list[str], result: Any, linalg: str, folder: Path) -> "subprocess.CompletedProcess[bytes]":
    done = subprocess.CompletedProcess(command, result["status"], result["stdout"].encode(), result["stderr"].encode())
    done.check_returncode()
    named = re.search(r"\.func (?:public )?@([\w$.]+)", linalg)
    accepted = Accepted(
        name=named[1] if named else "kernel",
        linalg=linalg,
        digest=result["digest"],
        ub_bits=result["ub_bits"],
        loops_over_blocks=BLOCK_LOOP_OPTION in command,
    )
    for name in KERNEL_OBJECTS:
        (folder / name).write_bytes(accepted.to_bytes())
    return done


def _compile(tool: str, linalg: str, options: list[str], portable: list[str]) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "kernel.mlir").write_text(linalg, encoding="utf-8")
        for last_stage in ("hivmc", "hivmc-a5"):
            (folder / last_stage).write_text(_HIVMC, encoding="utf-8")
            (folder / last_stage).chmod(0o755)
        path = os.pathsep.join([name, os.fspath(Path(tool).parent), os.defpath])
        environment = {**os.environ, "PATH": path, "BISHENG_INSTALL_PATH": name, "TMPDIR": name}
        command = [tool, "kernel.mlir", *options, "-o", "kernel"]
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, errors="replace")
        if done.returncode and "loc(" not in done.stderr:
            # It names no place in the kernel, so the cause may be the machine's, and must not be cached.
            raise subprocess.CalledProcessError(done.returncode, command, done.stdout.encode(), done.stderr.encode())
        final = "" if done.returncode else (folder / "final.mlir").read_text(encoding="utf-8")
    # Libraries are linked by the last stage, so they do not show in the IR.
    linked = [option for option in portable if option.startswith("--link")]
    return {
        "status": done.returncode,
        "stdout": done.stdout,
        "stderr": done.stderr,
        "digest": digest(final, linked),
        "ub_bits": _ub_bits(final),
    }


def _ub_bits(hivm: str) -> int | None:
    """Where the compiler's plan for the unified buffer ends. It places each buffer at constant byte offsets."""
    ends = [
        8 * int(offset) + int(buffer["bits"]) * prod(map(int, buffer["shape"].split("x")[:-1]))
        for buffer in _UB_BUFFER.finditer(hivm)
        for offset in re.findall(r"%c(\d+)_i64", buffer["offsets"])
    ]
    return max(ends, default=None)

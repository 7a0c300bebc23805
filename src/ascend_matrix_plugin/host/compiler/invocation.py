"""One run of the Ascend compiler, up to its last stage, which only CANN has. Cached results are keyed by this file."""

import os
import re
import subprocess
import tempfile
from pathlib import Path
from typing import Any

# Takes the place of the last stage, and keeps the IR that it is given.
_HIVMC = """#!/bin/sh
if [ "$1" = --version ]; then echo "hivmc 0.1.0"; else exec cp "$1" "${0%/*}/final.mlir"; fi
"""
_GENERIC_FORM = ("--mlir-print-op-generic", "--mlir-print-local-scope")
# After 1.0.0 the last stage is given calls of the template library, so we take the operations just before that.
_DUMP_OPTION, _LAST_PASS = "--mlir-print-ir-before=", "convert-hivm-to-std"
_DUMP = re.compile(r"// -----// IR Dump Before [^\n]*\n(.*?^\}\)[^\n]*\n)\n*", re.DOTALL | re.MULTILINE)


def can_dump(tool: str) -> bool:
    return _DUMP_OPTION in subprocess.run([tool, "--help"], capture_output=True, text=True, errors="replace").stdout


def compile_linalg(tool: str, linalg: str, options: list[str], dumping: bool) -> dict[str, Any]:
    printing = [*_GENERIC_FORM, *([_DUMP_OPTION + _LAST_PASS] if dumping else [])]
    printing += ["--mlir-print-debuginfo"] if " loc(" in linalg else []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "kernel.mlir").write_text(linalg, encoding="utf-8")
        for last_stage in ("hivmc", "hivmc-a5"):
            (folder / last_stage).write_text(_HIVMC, encoding="utf-8")
            (folder / last_stage).chmod(0o755)
        path = os.pathsep.join([name, os.fspath(Path(tool).parent), os.defpath])
        environment = {**os.environ, "PATH": path, "BISHENG_INSTALL_PATH": name, "TMPDIR": name}
        command = [tool, "kernel.mlir", *options, *printing, "-o", "kernel"]
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, errors="replace")
        dumps, stderr = _DUMP.findall(done.stderr), _DUMP.sub("", done.stderr)
        if done.returncode and "loc(" not in stderr:
            # It names no place in the kernel, so the cause may be the machine's, and must not be cached.
            raise subprocess.CalledProcessError(done.returncode, command, done.stdout.encode(), stderr.encode())
        # The compiler may try several times, and its last attempt is the one that it hands on.
        hivm = None if done.returncode else dumps[-1] if dumps else (folder / "final.mlir").read_text(encoding="utf-8")
    return {"status": done.returncode, "stdout": done.stdout, "stderr": stderr, "hivm": hivm}

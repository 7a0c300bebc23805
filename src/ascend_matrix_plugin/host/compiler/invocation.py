"""One run of the Ascend compiler, up to its last stage, which only CANN has. Cached results are keyed by this file."""

import os
import re
import subprocess
import tempfile
from pathlib import Path
from typing import Any

# Takes the place of the last stage, and keeps the IR that it is given. The compiler reads a version only from a line
# with a commit and a date, and without one it leaves out its passes for locks.
_HIVMC = """#!/bin/sh
if [ "$1" = --version ]; then echo "hivmc VERSION (000000 2026-01-01)"; else exec cp "$1" "${0%/*}/final.mlir"; fi
"""
# The hivmc that CANN ships beside a compiler, by the first compiler to have it. Compiler 1.0.0 calls itself 0.1.0.
_HIVMC_SINCE = {(0, 0): "0.1.0", (1, 1): "0.2.0", (1, 2): "0.3.0"}
_OWN_VERSION = re.compile(r"bishengir-compile (?:version )?(\d+)\.(\d+)")
_GENERIC_FORM = ("--mlir-print-op-generic", "--mlir-print-local-scope")
# After 1.0.0 the last stage is given calls of the template library, so we also take the operations just before that.
_DUMP_OPTION, _LAST_PASS = "--mlir-print-ir-before=", "convert-hivm-to-std"
_DUMP = re.compile(r"// -----// IR Dump Before [^\n]*\n(.*?^\}\)[^\n]*\n)\n*", re.DOTALL | re.MULTILINE)
_VECTOR_LIBRARY, _BITCODE = re.compile(r'#hivm\.aiv_bitcode<"([^"]+)">'), re.compile(r'(?<=_bitcode<)"[^"]*"')


def traits_of(tool: str, target: list[str]) -> dict[str, Any]:
    """The target matters, because the compiler hands a 950 to another program, which has other passes."""
    command = [tool, *target, _DUMP_OPTION + _LAST_PASS, "--version"]
    done = subprocess.run(command, env=_environment(tool), capture_output=True, text=True, errors="replace")
    if done.returncode < 0:
        done.check_returncode()
    found = _OWN_VERSION.search(done.stdout)
    version = (int(found[1]), int(found[2])) if found else max(_HIVMC_SINCE)
    hivmc = _HIVMC_SINCE[max(since for since in _HIVMC_SINCE if since <= version)]
    return {"dumping": _DUMP_OPTION.strip("-=") not in done.stderr, "hivmc": hivmc}


def _environment(tool: str, *first: str) -> dict[str, str]:
    folders = [*first, os.fspath(Path(tool).parent)]
    return {**os.environ, "PATH": os.pathsep.join([*folders, os.defpath]), "BISHENG_INSTALL_PATH": folders[0]}


def compile_linalg(tool: str, linalg: str, options: list[str], *, dumping: bool, hivmc: str) -> dict[str, Any]:
    printing = [*_GENERIC_FORM, *([_DUMP_OPTION + _LAST_PASS] if dumping else [])]
    printing += ["--mlir-print-debuginfo"] if " loc(" in linalg else []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "kernel.mlir").write_text(linalg, encoding="utf-8")
        for last_stage in ("hivmc", "hivmc-a5"):
            (folder / last_stage).write_text(_HIVMC.replace("VERSION", hivmc), encoding="utf-8")
            (folder / last_stage).chmod(0o755)
        environment = _environment(tool, name) | {"TMPDIR": name}
        command = [tool, "kernel.mlir", *options, *printing, "-o", "kernel"]
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, errors="replace")
        dumps, stderr = _DUMP.findall(done.stderr), _DUMP.sub("", done.stderr)
        if done.returncode and "loc(" not in stderr:
            # It names no place in the kernel, so the cause may be the machine's, and must not be cached.
            raise subprocess.CalledProcessError(done.returncode, command, done.stdout.encode(), stderr.encode())
        # The compiler may try several times, and its last attempt is the one that it hands on.
        last = None if done.returncode else (folder / "final.mlir").read_text(encoding="utf-8")
    result = {"status": done.returncode, "stdout": done.stdout, "stderr": stderr, "hivm": last}
    if last and dumps:
        # The result is kept by the tool's content, so it may not depend on where the tool lies.
        named = _VECTOR_LIBRARY.search(last)
        library = named and os.path.relpath(Path(named[1]).resolve(), Path(tool).resolve().parent)
        result |= {"hivm": dumps[-1], "calls": _BITCODE.sub('""', last), "library": library}
    return result

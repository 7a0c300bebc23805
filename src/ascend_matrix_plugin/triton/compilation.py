"""What one call of `triton.compile` made of a kernel, stage by stage, whether it ended well or not."""

import contextlib
import os
import re
import shlex
import subprocess
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from ascend_matrix_plugin.host.compiler.ascend_compiler import Refusal
from ascend_matrix_plugin.host.contract import Kernel
from ascend_matrix_plugin.shared.exceptions import causes, key_line, mark_not_compiled, text_of
from ascend_matrix_plugin.shared.observations import ExecutorFault
from ascend_matrix_plugin.shared.releases import COMPILER, note_call_of_libdevice

# By the ending of the file in Triton's cache.
_STAGES = {"ttir": "ttir", "ttadapter": "linalg"}
_MAX_TEXT = 300
_ADDRESS = re.compile(r" at 0x[0-9a-f]+")
_STDERR = 2
# MLIR ends with a line that only says that the pipeline failed.
_REASON = re.compile(r"^.*\berror: (?!Failures have been detected).*", re.MULTILINE)
_MOST_REASONS = 3
_OVERFLOW = re.compile(r"\b(\w+) overflow, requires (\d+) bits while (\d+) bits")
# By the compiler's names for them.
_MEMORIES = {"ub": "UB", "cbuf": "L1", "ca": "L0A", "cb": "L0B", "cc": "L0C"}


class Overflow(NamedTuple):
    memory: str
    needed: int
    capacity: int


@dataclass(frozen=True, kw_only=True)
class Compilation:
    stages: dict[str, str]
    # Why it was refused; None if it was not.
    refusal: str | None = None
    # On the host only.
    digest: str | None = None
    ub_bits: int | None = None
    linked: Sequence[str] = ()

    @property
    def overflow(self) -> Overflow | None:
        found = _OVERFLOW.search(self.refusal or "")
        return Overflow(_MEMORIES.get(found[1], found[1]), int(found[2]), int(found[3])) if found else None

    @classmethod
    def accepted(cls, compiled: Any) -> "Compilation":
        stages = {stage: compiled.asm[ending] for ending, stage in _STAGES.items() if ending in compiled.asm}
        if not compiled.kernel.startswith(b"{"):
            return cls(stages=stages, ub_bits=getattr(compiled.metadata, "required_ub_bits", None) or None)
        binary = Kernel.from_bytes(compiled.kernel)
        later = {"linalg": binary.linalg, "command": binary.command, "hivm": binary.hivm}
        stages |= {stage: text for stage, text in later.items() if text}
        return cls(stages=stages, digest=binary.digest, ub_bits=binary.ub_bits, linked=binary.linked)

    @classmethod
    def refused(cls, error: BaseException, kept: dict[str, Path]) -> "Compilation":
        stages = {stage: path.read_text(encoding="utf-8") for stage, path in kept.items()}
        errors = list(causes(error))
        for cause in errors:
            if isinstance(cause, subprocess.CalledProcessError) and Path(cause.cmd[0]).name == COMPILER:
                stages["command"] = _portable(cause.cmd)
            if isinstance(cause, Refusal):
                stages["linalg"] = cause.linalg
        return cls(stages=stages, refusal=key_line(errors)[:_MAX_TEXT])


def _portable(command: Sequence[Any]) -> str:
    """As it is run in a folder that holds the linalg IR in kernel.mlir."""
    tool, _source, *options = map(str, command)
    if "-o" in options:
        options[options.index("-o") + 1] = "kernel"
    options = [re.sub(r"(?<=[=,])/[^,]*/", "", option) for option in options]
    return shlex.join((Path(tool).name, "kernel.mlir", *options))


def _stage_of(errors: list[BaseException]) -> str:
    """By what failed. triton-ascend's own label names the step that it was in, even if its Python went wrong there."""
    for error in errors:
        if isinstance(error, subprocess.CalledProcessError):
            return "compiler" if Path(error.cmd[0]).name.startswith("bisheng") else "lowering"
    return "lowering" if text_of(errors[-1]).startswith("PassManager::run failed") else "frontend"


class _Kept(threading.local):
    """The stages that Triton has put in its cache during this compilation. A refusal does not say where they are."""

    def __init__(self) -> None:
        self.stages: dict[str, Path] = {}


_kept = _Kept()
# Compiles another source in the same way.
Compile = Callable[[Any], Any]
# Each is told the source, what became of it, the compiled kernel if there is one, and how it was compiled.
listeners: list[Callable[[Any, Compilation, Any, Compile], None]] = []


def at_each_launch(compiled: Any, note: Callable[[], None]) -> None:
    """A kernel is compiled once, and later tests launch it too."""
    describe = compiled.launch_metadata

    # Every way to launch a compiled kernel calls this, whichever cache it came from.
    def launch_metadata(*arguments: Any) -> Any:
        note()
        return describe(*arguments)

    compiled.launch_metadata = launch_metadata


def note_libdevice(events: Path, source: Any, compilation: Compilation, compiled: Any, again: Compile) -> None:
    """A listener. To link a library shows nothing of it, unless a kernel that calls into it is launched."""
    if any(name.startswith("libdevice") for name in compilation.linked):
        at_each_launch(compiled, lambda: note_call_of_libdevice(events))


def keep_stage(plain: Callable[..., Any], cache: Any, data: Any, filename: str, *more: Any, **named: Any) -> Any:
    path = plain(cache, data, filename, *more, **named)
    ending = filename.rpartition(".")[2]
    if ending in _STAGES:
        _kept.stages[_STAGES[ending]] = Path(path)
    return path


def compile_kernel(plain: Callable[..., Any], /, src: Any, *more: Any, **how: Any) -> Any:
    __tracebackhide__ = True

    def again(source: Any) -> Any:
        return plain(source, *more, **how)

    _kept.stages = {}
    stderr_before = os.fstat(_STDERR).st_size
    try:
        compiled = plain(src, *more, **how)
    except Exception as error:
        _add_native_reasons(error, stderr_before)
        refused = Compilation.refused(error, _kept.stages)
        mark_not_compiled(error, _stage_of(list(causes(error))), refused.overflow.memory if refused.overflow else None)
        _tell(src, lambda: refused, None, again)
        raise
    _tell(src, lambda: Compilation.accepted(compiled), compiled, again)
    return compiled


def _tell(source: Any, compilation: Callable[[], Compilation], compiled: Any, again: Compile) -> None:
    # A file of IR has no function.
    for listener in listeners if hasattr(source, "fn") else ():
        try:
            listener(source, compilation(), compiled, again)
        except OSError:
            raise
        except Exception as error:
            # It would otherwise read as the compiler's.
            raise ExecutorFault(f"noting a kernel failed with {error!r}") from error


def _add_native_reasons(error: Exception, start: int) -> None:
    """From 3.2.1 the passes run in this process. Their exception says that they failed, and only stderr says why."""
    *_, root = causes(error)
    # Without pytest's capture, stderr cannot be read back.
    with contextlib.suppress(OSError):
        reasons = _REASON.findall(os.pread(_STDERR, 1 << 20, start).decode(errors="replace"))
        if reasons and type(root) is RuntimeError:
            root.args = ("\n".join([str(root), *reasons[:_MOST_REASONS]]),)


def constant_keys(source: Any) -> dict[str, Any]:
    """For each `tl.constexpr` parameter, its key in `source.constants`: its name or, from Triton 3.3, its position."""
    parameters = (parameter for parameter in source.fn.params if parameter.is_constexpr)
    keys = ((parameter.name, key) for parameter in parameters for key in (parameter.name, (parameter.num,)))
    return {name: key for name, key in keys if key in source.constants}


def constants_of(source: Any) -> dict[str, str]:
    values = {name: str(source.constants[key]) for name, key in constant_keys(source).items()}
    return {name: _ADDRESS.sub("", value)[:_MAX_TEXT] for name, value in values.items()}

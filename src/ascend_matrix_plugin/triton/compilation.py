"""What one call of `triton.compile` made of a kernel, stage by stage, whether it ended well or not."""

import contextlib
import importlib
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ascend_matrix_plugin.host.compiler.ascend_compiler import Refusal
from ascend_matrix_plugin.host.contract import Kernel
from ascend_matrix_plugin.shared.exceptions import causes, key_line
from ascend_matrix_plugin.shared.releases import COMPILER

# By the ending of the file in Triton's cache.
_STAGES = {"ttir": "ttir", "ttadapter": "linalg"}
_MAX_TEXT = 300
_ADDRESS = re.compile(r" at 0x[0-9a-f]+")


@dataclass(frozen=True, kw_only=True)
class Compilation:
    stages: dict[str, str]
    # Why it was refused; None if it was not.
    refusal: str | None = None
    # On the host only.
    digest: str | None = None
    ub_bits: int | None = None

    @classmethod
    def accepted(cls, compiled: Any) -> "Compilation":
        stages = {stage: compiled.asm[ending] for ending, stage in _STAGES.items() if ending in compiled.asm}
        if not compiled.kernel.startswith(b"{"):
            return cls(stages=stages, ub_bits=getattr(compiled.metadata, "required_ub_bits", None) or None)
        binary = Kernel.from_bytes(compiled.kernel)
        later = {
            "linalg": binary.linalg,
            "command": binary.command,
            "hivm": binary.hivm,
        }
        stages |= {stage: text for stage, text in later.items() if text}
        return cls(stages=stages, digest=binary.digest, ub_bits=binary.ub_bits)

    @classmethod
    def refused(cls, error: BaseException, kept: dict[str, Path]) -> "Compilation":
        stages = {stage: path.read_text(encoding="utf-8") for stage, path in kept.items()}
        errors = list(causes(error))
        for cause in errors:
            command = getattr(cause, "cmd", None)
            if isinstance(command, list | tuple) and Path(command[0]).name == COMPILER:
                stages["command"] = _portable(command)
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


@contextlib.contextmanager
def kept_stages() -> Iterator[dict[str, Path]]:
    """The stages that Triton puts in its cache meanwhile. A refusal does not say where they are."""
    manager = importlib.import_module("triton.runtime.cache").FileCacheManager
    plain_put = manager.put
    kept: dict[str, Path] = {}

    def put(cache: Any, data: Any, filename: str, *more: Any, **named: Any) -> Any:
        path = plain_put(cache, data, filename, *more, **named)
        if stage := _STAGES.get(filename.rpartition(".")[2]):
            kept[stage] = Path(path)
        return path

    manager.put = put
    try:
        yield kept
    finally:
        manager.put = plain_put


def constant_keys(source: Any) -> dict[str, Any]:
    """For each `tl.constexpr` parameter, its key in `source.constants`: its name or, from Triton 3.3, its position."""
    parameters = (parameter for parameter in source.fn.params if parameter.is_constexpr)
    keys = ((parameter.name, key) for parameter in parameters for key in (parameter.name, (parameter.num,)))
    return {name: key for name, key in keys if key in source.constants}


def constants_of(source: Any) -> dict[str, str]:
    values = {name: str(source.constants[key]) for name, key in constant_keys(source).items()}
    return {name: _ADDRESS.sub("", value)[:_MAX_TEXT] for name, value in values.items()}

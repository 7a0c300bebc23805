"""Read from an exception what went wrong, and whose doing it was."""

import errno
import math
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from ascend_matrix_plugin.shared.observations import LaunchRefused
from ascend_matrix_plugin.shared.symptoms import Symptom
from ascend_matrix_plugin.shared.text import shortened

_MISSING_NAME = re.compile(
    r"No module named '(?P<module>triton\.[\w.]+)'|cannot import name '(?P<name>\w+)' from '(?P<source>triton[\w.]*)'"
    r"|module '(?P<owner>triton[\w.]*)' has no attribute '(?P<attribute>\w+)'"
)
_COMPILE_STEP = re.compile(r"/triton/(triton_patch/)?compiler/compiler\.py$")
_PLUMBING = re.compile(r"/(_pytest|pluggy|ascend_matrix_plugin|triton/runtime)/")
_DISK_FULL = os.strerror(errno.ENOSPC)
# A tool that ran out of room has often deleted its files by the time that we look.
_LITTLE_ROOM = 200_000_000
# What the resolver, urllib, urllib3 under requests, httpx and huggingface_hub raise when nothing answers.
_NO_DOWNLOAD = {"gaierror", "URLError", "MaxRetryError", "ConnectError", "ConnectTimeout", "LocalEntryNotFoundError"}
# The runtime's 507xxx codes are faults and timeouts of the chip. The sentence is torch_npu's, once its queue is dead.
CHIP_FAULT = re.compile(r"error code is:? ?507\d{3}|The Inner error is reported as above")
_NOT_COMPILED = "_ascend_matrix_not_compiled"
_MAX_KEY_LINE = 300
# The figures that a failed comparison may carry.
_COMPARED: dict[str, type] = {"worst_error": float, "digest": str}
_COMPARED |= dict.fromkeys(("wrong_values", "total_values", "non_finite_values", "overrun_bytes"), int)
# In the messages of torch.testing and numpy.testing.
_COUNTS = re.compile(r"Mismatched elements: (\d{1,18}) / (\d{1,18})")
_WORST = re.compile(
    r"(?:Greatest absolute|Max absolute|Absolute) difference(?: among violations)?: (nan|inf|\d+\.?\d*(?:e[-+]?\d+)?)"
)
_COMPILER_ERROR = re.compile(
    r"(?:\berror: (?!Failed to run \w+ pipeline)|Fail! Reason: |LLVM ERROR: )(\S.*?)(?: \(possible reason.*)?$",
    re.MULTILINE,
)


class DeviceFault(RuntimeError):
    """The chip or its runtime failed during this test, after which the process cannot be trusted."""


def causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__context__ if error.__cause__ is None else error.__cause__


def text_of(value: object) -> str:
    if isinstance(value, pytest.FixtureLookupError):
        return value.msg or f"there is no fixture or parameter named {value.argname!r}"
    try:
        return str(value)
    except Exception:
        return f"<{type(value).__name__} that cannot be printed>"


def mark_not_compiled(error: Exception, stage: str, full_memory: str | None) -> None:
    """Triton's exception goes on as it is, since tuners and tests catch it by its class."""
    overflow = {"symptom": Symptom.OVERFLOW.value, "memory": full_memory} if full_memory else {}
    vars(error)[_NOT_COMPILED] = {"stage": stage, **overflow}


def triton_name_in(text: str) -> str | None:
    """The dotted name that Python's message says is missing from Triton."""
    found = _MISSING_NAME.search(text)
    return found and ".".join(filter(None, found.group("module", "source", "name", "owner", "attribute")))


def missing_name(error: BaseException) -> str | None:
    """A Triton name that the test asked for in vain. One that Triton itself misses is a failure of the stack."""
    for cause in causes(error):
        name = triton_name_in(text_of(cause)) if isinstance(cause, ImportError | AttributeError) else None
        frames = traceback.extract_tb(cause.__traceback__)
        if not name or not frames:
            continue
        # A test that caught the error and failed in its fallback has really failed.
        caught_by_test = cause is not error and cause is not error.__cause__ and not _in_triton(frames[0])
        if not caught_by_test and (not _in_triton(frames[-1]) or frames[-1].name == "visit_Attribute"):
            return name
    return None


def _in_triton(frame: traceback.FrameSummary) -> bool:
    """By the package's own folder: a suite may well lie in another one named triton."""
    return any(frame.filename.startswith(f"{folder}/") for folder in getattr(sys.modules.get("triton"), "__path__", ()))


def kind_of(error: BaseException) -> str:
    if isinstance(error, LaunchRefused):
        return "launch"
    # On a chip, torch_npu and the launcher raise nothing more particular.
    said = text_of(error) if isinstance(error, RuntimeError) else ""
    if isinstance(error, DeviceFault) or CHIP_FAULT.search(said):
        return "device"
    if re.search(r"grid should be less than|coreDim=\d+", said):
        return "launch"
    # A launcher is built there too, after `triton.compile` has returned.
    frames = traceback.extract_tb(error.__traceback__)
    if _NOT_COMPILED in vars(error) or any(_COMPILE_STEP.search(frame.filename) for frame in frames):
        return "compile"
    return "mismatch" if isinstance(error, AssertionError | pytest.fail.Exception) else "exception"


def message_of(error: BaseException) -> str:
    """The error with its root cause, which Triton's CompilationError leaves out of its own text."""
    *_, root = causes(error)
    text = f"{type(error).__name__}: {text_of(error)}".strip()
    return text if text_of(root) in text else f"{text}\n{type(root).__name__}: {text_of(root)}"


def with_own_frames(error: BaseException) -> str:
    """The error, below those frames of its traceback that are the project's."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not _PLUMBING.search(frame.filename)]
    return "".join(traceback.format_list(frames)) + message_of(error)


def machine_trouble(error: BaseException) -> str | None:
    """A cause that says nothing about the test or the stack."""
    if isinstance(error, AssertionError | pytest.fail.Exception | LaunchRefused):
        return None
    for cause in causes(error):
        if any(kind.__name__ in _NO_DOWNLOAD for kind in type(cause).__mro__):
            return "a download failed"
        if _DISK_FULL in text_of(cause) and (isinstance(cause, OSError) or _little_room()):
            return "the disk was full"
    return None


def _little_room() -> bool:
    return any(shutil.disk_usage(place).free < _LITTLE_ROOM for place in (tempfile.gettempdir(), Path(__file__).parent))


def failure_figures(error: BaseException) -> dict[str, Any]:
    """What was stated where it was raised counts before what can be read from a library's message."""
    errors = list(causes(error))
    figures = _in_message(text_of(error)) if not isinstance(error, LaunchRefused) else {}
    figures["key_line"] = shortened(key_line(errors), _MAX_KEY_LINE).replace("\n", " ")
    return figures | next(filter(None, map(_stated, errors)), {})


def _stated(error: BaseException) -> dict[str, Any]:
    if isinstance(error, LaunchRefused):
        return error.figures
    given = vars(error).get("figures")
    if isinstance(error, AssertionError) and isinstance(given, dict):
        # `test_common` runs without the plugin too, so it has no class of ours, and anyone may use the same name.
        return {name: given[name] for name, kind in _COMPARED.items() if _is_figure(given.get(name), kind)}
    return dict(vars(error).get(_NOT_COMPILED, {}))


def _is_figure(value: Any, kind: Any) -> bool:
    if type(value) is not kind:
        return False
    return isinstance(value, str) or bool(0 <= value < (math.inf if kind is float else 2**63))


def _in_message(text: str) -> dict[str, Any]:
    figures: dict[str, Any] = {}
    counts, worst = _COUNTS.search(text), _WORST.search(text)
    if counts:
        figures |= {"wrong_values": int(counts[1]), "total_values": int(counts[2])}
    elif re.search(r"Scalars are not (close|equal)", text):
        figures |= {"wrong_values": 1, "total_values": 1}
    if worst and math.isfinite(float(worst[1])):
        # Either library would have named a NaN or an infinity as the greatest difference.
        figures |= {"worst_error": float(worst[1]), "non_finite_values": 0}
    return figures


def key_line(errors: list[BaseException]) -> str:
    """A compiler's first complaint, else the first line of the root cause."""
    for error in errors:
        said = getattr(error, "stderr", None)
        text = said.decode(errors="replace") if isinstance(said, bytes) else text_of(said or error)
        found = _COMPILER_ERROR.search(text)
        if found and not isinstance(error, AssertionError | LaunchRefused):
            return found[1].strip()
    root = errors[0] if isinstance(errors[0], AssertionError) else errors[-1]
    if isinstance(root, subprocess.CalledProcessError) and -root.returncode in set(signal.Signals):
        # Python's own words come after the whole command line, where they would be cut off.
        program = root.cmd if isinstance(root.cmd, str) else Path(root.cmd[0]).name
        return f"{program} died with {signal.Signals(-root.returncode)!r}"
    # Triton's CompilationError quotes the kernel first, and keeps what is wrong with it apart.
    lines = text_of(getattr(root, "error_message", None) or root).strip().splitlines()
    return f"{type(root).__name__}: {lines[0]}" if lines else type(root).__name__

"""Read from an exception what went wrong, and whose doing it was."""

import errno
import os
import re
import shutil
import sys
import tempfile
import traceback
from collections.abc import Iterator
from pathlib import Path

import pytest

_MISSING_NAME = re.compile(
    r"No module named '(?P<module>triton\.[\w.]+)'|cannot import name '(?P<name>\w+)' from '(?P<source>triton[\w.]*)'"
    r"|module '(?P<owner>triton[\w.]*)' has no attribute '(?P<attribute>\w+)'"
)
_COMPILE_STEP = re.compile(r"/triton/(triton_patch/)?compiler/compiler\.py$")
_DISK_FULL = os.strerror(errno.ENOSPC)
# A tool that ran out of room has often deleted its files by the time that we look.
_LITTLE_ROOM = 200_000_000
# What the resolver, urllib, urllib3 under requests, httpx and huggingface_hub raise when nothing answers.
_NO_DOWNLOAD = {"gaierror", "URLError", "MaxRetryError", "ConnectError", "ConnectTimeout", "LocalEntryNotFoundError"}


def causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def _classes(error: BaseException) -> set[str]:
    return {kind.__name__ for kind in type(error).__mro__}


def triton_name_in(text: str) -> str | None:
    """The dotted name that Python's message says is missing from Triton."""
    found = _MISSING_NAME.search(text)
    return found and ".".join(filter(None, found.group("module", "source", "name", "owner", "attribute")))


def missing_name(error: BaseException) -> str | None:
    """A Triton name that the test asked for in vain. One that Triton itself misses is a failure of the stack."""
    for cause in causes(error):
        name = triton_name_in(str(cause)) if isinstance(cause, ImportError | AttributeError) else None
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
    names = _classes(error)
    frames = traceback.extract_tb(error.__traceback__)
    if "DeviceFault" in names or re.search(r"error code is 507\d{3}", str(error)):
        return "device"
    if "LaunchRefused" in names or re.search(r"grid should be less than|coreDim=\d+", str(error)):
        return "launch"
    if names & {"CompilationError", "MLIRCompilationError"} or any(_COMPILE_STEP.search(f.filename) for f in frames):
        return "compile"
    return "mismatch" if isinstance(error, AssertionError | pytest.fail.Exception) else "exception"


def message_of(error: BaseException) -> str:
    """The error with its root cause, which Triton's CompilationError leaves out of its own text."""
    *_, root = causes(error)
    text = f"{type(error).__name__}: {error}".strip()
    return text if str(root) in text else f"{text}\n{type(root).__name__}: {root}"


def machine_trouble(error: BaseException) -> str | None:
    """A cause that says nothing about the test or the stack."""
    if isinstance(error, AssertionError):
        return None
    for cause in causes(error):
        if _classes(cause) & _NO_DOWNLOAD:
            return "a download failed"
        if _DISK_FULL in str(cause) and (isinstance(cause, OSError) or _little_room()):
            return "the disk was full"
    return None


def _little_room() -> bool:
    return any(shutil.disk_usage(place).free < _LITTLE_ROOM for place in (tempfile.gettempdir(), Path(__file__).parent))

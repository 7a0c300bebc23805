"""Run uv, and say what its failures mean for a stack."""

import os
import re
import subprocess
from collections.abc import Mapping
from pathlib import Path

from uv import find_uv_bin

from ascend_matrix.index import VENDOR_INDEX, own_index, without_secrets
from ascend_matrix.results.record.records import Status

_VENDOR_WHEELS = ("triton-ascend", "torch-npu")
# uv passes over a release that it could not get or read, and may then find no solution among the others.
_NOT_FETCHED = re.compile(
    r"Failed to (download|fetch)|could not be (fetched|queried)|403 Forbidden|invalid package format|be downloaded"
)
_ABSENT = re.compile(
    r"no version of (?P<a>[\w.-]+)|(?P<b>[\w.-]+)\S* (was not found in|has no wheels|has no usable wheels)"
    r"|(?P<c>[\w.-]+) was not found"
)


class InstallError(Exception):
    """A stack cannot be installed. The message is its cells' reason."""

    def __init__(self, message: str, status: Status = Status.NOT_RUN, absent: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        # The package that the index does not have.
        self.absent = absent


def uv(*arguments: str | Path, env: Mapping[str, str | None] | None = None) -> str:
    settings = {**os.environ, **own_index(), "UV_PYTHON": None, "VIRTUAL_ENV": None, "NO_COLOR": "1", **(env or {})}
    done = subprocess.run(
        # uv would else read the settings of the project in the working folder, and contact the indexes that it names.
        [find_uv_bin(), "--project=/", *arguments],
        env={name: value for name, value in settings.items() if value is not None},
        capture_output=True,
        text=True,
        errors="replace",
    )
    if done.returncode:
        raise _explained(" ".join(without_secrets(re.sub("[×╰─▶├│]", " ", done.stderr)).split()))  # noqa: RUF001
    return done.stdout


def _explained(said: str) -> InstallError:
    said = said[max(said.find("error: "), 0) :][:1500]
    if "No solution found" not in said or _NOT_FETCHED.search(said):
        return InstallError(f"the install failed: {said}")
    said = said[said.index("No solution found") :]
    if found := _ABSENT.search(said):
        package = found["a"] or found["b"] or found["c"]
        return InstallError(f"the index has no such {package} for this Python and platform: {said}", absent=package)
    return InstallError(f"the pins do not resolve: {said}", Status.BROKEN)


def vendor_index() -> dict[str, str]:
    """uv's settings for the vendor's index. They go by variable, as an address may hold a password."""
    address = os.environ.get(VENDOR_INDEX)
    indexes = f"{os.environ.get('UV_INDEX', '')} {address}".strip()
    # That index carries old copies of common packages too, which must not hide the default index's.
    return {"UV_INDEX": indexes, "UV_INDEX_STRATEGY": "unsafe-best-match"} if address else {}


def uv_or_vendor(*arguments: str | Path) -> str:
    """Ask the user's own index, and the vendor's too only where that lacks a wheel of the vendor."""
    try:
        return uv(*arguments)
    except InstallError as error:
        if error.absent not in _VENDOR_WHEELS or not vendor_index():
            raise
    return uv(*arguments, env=vendor_index())

"""What must be known of a triton-ascend release before it is installed. All else is asked of the release itself."""

import json
import os
import re
from dataclasses import dataclass, field, replace
from itertools import accumulate
from pathlib import Path
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Release:
    since: str
    # The newest CANN that it was made for, which is assumed when the user names none.
    cann: str
    # Variables that every variant needs. None unsets one.
    variables: dict[str, str | None] = field(default_factory=dict)
    # The value that turns all-blocks-parallel off. None unsets the variable.
    blocks_parallel_off: str | None = None
    blocks_parallel_by_default: bool = False
    links_libdevice: bool = False
    # The wheel is laid over upstream triton. Otherwise the two must never meet.
    over_upstream_triton: bool = False
    # Processes that share an empty cache write one precompiled header at once, and g++ crashes on it.
    races_on_header: bool = False


_UNPUBLISHED = "ENABLE_UNPUBLISHED_FEATURE"
_FIRST = Release(since="3.2.0rc2", cann="8.2.RC1", variables={_UNPUBLISHED: None})
# Each row lists what changed, and holds until the next.
_CHANGES: tuple[dict[str, Any], ...] = (
    {"since": "3.2.0rc3", "cann": "8.3.RC1"},
    # all-blocks-parallel needs the variable, which also adds --target. So every variant gets it, to stay comparable.
    {"since": "3.2.0rc4", "variables": {_UNPUBLISHED: "1"}},
    {"since": "3.2.0", "cann": "8.5.0", "variables": {_UNPUBLISHED: None}, "races_on_header": True},
    {
        "since": "3.2.1",
        "cann": "9.0.0",
        "variables": {},
        "blocks_parallel_off": "0",
        "links_libdevice": True,
        "over_upstream_triton": True,
        "races_on_header": False,
    },
    {"since": "3.2.2", "cann": "9.1.0", "blocks_parallel_by_default": True},
    {"since": "3.6.0"},
)
RELEASES = tuple(accumulate(_CHANGES, lambda before, change: replace(before, **change), initial=_FIRST))

# CANN releases whose compiler is public, with the release of ascendnpu-ir that holds it.
COMPILER_OF_CANN = {"8.5.0": "1.0.0", "9.0.0": "1.1.0", "9.1.0": "1.2.0"}

_FINAL = 1_000


def _rank(version: str) -> tuple[int, ...]:
    """Order versions without `packaging`, which a stack may lack."""
    found = re.match(r"\s*v?(\d+)\.(\d+)(?:\.(\d+))?(?:[._-]?rc[._-]?(\d+))?", version, re.IGNORECASE)
    if not found:
        raise ValueError(f"{version!r} is not a triton-ascend version")
    return int(found[1]), int(found[2]), int(found[3] or 0), int(found[4] or _FINAL)


def of(version: str) -> Release:
    """A candidate or a development build counts as the release that it leads to, unless the table lists it."""
    rank = _rank(version)
    if all(_rank(row.since) != rank for row in RELEASES):
        rank = (*rank[:3], _FINAL)
    return next((row for row in reversed(RELEASES) if _rank(row.since) <= rank), _FIRST)


_FILE = "flags.json"


@dataclass(frozen=True, kw_only=True)
class Flags:
    # With the variables as this process has them.
    blocks_parallel: bool
    blocks_parallel_by_default: bool
    reads_libdevice: bool

    @classmethod
    def read(cls, folder: Path) -> "Flags | None":
        path = folder / _FILE
        return cls(**json.loads(path.read_text(encoding="utf-8"))) if path.exists() else None

    def write(self, folder: Path) -> None:
        # Every worker writes the same, while the runner may be reading.
        draft = folder / f"{os.getpid()}.flags"
        draft.write_text(json.dumps(vars(self)), encoding="utf-8")
        draft.replace(folder / _FILE)


_CALLED = "libdevice.called"


def note_call_of_libdevice(folder: Path) -> None:
    (folder / _CALLED).touch()


def libdevice_was_called(folder: Path) -> bool:
    return (folder / _CALLED).exists()


BLOCKS_PARALLEL = "TRITON_ALL_BLOCKS_PARALLEL"
LINK_LIBDEVICE = "TRITON_ENABLE_LIBDEVICE"

COMPILER = "bishengir-compile"
# What all-blocks-parallel adds to the compiler's command line, where it has an effect.
BLOCK_LOOP_OPTION = "--enable-auto-blockify-loop"
# A release expects one of these from the compiler, depending on what the compiler's help text says.
KERNEL_OBJECTS = ("kernel.o", "kernel_reloc.o")

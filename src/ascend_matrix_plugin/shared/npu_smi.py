"""Ask `npu-smi` about the chips. The runner leases by it, and the plugin asks again after a worker dies."""

import os
import re
import shutil
import subprocess
import time
from collections.abc import Collection, Mapping
from itertools import pairwise

# Tells the plugin its chips, as LOGICAL:CARD:CHIP,...
LEASED_CHIPS = "ASCEND_MATRIX_LEASED_CHIPS"
VISIBLE_DEVICES = "ASCEND_RT_VISIBLE_DEVICES"

# A card's id and a chip's id on that card: how npu-smi addresses a chip.
Slot = tuple[int, int]

_USUAL_FOLDERS = ("/usr/local/bin", "/usr/local/sbin")
_ANSWER_SECONDS = 60
_HEALTH = re.compile(r"\|\s*(\d+)\b.*\|\s*(OK|Warning|Alarm|Critical|UNKNOWN)\s*\|", re.IGNORECASE)
# "Warning" is the mildest of the three alarm levels.
_USABLE = ("ok", "warning")
_LOOKS = 3
_SECONDS_BETWEEN_LOOKS = 1.5


class NpuSmiError(Exception):
    """npu-smi is absent, or gave no answer."""

    def __init__(self, message: str, output: str = "") -> None:
        super().__init__(message)
        # All that npu-smi printed.
        self.output = output


def ask(environ: Mapping[str, str], *arguments: str) -> str:
    """The output of `npu-smi info ARGUMENTS`."""
    program = shutil.which("npu-smi", path=os.pathsep.join((environ.get("PATH", os.defpath), *_USUAL_FOLDERS)))
    if program is None:
        raise NpuSmiError("npu-smi is not on PATH, so the Ascend driver is not installed or not mounted")
    command = " ".join(("npu-smi", "info", *arguments))
    try:
        done = subprocess.run(
            [program, "info", *arguments],
            env=environ,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            timeout=_ANSWER_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise NpuSmiError(f"`{command}` gave no answer: {error}") from error
    if done.returncode:
        said = " ".join(done.stdout.split())
        raise NpuSmiError(f"`{command}` exited with {done.returncode}: {said[:300]}", said)
    return done.stdout


def unhealthy(environ: Mapping[str, str], slots: Collection[Slot]) -> dict[Slot, str]:
    """Those of `slots` that cannot be used now, each with its state."""
    try:
        table = ask(environ)
    except NpuSmiError as error:
        return dict.fromkeys(slots, f"unknown: {error}")
    health = {}
    # A chip takes two rows: the card and the health, then the chip's id where a card can hold several.
    for first, second in pairwise(table.splitlines()):
        row = _HEALTH.match(first)
        if row:
            chip = re.match(r"\|\s*(\d+)", second)
            health[int(row[1]), int(chip[1]) if chip else 0] = row[2]
    states = {slot: health.get(slot, "not listed") for slot in slots}
    return {slot: state for slot, state in states.items() if state.lower() not in _USABLE}


def staying_unhealthy(environ: Mapping[str, str], slots: Collection[Slot]) -> dict[Slot, str]:
    """Like `unhealthy`, but gives a chip a moment to recover from the process that faulted on it."""
    states = unhealthy(environ, slots)
    for _ in range(_LOOKS - 1):
        if states:
            time.sleep(_SECONDS_BETWEEN_LOOKS)
            states = unhealthy(environ, states)
    return states

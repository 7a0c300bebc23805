"""Lend chips to one cell at a time, across all runs, users and containers of a host."""

import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from ascend_matrix import terminal
from ascend_matrix.errors import LabError
from ascend_matrix.lab.chips import Chip
from ascend_matrix_plugin.shared import npu_smi
from ascend_matrix_plugin.shared.npu_smi import Slot

# Not under TMPDIR or a home folder, which differ between the users who share the chips.
DEFAULT_LOCK_DIR = Path("/tmp/ascend-matrix-locks")
_SECONDS_BETWEEN_TRIES = 1.0


class Lease:
    def __init__(self, chips: Sequence[Chip], faults: Sequence[str]) -> None:
        # Shrinks when `faults` finds a chip that stays unhealthy.
        self.chips = tuple(sorted(chips, key=lambda chip: chip.logical_id))
        self._faults = list(faults)

    @property
    def environ(self) -> dict[str, str]:
        """The variables that tell a pytest process its chips."""
        return {
            npu_smi.VISIBLE_DEVICES: ",".join(str(chip.logical_id) for chip in self.chips),
            npu_smi.LEASED_CHIPS: ",".join(":".join(map(str, (chip.logical_id, *chip.slot))) for chip in self.chips),
        }

    def faults(self) -> tuple[str, ...]:
        """Look at the chips' health, drop those that stay unhealthy, and return every fault found so far."""
        states = npu_smi.staying_unhealthy(os.environ, [chip.slot for chip in self.chips])
        self._faults += [
            f"Fault of the lab: {state} after tests ran on it, and left the pool. It may have failed them."
            for state in health_of(self.chips, states)
        ]
        self.chips = tuple(chip for chip in self.chips if chip.slot not in states)
        return tuple(self._faults)


@contextmanager
def lease(
    chips: Sequence[Chip], most: int, lock_dir: Path | None = None, say: Callable[[str], None] = terminal.say
) -> Iterator[Lease]:
    """Wait until one of `chips` is free and healthy, then hold as many such as there are, up to `most`."""
    folder = lock_dir or DEFAULT_LOCK_DIR
    announced = False
    while True:
        states = npu_smi.unhealthy(os.environ, [chip.slot for chip in chips])
        if len(states) == len(chips):
            states = npu_smi.staying_unhealthy(os.environ, states)
        healthy = [chip for chip in chips if chip.slot not in states]
        if not healthy:
            raise LabError(f"Fault of the lab: no chip is healthy: {'; '.join(health_of(chips, states))}.")
        with ExitStack() as locks:
            held: list[Chip] = []
            for chip in healthy:
                if len(held) < most and _try_to_lock(chip, folder, locks):
                    held.append(chip)
            if held:
                faults = [f"Fault of the lab: {state}, and was not used." for state in health_of(chips, states)]
                yield Lease(held, faults)
                return
        if not announced:
            say(f"waiting for a free chip: other cells hold the locks in {folder}")
            announced = True
        time.sleep(_SECONDS_BETWEEN_TRIES)


def lock_file(chip: Chip, folder: Path) -> Path:
    return folder / f"davinci{chip.physical_id}.lock"


def _try_to_lock(chip: Chip, folder: Path, locks: ExitStack) -> bool:
    try:
        with suppress(FileExistsError):
            folder.mkdir(parents=True)
            # Not sticky: with fs.protected_regular, that keeps users from opening each other's lock files.
            folder.chmod(0o777)
        locks.enter_context(FileLock(lock_file(chip, folder), timeout=0, mode=0o666))
    except Timeout:
        return False
    except OSError as error:
        raise LabError(f"Cannot lock {chip} in {folder}: {error.strerror}. Name another --lock-dir.") from error
    return True


def health_of(chips: Sequence[Chip], states: Mapping[Slot, str]) -> list[str]:
    return [f"{chip} has the health {states[chip.slot]!r}" for chip in chips if chip.slot in states]

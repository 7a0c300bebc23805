"""Runs the launches of a failed test again on the compiler's input, from the same bytes, to tell the layer at fault."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import torch

from ascend_matrix_plugin.host.contract import Execution, Launch, Pointer, Reach, Unsupported
from ascend_matrix_plugin.host.launch import snapshots
from ascend_matrix_plugin.host.launch.findings import Locate
from ascend_matrix_plugin.host.launch.snapshots import Snapshot
from ascend_matrix_plugin.host.torch import comparisons
from ascend_matrix_plugin.host.torch.buffers import Buffer, difference, largest_gap, past_the_device

_MOST_BYTES_OF_A_TEST = 256 << 20
_MOST_LAUNCHES_OF_A_TEST = 1000


@dataclass(kw_only=True)
class Entry:
    """A launch that ran on the compiler's output."""

    launch: Launch
    # By the arguments' names.
    dtypes: Mapping[str, Any]
    before: Snapshot
    written: Snapshot
    # Runs a launch on the compiler's input.
    on_input: Callable[[Launch], Execution]
    locate: Locate
    # It ended the test with a finding of ours.
    faulted: bool = False

    def buffers(self) -> list[Buffer]:
        storages = {one.storage.begin: one.storage for one in self.launch.arguments if isinstance(one, Pointer)}
        names = {begin: storages[begin].name for begin in self.before}
        return [Buffer(name, self.dtypes[name], None, as_tensor(self.before[begin])) for begin, name in names.items()]

    def by_name(self, written: Snapshot) -> dict[str, Any]:
        pairs = zip(self.before, self.buffers(), strict=True)
        return {buffer.name: as_tensor(written[begin]) for begin, buffer in pairs if begin in written}


def as_tensor(content: bytes) -> Any:
    return torch.frombuffer(bytearray(content), dtype=torch.uint8)


class Journal:
    """The launches of one test, as far as they fit."""

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self._bytes = 0
        self._whole = True

    @property
    def has_room(self) -> bool:
        return self._bytes < _MOST_BYTES_OF_A_TEST and len(self.entries) < _MOST_LAUNCHES_OF_A_TEST

    def add(self, entry: Entry | None) -> None:
        """None stands for a launch that could not be noted."""
        if entry is None:
            self._whole = False
            return
        self.entries.append(entry)
        self._bytes += sum(map(len, (*entry.before.values(), *entry.written.values())))

    def layer_of_finding(self) -> str | None:
        entry = next((entry for entry in self.entries if entry.faulted), None)
        again = entry and _again(entry, shuffled=False)
        if not again:
            return None
        execution = again[0]
        return "lowering" if execution.fault or any(reach != Reach() for _, reach in execution.reaches) else "compiler"

    @past_the_device()
    def layer_of_wrong_values(self, error: float | None) -> str | None:
        """`error` is the size of the test's complaint, if it says. None where the executors settle nothing."""
        settled = self._whole and bool(self.entries)
        for entry in self.entries:
            again = _again(entry, shuffled=False)
            if again is None:
                settled = False
                continue
            if again[1] == entry.written:
                continue
            buffers, of_input, of_output = entry.buffers(), entry.by_name(again[1]), entry.by_name(entry.written)
            if not difference(buffers, of_input, of_output):
                # They differ by rounding, which clears the compiler only of a far larger error.
                settled &= error is not None and error > 4 * largest_gap(buffers, of_input, of_output)
                continue
            shuffled = _again(entry, shuffled=True)
            if shuffled and not difference(buffers, of_input, entry.by_name(shuffled[1])):
                return "compiler"
            # The result depends on the order of the programs, so no executor's is the right one.
            settled = False
        return "lowering" if settled else None


journal: Journal | None = None


@contextmanager
def noting() -> Iterator[Journal]:
    global journal
    journal, comparisons.last = Journal(), None
    try:
        yield journal
    finally:
        journal = None


def _again(entry: Entry, shuffled: bool) -> tuple[Execution, Snapshot] | None:
    launch, copies = snapshots.on_copies(entry.launch, entry.before)
    try:
        execution = entry.on_input(replace(launch, kernel=replace(launch.kernel, loops_over_blocks=shuffled)))
    except Unsupported:
        return None
    written = {begin: bytes(copy) for begin, copy in copies.items() if copy != entry.before[begin]}
    return None if execution.sees_addresses else (execution, written)

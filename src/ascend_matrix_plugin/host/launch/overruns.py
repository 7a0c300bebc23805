"""Judges what a kernel touched outside its tensors."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...observations import LaunchRefused, current
from ..linalg.abi import Region


@dataclass(frozen=True)
class Storage:
    name: str
    begin: int = 0
    size: int = 0

    @property
    def padding(self) -> int:
        """torch_npu's allocator adds 32 bytes to a request, and rounds up to a multiple of 512."""
        return 32 + -(self.size + 32) % 512


def judge(kernel: str, storage: Storage, record: Sequence[int]) -> None:
    wrote_before, wrote_past = record[Region.WROTE_BEFORE], record[Region.WROTE_PAST]
    read_before, read_past = record[Region.READ_BEFORE], record[Region.READ_PAST]
    name, padding = storage.name, storage.padding
    if not storage.begin and (wrote_before or wrote_past or read_before or read_past):
        raise LaunchRefused(f"{kernel} goes through {name}, which points to no memory of the device")
    if wrote_before:
        raise LaunchRefused(f"{kernel} writes {wrote_before} bytes before the start of {name}")
    if wrote_past:
        overrun = f"{kernel} writes {wrote_past} bytes past the end of {name} ({storage.size} bytes)"
        if wrote_past > padding:
            raise LaunchRefused(f"{overrun}, beyond the allocator's {padding} bytes of padding")
        _warn(f"{overrun}, inside the allocator's padding")
    if read_before:
        _warn(f"{kernel} reads {read_before} bytes before the start of {name}")
    if read_past > padding:
        _warn(f"{kernel} reads {read_past} bytes past the end of {name}, beyond the allocator's padding")


def _warn(message: str) -> None:
    current().hazard("overrun", message)

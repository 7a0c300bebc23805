"""The tensors behind a kernel's pointers, and the judgement of what it touched outside them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ...observations import LaunchRefused, current


@dataclass(frozen=True)
class Storage:
    name: str
    begin: int = 0
    size: int = 0

    @property
    def padding(self) -> int:
        """torch_npu's allocator adds 32 bytes to a request, and rounds up to a multiple of 512."""
        return 32 + -(self.size + 32) % 512


@dataclass(frozen=True)
class Pointer:
    address: int
    storage: Storage


Argument = Pointer | int | float


def pointer_to(value: Argument, storages: Callable[[], Sequence[Storage]]) -> Pointer:
    """A pointer may also be given as a plain address."""
    if isinstance(value, Pointer):
        return value
    around = (storage for storage in storages() if 0 <= value - storage.begin < storage.size)
    return Pointer(int(value), next(around, Storage("an address")))


@dataclass
class Reach:
    """How many bytes outside a storage a launch went."""

    read_before: int = 0
    read_past: int = 0
    wrote_before: int = 0
    wrote_past: int = 0


class Overrun(LaunchRefused):
    def __init__(self, message: str, distance: int) -> None:
        super().__init__(message)
        self.figures = {"overrun_bytes": distance}


def judge(kernel: str, storage: Storage, reach: Reach) -> None:
    name, padding = storage.name, storage.padding
    if not storage.begin and reach != Reach():
        raise LaunchRefused(f"{kernel} goes through {name}, which points to no memory of the device")
    if reach.wrote_before:
        raise Overrun(f"{kernel} writes {reach.wrote_before} bytes before the start of {name}", reach.wrote_before)
    end, warn = f"past the end of {name} ({storage.size} bytes)", current().overrun
    if reach.wrote_past > padding:
        overrun = f"{kernel} writes {reach.wrote_past} bytes {end}, beyond the allocator's {padding} bytes of padding"
        raise Overrun(overrun, reach.wrote_past)
    warn(f"{kernel} writes", reach.wrote_past, f"{end}, inside the allocator's padding")
    warn(f"{kernel} reads", reach.read_before, f"before the start of {name}")
    if reach.read_past > padding:
        warn(f"{kernel} reads", reach.read_past, f"past the end of {name}, beyond the allocator's padding")

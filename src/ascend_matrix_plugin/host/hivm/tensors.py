"""The storages of one launch, with what they held before it, so that it can be taken back and run again."""

from collections.abc import Callable, Hashable, Sequence
from functools import cache
from types import SimpleNamespace

import numpy

from ascend_matrix_plugin.host.contract import Spot, Storage, pointer_to

from .elements import Array
from .memory import Memory

# By storage: where the part that is written begins, and its bytes.
Written = dict[Hashable, tuple[int, Array]]
_LEAST_SAVED = 1 << 16


class Original:
    """A copy of the part of a storage that is written. The rest of the array is never touched, and so takes no room."""

    def __init__(self, content: Array) -> None:
        self.content, self.bytes = content, numpy.empty_like(content)
        self.low = self.high = 0

    def save(self, low: int, high: int) -> None:
        """Call it before writing there."""
        if self.low <= low and high <= self.high:
            return
        ahead = max(self.high - self.low, _LEAST_SAVED)
        if self.low == self.high:
            self.low = self.high = min(max(low, 0), self.content.size)
        if low < self.low:
            low = max(low - ahead, 0)
            self.bytes[low : self.low], self.low = self.content[low : self.low], low
        if high > self.high:
            high = min(high + ahead, self.content.size)
            self.bytes[self.high : high], self.high = self.content[self.high : high], high


class Tensor(Memory):
    """A storage, under the name of one argument."""

    storage: Storage
    # None if the kernel has no operation that could write it.
    original: Original | None = None
    # The byte at which the argument points, and the bytes of its elements.
    origin, width = 0, 1

    def __init__(self, storage: Storage, content: Array) -> None:
        super().__init__(storage.name, content[None])
        self.storage, self.key = storage, storage.begin

    def spot(self, byte: int, width: int) -> Spot:
        return Spot(self.name, byte, self.origin, self.size, width)


class Tensors:
    def __init__(self, others: Callable[[], Sequence[Storage]]) -> None:
        self.all: list[Tensor] = []
        self._others = cache(others)
        self._originals: dict[Hashable, Original] = {}

    def add(self, storage: Storage, written: bool, content: Array = None) -> Tensor:
        tensor = Tensor(storage, _bytes_of(storage) if content is None else content)
        self.all.append(tensor)
        if written:
            tensor.original = self._originals.setdefault(tensor.key, Original(tensor.rows[0]))
        return tensor

    def around(self, address: int) -> Tensor:
        """For a pointer that the kernel made from an integer."""
        storage = pointer_to(address, lambda: [*(tensor.storage for tensor in self.all), *self._others()]).storage
        known = (tensor for tensor in self.all if tensor.storage == storage)
        return next(known, None) or self.add(storage, written=True)

    def take_back(self) -> None:
        for one in self._originals.values():
            one.content[one.low : one.high] = one.bytes[one.low : one.high]

    def keep(self) -> Written:
        return {key: (one.low, one.content[one.low : one.high].copy()) for key, one in self._originals.items()}

    def go_back_to(self, kept: Written) -> tuple[Tensor, int] | None:
        """Gives the first byte of an argument that this changes."""
        now, first = self.keep(), None
        self.take_back()
        for key, (low, content) in kept.items():
            self._originals[key].content[low : low + content.size] = content
        for tensor in (tensor for tensor in reversed(self.all) if tensor.original and not tensor.per_block):
            low, content = now[tensor.key]
            changes = tensor.rows[0, low : low + content.size] != content
            first = (tensor, low + int(changes.argmax())) if changes.any() else first
        return first


def _bytes_of(storage: Storage) -> Array:
    described = {"data": (storage.begin, False), "shape": (storage.size,), "typestr": "|u1", "version": 3}
    return numpy.asarray(SimpleNamespace(__array_interface__=described)) if storage.size else numpy.empty(0, "u1")

"""The bytes of a launch's tensors, from which it can be recognised or run again."""

import ctypes
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from itertools import pairwise

from ascend_matrix_plugin.host.contract import Argument, Launch, Pointer, Storage, Unsupported

# A launch on more than this is neither kept nor run again.
MOST_BYTES = 64 << 20

# The content of storages, by their addresses, in the order of the arguments.
Snapshot = Mapping[int, bytes]


class Watched:
    """The tensors of a launch that is about to run."""

    def __init__(self, before: Snapshot) -> None:
        self.before = before

    @cached_property
    def written(self) -> Snapshot:
        """Those that it changed. Ask once it has run."""
        now = ((begin, ctypes.string_at(begin, len(content))) for begin, content in self.before.items())
        return {begin: content for begin, content in now if content != self.before[begin]}

    def write(self, written: Snapshot) -> None:
        """In place of running it."""
        self.written = written
        for begin, content in written.items():
            ctypes.memmove(begin, content, len(content))


def watch(launch: Launch) -> Watched | None:
    """None if the storages are too large, or if two of them overlap without being the same."""
    storages = [one.storage for one in launch.arguments if isinstance(one, Pointer) and one.storage.size]
    extents = dict.fromkeys((storage.begin, storage.size) for storage in storages)
    overlap = any(begin + size > following for (begin, size), (following, _) in pairwise(sorted(extents)))
    if overlap or sum(size for _, size in extents) > MOST_BYTES:
        return None
    return Watched({begin: ctypes.string_at(begin, size) for begin, size in extents})


def on_copies(launch: Launch, before: Snapshot) -> tuple[Launch, dict[int, bytearray]]:
    """The launch on storages of its own, and those by the addresses of the originals."""
    copies = {begin: bytearray(content) for begin, content in before.items()}

    def moved(argument: Argument) -> Argument:
        if not isinstance(argument, Pointer) or not argument.storage.size:
            return argument
        storage = argument.storage
        begin = ctypes.addressof(ctypes.c_char.from_buffer(copies[storage.begin]))
        return Pointer(begin + argument.address - storage.begin, replace(storage, begin=begin))

    return replace(launch, arguments=list(map(moved, launch.arguments)), others=_no_others), copies


def _no_others() -> list[Storage]:
    raise Unsupported("a pointer made from an integer, once the tensors are gone")

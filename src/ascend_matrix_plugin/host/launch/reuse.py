"""Keeps what launches did, by all that went into them, so that a launch which is known need not run again."""

import hashlib
import pickle
import re
import struct
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy

from ascend_matrix_plugin import host
from ascend_matrix_plugin.host.contract import Argument, Execution, Executor, Launch, OverBudget, Pointer, Storage
from ascend_matrix_plugin.host.launch.snapshots import Snapshot, Watched
from ascend_matrix_plugin.shared import symptoms
from ascend_matrix_plugin.shared.cache import BoundedCache, source_digest

MOST_KEPT_BYTES = 1 << 30
# PyTorch aligns its own storages to this, but not those that it borrows.
_ALIGNMENT = 64
# As x86 and Arm name them.
_CPU_FACTS = re.compile(r"^(?:model name|flags|CPU part|Features)\s*:.*", re.MULTILINE)


@dataclass(frozen=True)
class _Known:
    ending: Execution | OverBudget
    # The new content of storages, by their order among the arguments.
    written: dict[int, bytes]


class Reusing:
    """Answers for an executor from the cache."""

    def __init__(self, executor: Executor, cache: BoundedCache) -> None:
        self._executor, self._cache = executor, cache
        self._source = source_digest(host, symptoms)

    def run(self, launch: Launch, watched: Watched) -> Execution:
        key = self._key(launch, watched.before)
        kept = self._cache.get(key)
        if kept:
            known: _Known = pickle.loads(kept)
            addresses = list(watched.before)
            watched.write({addresses[number]: content for number, content in known.written.items()})
        else:
            known = self._learn(launch, watched, key)
        if isinstance(known.ending, OverBudget):
            raise known.ending
        return known.ending

    def _learn(self, launch: Launch, watched: Watched, key: str) -> _Known:
        left_its_arguments = False

        def others() -> list[Storage]:
            nonlocal left_its_arguments
            left_its_arguments = True
            return launch.others()

        try:
            execution = self._executor.run(replace(launch, others=others))
        except OverBudget as over:
            # If a kernel's work depends on its addresses, then at worst it is said to be unchecked without need.
            known, sees_addresses = _Known(over.with_traceback(None), {}), False
        else:
            changed = watched.written
            written = {number: changed[begin] for number, begin in enumerate(watched.before) if begin in changed}
            known, sees_addresses = _Known(execution, written), execution.sees_addresses
        if not (left_its_arguments or sees_addresses):
            self._cache.put(key, pickle.dumps(known))
        return known

    def _key(self, launch: Launch, before: Snapshot) -> str:
        numbers = {begin: number for number, begin in enumerate(before)}
        arguments = [_described(argument, numbers) for argument in launch.arguments]
        # Every field counts, so that a new one cannot be forgotten.
        rest = vars(launch) | {"kernel": vars(launch.kernel), "arguments": arguments, "others": None}
        key = hashlib.sha256(ascii((self._executor.name, self._source, _arithmetic(), rest)).encode())
        for content in before.values():
            key.update(content)
        return key.hexdigest()


def _described(argument: Argument, numbers: dict[int, int]) -> object:
    """Without its address. No executor reads outside a storage, so the bytes around one play no part."""
    if isinstance(argument, Pointer):
        begin, size = argument.storage.begin, argument.storage.size
        place = numbers[begin] if size else bool(begin)
        return argument.storage.name, place, size, begin % _ALIGNMENT, argument.address - begin
    # By its bits, which tell one NaN from another.
    return struct.pack("d", argument) if isinstance(argument, float) else argument


@cache
def _arithmetic() -> object:
    """What decides NumPy's last digits. No call names its BLAS or that one's threads, so a sample stands for them."""
    cpu = sorted(set(_CPU_FACTS.findall(Path("/proc/cpuinfo").read_text())))
    values = numpy.random.RandomState(0).rand(131, 523)
    samples = [one for held in (values, values.astype("f4")) for one in (held @ held[::-1].T.copy(), numpy.exp(held))]
    return numpy.__version__, cpu, hashlib.sha256(b"".join(one.tobytes() for one in samples)).hexdigest()

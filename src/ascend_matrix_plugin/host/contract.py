"""What an executor is given, and what it returns or raises."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple, Protocol

from ascend_matrix_plugin.shared.symptoms import Symptom

LIBDEVICE_PREFIX = "__hmf_"


@dataclass(frozen=True, kw_only=True)
class Kernel:
    """A kernel that the stack compiled. It takes the place of the device binary in Triton's cache."""

    name: str
    linalg: str
    # The compiler's output and its command line. None and empty for a stack with no compiler.
    hivm: str | None = None
    command: str = ""
    # Where the compiler's last pass turns that output into calls: the result, the path and the digest of each file of
    # bitcode that they go into, and the folder that keeps native code.
    calls: str | None = None
    libraries: Sequence[Sequence[str]] = ()
    cache: str = ""
    # The names of those files which the release or the kernel had linked, and which the kernel calls into.
    linked: Sequence[str] = ()
    # Equal for two kernels if they run the same code.
    digest: str
    ub_bits: int | None
    # Each core loops over blocks, so there may be more than the runtime's limit, and they run in no set order.
    loops_over_blocks: bool

    def to_bytes(self) -> bytes:
        return json.dumps(vars(self)).encode()

    @classmethod
    def from_bytes(cls, binary: bytes) -> Kernel:
        return cls(**json.loads(binary))


def allocated_for(size: int) -> int:
    """torch_npu's allocator adds 32 bytes to a request, and rounds up to a multiple of 512."""
    return -(-(size + 32) // 512) * 512


@dataclass(frozen=True)
class Storage:
    name: str
    begin: int = 0
    size: int = 0

    @property
    def padding(self) -> int:
        return allocated_for(self.size) - self.size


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
    """How many bytes outside a storage a launch went, from an executor that does not know by which access."""

    read_before: int = 0
    read_past: int = 0
    wrote_before: int = 0
    wrote_past: int = 0


class OverBudget(Exception):
    """The launch needs more operations than it may spend here."""

    spent = 0


class Unsupported(Exception):
    """Names something in a kernel that an executor cannot run."""


class Place(NamedTuple):
    """An operation of the compiler's output."""

    name: str
    line: int


class Access(NamedTuple):
    """What a program did at one place."""

    place: Place
    # Counted through the grid. A number past the grid's end is a turn of a core that had no program left.
    program: int
    # Such as "reads", "writes", "updates" (by an atomic) or "waits".
    verb: str
    # The operation and the pipe, where they matter.
    unit: str = ""
    # It may have touched the bytes in question only as masked lanes of its tile.
    idle: bool = False


class Spot(NamedTuple):
    """An element of an argument."""

    argument: str
    # In bytes from the storage's start: the element, where the argument points, and the storage's end.
    byte: int
    origin: int
    size: int
    width: int


class Culprit(str, Enum):
    KERNEL = "kernel"
    LOWERING = "triton-ascend"
    COMPILER = "compiler"


class KernelFault(Exception):
    """What makes a launch fail. The text follows the kernel's name."""

    def __init__(
        self,
        symptom: Symptom,
        text: str,
        accesses: Sequence[Access] = (),
        *,
        memory: str | None = None,
        spot: Spot | None = None,
        culprit: Culprit | None = None,
    ) -> None:
        super().__init__(symptom, text)
        # How many of the kernel's atomics the compiler's output lacks, where that may be the cause.
        self.lost_atomics = 0
        self.symptom, self.text, self.accesses = symptom, text, accesses
        self.memory, self.spot, self.culprit = memory, spot, culprit


@dataclass(frozen=True, kw_only=True)
class Stray:
    """The access by which one operation went furthest outside a storage."""

    access: Access
    storage: Storage
    spot: Spot
    # In bytes.
    before: int
    past: int
    # A mask or a boundary had cut the tile short, so that the lanes that are left are the kernel's own.
    is_sliced: bool
    # The storage is one that the compiler asked for.
    is_the_compilers: bool


@dataclass(frozen=True, kw_only=True)
class Launch:
    kernel: Kernel
    grid: tuple[int, int, int]
    # What the runtime is asked to start. Fewer than the grid has, where each core loops over its share.
    blocks: int
    arguments: Sequence[Argument]
    # Every storage of the device, for a pointer that the kernel makes from an integer.
    others: Callable[[], list[Storage]]
    # The operations that it may spend, on an executor that counts them.
    budget: int


@dataclass(frozen=True, kw_only=True)
class Execution:
    """All that a launch did apart from its writes. It is plain data, so that it can be kept and told again."""

    fault: KernelFault | None = None
    reaches: Sequence[tuple[Storage, Reach]] = ()
    strays: Sequence[Stray] = ()
    # For the numbers of the programs in `fault` and `strays`.
    grid: tuple[int, int, int] = (1, 1, 1)
    printed: str = ""
    # Operations that our code computed in place of the stack's.
    stand_ins: frozenset[str] = frozenset()
    # The kernel's operations on tiles, by whether the vendor's template library or our code gives their values.
    library_operations: frozenset[str] = frozenset()
    own_operations: frozenset[str] = frozenset()
    # What it spent, in the units of the budget.
    operations: int = 0
    # The bytes that each pipe moved.
    traffic: Mapping[str, int] = field(default_factory=dict)
    # The kernel turns a pointer into a number, so what it does may depend on where its tensors lie.
    sees_addresses: bool = False


class Executor(Protocol):
    name: str

    def run(self, launch: Launch) -> Execution:
        """If `hivm` raises `Unsupported` or `OverBudget`, the tensors are as they were, so that `linalg` can go on."""

"""What a launch and a kernel's native code agree on. Both records are arrays of 64-bit words."""

import enum
from dataclasses import dataclass, field

# int32 run(launch, scratch, first, stop) runs the programs first..stop, and returns 0 or the number of a fault.
ENTRY_POINT = "run"
# In place of a fault's number: a program was stopped in a loop that did not end.
GAVE_UP = 2**31 - 1


class Header(enum.IntEnum):
    GRID_X = 0
    GRID_Y = 1
    GRID_Z = 2
    # The address of the programs' numbers in the order of running, or 0.
    ORDER = 3
    # Region 0 is empty, region n + 1 belongs to parameter n, and other tensors may follow.
    REGIONS = 4
    REGION_COUNT = 5
    # The file descriptor for `tl.device_print`.
    OUTPUT = 6
    ARGUMENTS = 7


class Region(enum.IntEnum):
    """A tensor's storage, and how many bytes outside it the kernel went."""

    BEGIN = 0
    END = 1
    READ_BEFORE = 2
    READ_PAST = 3
    WROTE_BEFORE = 4
    WROTE_PAST = 5
    # Takes the place of every element outside.
    SPARE = 6


@dataclass
class Interface:
    """What a launch must know of a kernel. It is filled in while the code is written, and kept as JSON."""

    # Each is "pointer", "integer" or "float".
    parameters: list[str] = field(default_factory=list)
    scratch_bytes: int = 0
    # The symptom and the text of each.
    faults: list[tuple[str, str]] = field(default_factory=list)
    stand_ins: list[str] = field(default_factory=list)
    # Its programs touch the same memory or the same output, so they must run one by one.
    serial: bool = False
    # Each program waits for all the others, which needs them all to run at once.
    waits_for_all: bool = False
    prints: bool = False
    # It makes pointers from integers, and so may reach tensors that are not its arguments.
    casts_pointers: bool = False
    sees_addresses: bool = False

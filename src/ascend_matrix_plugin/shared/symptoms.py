"""What a failure was, as the place that raises it says. The runner decides by this, never by our messages."""

from enum import Enum


class Symptom(str, Enum):
    # Two pipes or cores of one block touch the same bytes in no set order.
    RACE = "race"
    # So do two programs.
    PROGRAM_RACE = "program_race"
    DEADLOCK = "deadlock"
    # An access leaves a tensor's storage.
    OVERRUN = "overrun"
    # An access leaves one of a core's own memories.
    LOCAL_OVERRUN = "local_overrun"
    # An instruction gets operands that the chip refuses.
    REFUSED_OPERAND = "refused_operand"
    # The compiler's output calls a function that no library defines.
    UNDEFINED_FUNCTION = "undefined_function"
    OUTSIDE_TILE = "outside_tile"
    # An integer division by zero, or an index outside a tile, whose result reaches memory.
    UNDEFINED_VALUE = "undefined_value"
    # The test fails with an autotune configuration other than the usual one.
    AUTOTUNE = "autotune"
    NULL_POINTER = "null_pointer"
    CPU_TENSOR = "cpu_tensor"
    DEVICE_ASSERT = "device_assert"
    EMPTY_GRID = "empty_grid"
    GRID_TOO_LARGE = "grid_too_large"
    # The grid is negative, or does not divide as the launcher demands.
    BAD_GRID = "bad_grid"
    # The launcher starts fewer programs than the kernel was compiled for.
    PROGRAMS_LOST = "programs_lost"
    # The compiler finds no room for the kernel in one of a core's memories.
    OVERFLOW = "overflow"

    def __str__(self) -> str:
        return str(self.value)

"""The words of memory that Python and the native code share: a vector core's registers, and the call in hand."""

from enum import Enum, IntEnum

# These outlive a call. `control` is the control register, and `pad` what a load puts around its rows.
REGISTERS = ("control", "mask_low", "mask_high", "pad")
# Python sets these for each call. The host's addresses are those of the first block's unified buffer, and of the one
# storage that the call may reach. `outside` is the byte that lies around that, and `gm_word` where its descriptor is.
GIVEN = ("function", "blocks", "ub", "ub_size", "gm", "gm_size", "outside", "gm_word", "gm_width", "varying")
# What a call leaves: why it stopped, how many transfers and bytes each block noted, and what it returned.
RESULTS = ("stop", "stop_value", "stop_name", "transfers", "stream_used", "strayed", "result")
_OWN = ("records", "stream", "stream_at", "gm_start", "checksum", "stack", "fuel", "sum", "best", "kept")
# A parameter has this many words: its value, or the descriptor of a memref with up to four axes.
SLOT, SLOTS = 11, 16
_ARRAYS = {
    "compare_mask": 2,
    "addresses": 64,
    "jump": 128,
    "zeros": 64,
    "spare": 4,
    "arguments": SLOT * SLOTS,
    # For each word of the arguments that differs between the blocks: its number, and the address of its values.
    "variations": 2 * SLOTS,
}


def _places() -> dict[str, int]:
    places, end = {}, 0
    for name, words in (dict.fromkeys((*REGISTERS, *GIVEN, *RESULTS, *_OWN), 1) | _ARRAYS | {"end": 0}).items():
        places[name], end = end, end + words
    return places


WORD = _places()
BLOCK_BYTES, REPEAT_BYTES = 32, 256
# The library finds a storage at this address.
GM_BASE = 1 << 40
# Of the control register: the mask is a count of elements; a conversion to an integer wraps; stores are atomic.
COUNTS, WRAPS, ATOMIC_BITS = 56, 59, 0b11111 << 6
STREAM_BYTES, MOST_TRANSFERS = 32 << 20, 1 << 18
# A transfer is noted as its kind, its first byte from the operand's start, the bytes of a row, the rows and their step.
TRANSFER_WORDS = 5


class Kind(IntEnum):
    """Of a transfer. That of a store also has the control register's atomic bits."""

    STORE = 0
    SCALAR_STORE = 1
    SCALAR_LOAD = 2
    FLUSH = 3


class Stop(Enum):
    """Why native code gave up. The text takes the instruction's name and a value."""

    UNALIGNED = "gives {name} the address {value:#x} in the unified buffer, which is not aligned as the chip demands"
    PADDING = "asks {name} for {value} bytes of padding, and the chip gives at most 32"
    MODE = "gives {name} the mode {value}, which the chip lacks"
    TRAP = "traps"
    OUTSIDE_UB = "reaches outside the unified buffer with {name}, starting at its byte {value}"
    WILD_POINTER = "follows a pointer that leads nowhere"
    UNREACHABLE = "comes to a place that its source rules out"
    ENDLESS = "does not end"
    TOO_MUCH = "stores far more than the unified buffer holds"
    LACKING = "calls {name}, which no library defines"
    # Not faults. We have no code for an instruction; the blocks of a batch did not all do alike.
    UNKNOWN = "the instruction {name}"
    UNLIKE = ""


STOPS = list(Stop)

"""What the runtime would say about a chip, after the Ascend compiler's own table of targets."""

# The smallest of the 910B chips has this much. Nothing is refused for exceeding it.
MEMORY_BYTES = 32 << 30
# That chip's too. Most others have twice as much.
L2_BYTES = 96 << 20
# By the end of the chip's name. The others, such as the 910B3, the 910B4 and the 910_9372, have 20.
_AI_CORES = {
    1: ("310B1", "310B2", "310B3", "310B4"),
    4: ("950z",),
    24: ("910B1", "910B2", "910B2C", "9381", "9382", "9391", "9392"),
    28: ("9579", "957a", "957b", "957d"),
    32: ("9581", "9589", "958a", "958b"),
    36: ("9599",),
}


def is_950(chip: str) -> bool:
    return chip.startswith(("Ascend950", "Ascend910_95"))


def ai_cores(chip: str) -> int:
    return next((count for count, endings in _AI_CORES.items() if chip.endswith(endings)), 20)


def vector_cores(chip: str) -> int:
    return 1 if chip.startswith("Ascend310B") else 2 * ai_cores(chip)


def memory_bytes(chip: str) -> dict[str, int]:
    """The sizes of one core's memories."""
    ub, l1, l0c = 192, 512, 128
    if chip.startswith("Ascend310B"):
        ub, l1 = 256, 1024
    elif is_950(chip):
        ub, l0c = 248, 256
    return {name: kib << 10 for name, kib in {"UB": ub, "L1": l1, "L0A": 64, "L0B": 64, "L0C": l0c}.items()}

"""Everything that differs between triton-ascend releases. The runner imports it too, so it imports no stack."""

import re
from dataclasses import dataclass, field

BLOCKS_PARALLEL = "TRITON_ALL_BLOCKS_PARALLEL"
LINK_LIBDEVICE = "TRITON_ENABLE_LIBDEVICE"


def rank(version: str) -> tuple[int, ...]:
    """Order versions without `packaging`. A development build counts as the release that it leads to."""
    found = re.match(r"(\d+)\.(\d+)(?:\.(\d+))?(?:rc(\d+))?", version)
    if not found:
        raise ValueError(f"{version!r} is not a triton-ascend version")
    return int(found[1]), int(found[2]), int(found[3] or 0), int(found[4] or 1_000)


@dataclass(frozen=True)
class Flags:
    """How one release must be told about the built-in variants. A value of None unsets the variable."""

    always: dict[str, str | None] = field(default_factory=dict)
    blocks_parallel_off: str | None = None
    blocks_parallel_by_default: bool = False
    links_libdevice: bool = False


def flags(version: str) -> Flags:
    release = rank(version)
    if release >= rank("3.2.1"):
        return Flags(blocks_parallel_off="0", blocks_parallel_by_default=release >= rank("3.2.2"), links_libdevice=True)
    if release == rank("3.2.0rc4"):
        # It also adds --target to the compiler's command line, so every variant needs it to stay comparable.
        return Flags(always={"ENABLE_UNPUBLISHED_FEATURE": "1"})
    return Flags(always={"ENABLE_UNPUBLISHED_FEATURE": None})


def needs_upstream_triton(version: str) -> bool:
    """From 3.2.1 the wheel is laid over upstream triton; before, the two must never meet."""
    return rank(version) >= rank("3.2.1")


def on_vendor_index_only(version: str) -> bool:
    return rank(version) >= rank("3.2.1")

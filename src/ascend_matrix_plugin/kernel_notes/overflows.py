"""For a kernel that overflows the unified buffer: smaller blocks that fit, found by compiling them."""

import copy
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from .. import observations
from .compilation import Compilation, constant_keys, constants_of

MOST_COMPILES = 16
_OVERFLOW = re.compile(r"\bub overflow, requires (\d+) bits while (\d+) bits", re.IGNORECASE)
# BLOCK_M, XBLOCK_SUB, tile_size, CHUNK, and the BT or BK of flash-linear-attention.
_BLOCK_NAME = re.compile(r"(?i:block|tile|chunk)|^B[A-Z]$")
_NOT_A_SIZE = re.compile(r"(?i:^(num|n)_|_(num|count)$|blocks|tiles|chunks)")


class Overflow(NamedTuple):
    needed: int
    capacity: int


def in_text(text: str) -> Overflow | None:
    found = _OVERFLOW.search(text)
    return Overflow(int(found[1]), int(found[2])) if found else None


def advise(source: Any, overflow: Overflow, compile_again: Callable[[Any], Any] | None) -> dict[str, Any]:
    """Warn the running test, and return the fields of the kernel's note. Without `compile_again`, search nothing."""
    fitting = _fitting(source, compile_again) if compile_again else None
    if compile_again:
        constants = _listed(constants_of(source))
        advice = f"it compiles with {_listed(fitting['constants'])}" if fitting else "no halving that we tried compiles"
        observations.current().warnings.append(
            f"{source.name}{f' with {constants}' if constants else ''} needs {overflow.needed:,} bits of the unified "
            f"buffer's {overflow.capacity:,}" + (f"; {advice}" if _blocks(source) else "")
        )
    return {"overflow": True, "ub_bits": overflow.needed, "ub_capacity_bits": overflow.capacity, "fitting": fitting}


def _listed(constants: dict[str, str]) -> str:
    return ", ".join(f"{name}={value}" for name, value in constants.items())


def _blocks(source: Any) -> dict[str, int]:
    """The constants that are named like the size of a block or, failing those, the powers of two."""
    values = {name: source.constants[key] for name, key in constant_keys(source).items()}
    values = {name: getattr(value, "value", value) for name, value in values.items()}
    sizes = {name: size for name, size in values.items() if type(size) is int and size > 1}
    named = {name: size for name, size in sizes.items() if _BLOCK_NAME.search(name) and not _NOT_A_SIZE.search(name)}
    return named or {name: size for name, size in sizes.items() if not size & (size - 1)}


def _fitting(source: Any, compile_again: Callable[[Any], Any]) -> dict[str, Any] | None:
    """Halve each constant in turn. If none fits, go on from the halving that needs the least."""
    original = blocks = _blocks(source)
    compiles = 0
    while True:
        overflowing: list[tuple[int, dict[str, int]]] = []
        for name in sorted(blocks, key=blocks.__getitem__, reverse=True):
            if blocks[name] == 1 or (compiles := compiles + 1) > MOST_COMPILES:
                continue
            halved = blocks | {name: blocks[name] // 2}
            try:
                compiled = compile_again(_with_constants(source, halved))
            except Exception as error:
                # Any other refusal, such as a static assertion, rules this halving out.
                if overflow := in_text(Compilation.refused(error, {}).refusal or ""):
                    overflowing.append((overflow.needed, halved))
                continue
            changed = {name: str(size) for name, size in halved.items() if size != original[name]}
            return {"constants": changed, "ub_bits": Compilation.accepted(compiled).ub_bits}
        if not overflowing:
            return None
        blocks = min(overflowing, key=lambda tried: tried[0])[1]


def _with_constants(source: Any, blocks: dict[str, int]) -> Any:
    keys, changed = constant_keys(source), copy.copy(source)
    changed.constants = source.constants | {keys[name]: size for name, size in blocks.items()}
    return changed

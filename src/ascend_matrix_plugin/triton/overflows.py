"""For a kernel that overflows one of a core's memories: smaller blocks that fit, found by compiling them."""

import copy
import re
from typing import Any

from ascend_matrix_plugin.shared import observations
from ascend_matrix_plugin.triton.compilation import Compilation, Compile, Overflow, constant_keys, constants_of

MOST_COMPILES = 16
# BLOCK_M, XBLOCK_SUB, tile_size, CHUNK, and the BT or BK of flash-linear-attention.
_BLOCK_NAME = re.compile(r"(?i:block|tile|chunk)|^B[A-Z]$")
_NOT_A_SIZE = re.compile(r"(?i:^(num|n)_|_(num|count)$|blocks|tiles|chunks)")


def advise(source: Any, overflow: Overflow, compile_again: Compile) -> dict[str, Any] | None:
    """Search for a halving that fits, and warn the running test."""
    fitting = _fitting(source, overflow, compile_again)
    constants = _listed(constants_of(source))
    advice = f"it compiles with {_listed(fitting['constants'])}" if fitting else "no halving that we tried compiles"
    memory = "the unified buffer" if overflow.memory == "UB" else overflow.memory
    observations.current().warnings.append(
        f"{source.name}{f' with {constants}' if constants else ''} needs {overflow.needed:,} bits of "
        f"{memory}, which has {overflow.capacity:,}" + (f"; {advice}" if _blocks(source) else "")
    )
    return fitting


def _listed(constants: dict[str, str]) -> str:
    return ", ".join(f"{name}={value}" for name, value in constants.items())


def _blocks(source: Any) -> dict[str, int]:
    """The constants that are named like the size of a block or, failing those, the powers of two."""
    values = {name: source.constants[key] for name, key in constant_keys(source).items()}
    values = {name: getattr(value, "value", value) for name, value in values.items()}
    sizes = {name: size for name, size in values.items() if type(size) is int and size > 1}
    named = {name: size for name, size in sizes.items() if _BLOCK_NAME.search(name) and not _NOT_A_SIZE.search(name)}
    return named or {name: size for name, size in sizes.items() if not size & (size - 1)}


def _fitting(source: Any, overflow: Overflow, compile_again: Compile) -> dict[str, Any] | None:
    """Halve each constant in turn, the largest first. If none fits, go on from the halving that came nearest."""
    original = blocks = _blocks(source)
    excess, compiles = overflow.needed / overflow.capacity, 0
    while True:
        overflowing: list[tuple[float, dict[str, int]]] = []
        for name in sorted(blocks, key=blocks.__getitem__, reverse=True):
            if blocks[name] == 1 or compiles == MOST_COMPILES:
                continue
            compiles += 1
            halved = blocks | {name: blocks[name] // 2}
            try:
                compiled = compile_again(_with_constants(source, halved))
            except Exception as error:
                # Any other refusal, such as a static assertion, rules this halving out.
                again = Compilation.refused(error, {}).overflow
                if again:
                    overflowing.append((again.needed / again.capacity, halved))
                    # This one helped, and no other halving of one constant could be enough.
                    if excess > 2 and overflowing[-1][0] < excess:
                        break
                continue
            changed = {name: str(size) for name, size in halved.items() if size != original[name]}
            return {"constants": changed, "ub_bits": Compilation.accepted(compiled).ub_bits}
        if not overflowing:
            return None
        excess, blocks = min(overflowing, key=lambda tried: tried[0])


def _with_constants(source: Any, blocks: dict[str, int]) -> Any:
    keys, changed = constant_keys(source), copy.copy(source)
    changed.constants = source.constants | {keys[name]: size for name, size in blocks.items()}
    return changed

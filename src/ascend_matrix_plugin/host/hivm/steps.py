"""The table of operations. To add one, register a function that turns it into a `Step`."""

from collections.abc import Callable, Container
from dataclasses import dataclass
from typing import Any, Literal

from ascend_matrix_plugin.host.contract import Unsupported
from ascend_matrix_plugin.host.mlir.reader import Op


class NotInTheLibrary(Unsupported):
    """We cannot run a call. The operation that it was made from may still run on our own code."""


ALL = range(1 << 16)
# The pipes of the operations that the library does on another than V.
PIPE_OF_A_CALL = {"load": "MTE2", "store": "MTE3", "nd2nz": "MTE2", "fixpipe": "FIX"}


@dataclass
class Step:
    # It is given the core, and then the operands.
    run: Callable[..., Any]
    # `pure` needs only the core's local memories, which it is given in the core's place, and may be hoisted.
    # `watch` matters only to the search for races, and is given that. `waits` yields while it cannot go on.
    kind: Literal["effect", "pure", "watch", "waits"] = "effect"
    # The pipe that performs its accesses.
    pipe: str | None = None
    # The positions of the operands that it uses as temporary buffers.
    scratch: tuple[int, ...] = ()
    # Its name in `stand_ins`, if the chip's own method could give another result.
    stand_in: str | None = None
    # The positions of the scalars that it can take as arrays. The blocks of a batch must agree on the others.
    arrays: Container[int] = ()


# A string is a Python expression, in which {0}, {1} and so on are the operands. None does nothing.
Builder = Callable[[Op], Step | str | None]
BUILDERS: dict[str, Builder] = {}


def operation(*names: str) -> Callable[[Builder], Builder]:
    def register(builder: Builder) -> Builder:
        BUILDERS.update(dict.fromkeys(names, builder))
        return builder

    return register

"""Values that no rule defines. A run gives them a fixed value, and notes where they arose. Whether they matter is
found by running the launch again with other values in their place."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy

from ascend_matrix_plugin.host.mlir.reader import Op

from .memory import View

# Each byte outside a tensor in the second run, which gives a huge number in every type. In the first it is zero.
OTHER_BYTE = 0x7B


class Change(NamedTuple):
    # The accesses that find `OTHER_BYTE` outside their tensors.
    outside: Collection[Op] = ()
    # The divisions by zero, and the picks outside a tile, that give another result.
    poisoned: Collection[Op] = ()


NO_CHANGE = Change()


def holds_other_bytes(view: View) -> bool:
    """Whether a value from outside a tensor is in it. A short integer could have that value by chance."""
    if view.width < 4 and not view.element.is_float:
        return False
    return bool(
        (view.tile().view(f"u{view.width}") == int.from_bytes(bytes([OTHER_BYTE] * view.width), "little")).any()
    )


def other_than(values: Any, where: Any) -> Any:
    """Of the other sign, so that a comparison with zero shows the change too."""
    held = numpy.asarray(values)
    other = ~held if held.dtype == bool else numpy.where(held > 0, -3, 77).astype(held.dtype)
    changed = numpy.where(where, other, held)
    return changed if changed.ndim else changed.item()

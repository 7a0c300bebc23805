"""Everything that differs between triton-ascend releases. The runner imports it too, so it imports no stack.

`table` is the only place that compares versions. The other modules ask the installed release what it does.
"""

from .backend import UnknownRelease
from .names import BLOCK_LOOP_OPTION, BLOCKS_PARALLEL, COMPILER, KERNEL_OBJECTS, LINK_LIBDEVICE
from .seam import find_seam
from .table import COMPILER_OF_CANN, of

__all__ = [
    "BLOCKS_PARALLEL",
    "BLOCK_LOOP_OPTION",
    "COMPILER",
    "COMPILER_OF_CANN",
    "KERNEL_OBJECTS",
    "LINK_LIBDEVICE",
    "UnknownRelease",
    "find_seam",
    "of",
]

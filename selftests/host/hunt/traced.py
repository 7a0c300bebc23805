"""Where a compiler's output is known to differ from its input. A rule names its fault or a bundled test."""

import re
import sys

import numpy as np
from edges import FLOATS

_DEVICE_FAULTS = {
    "padded-load-faults": r"`load_gm_to_ubuf_1d\w+` gives MOV.OUT.TO.UB.* not aligned.*\n.*>= (cut|turns)",
    "padded-row-faults": r"`load_gm_to_ubuf_[23]d\w+` gives MOV.OUT.TO.UB.* not aligned.*\n.*>= (cut|turns)",
    "unaligned-select-faults": r"`vsel\w+` gives VSEL.* not aligned",
    "transposed-operand-faults": r"`mma_tile\w+_tb` reaches outside L0B",
}
_DEPENDS_ON_THE_SIGN = r"lt|le|gt|ge|where|maximum|minimum|floordiv|truediv|mod|rshift|to_\w+"


def compiler_is(release):
    return any(release in one for one in sys.argv if one.startswith("--ascend-compiler"))


def traced(name, dtype, form, x=None, y=None):
    """The elements of a result that are not to be compared."""
    # operator.mod-large_quotient, operator.mod-infinite_divisor
    if name == "mod" and dtype in FLOATS:
        with np.errstate(all="ignore"):
            return np.isinf(y) | (np.abs(x / y) >= 4)
    # operator.floordiv-large
    if name == "floordiv" and dtype == "int32" and form != "scalars":
        return np.maximum(np.abs(x.astype(float)), np.abs(y.astype(float))) > 2**24
    # tl.maximum-both_nan
    if name in ("maximum", "minimum") and dtype in FLOATS:
        return np.isnan(x) & np.isnan(y)
    # scalar-maximum-drops-nan
    if name.startswith("nan_") and form == "scalars":
        return np.isnan(x) | np.isnan(y)
    # unsigned-ge-undefined
    if name in ("ge", "le") and dtype in ("uint16", "uint32", "uint64") and form != "scalars":
        return True
    # broadcast-uint8-signed, unsigned-shift-signed, wide-unsigned-signed
    is_struck = dtype.startswith("uint") and form != "scalars" and (dtype, form) != ("uint8", "tiles")
    if is_struck and re.fullmatch(_DEPENDS_ON_THE_SIGN, name):
        return _has_its_top_bit(dtype, x, y)
    # scalar-loop-overwrites-operand: here the unused half of the product shares a buffer with the result.
    return (name, form) == ("umulhi", "scalar_second")


def _has_its_top_bit(dtype, *operands):
    return np.any([one > np.iinfo(dtype).max // 2 for one in operands if one is not None], 0)


def in_the_library(source, calls, said):
    """The catalogue's id of a fault that explains why only the template library disagrees, if there is one.

    `calls` has the name of each function that ran, with the sizes of its first operand.
    """

    def called(pattern, having=lambda sizes: True):
        return any(re.match(pattern, name) and having(sizes) for name, sizes in calls)

    if called("load|store|nd2nz", lambda sizes: min(sizes) < 0):
        return "crossed-bounds-faults"
    if "faults the device" in said:
        return next((fault for fault, pattern in _DEVICE_FAULTS.items() if re.search(pattern, said)), None)
    if "can lose a value" in said:
        return "unaligned-store-shares-line"
    outputs = re.findall(r"^(\w+): \d+ of", said, re.MULTILINE)
    if outputs and all(re.search(rf"tl.atomic_\w+\(out_{name} .* >= cut", source) for name in outputs):
        return "unaligned-atomic-lost"
    if called("deinterleave_channel_0_from_n_channels_2d") and re.search(r"tl.load.*other=", source):
        return "strided-rows-not-loaded"
    if called(r"load_gm_to_ubuf_[23]d_int64", lambda sizes: max(sizes) == 1):
        return "int64-padding-doubled"
    if compiler_is("1.1.0") and called(r"load_gm_to_ubuf_[23]d_int64", lambda sizes: sizes[-1] % 4 and sizes[-2] > 1):
        return "int64-padding-misplaced"
    return None

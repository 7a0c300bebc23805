"""Where a compiler's output is known to differ from its input. A rule names the bundled test that shows it."""

import re

import numpy as np
from edges import FLOATS

_DEVICE_FAULTS = {"padded-load-unaligned": r"`load_gm_to_ubuf_1d\w+` gives MOV.OUT.TO.UB.* not aligned"}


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
    # No bundled test shows this one: a broadcast uint8 is read as signed.
    if dtype == "uint8" and form == "broadcast" and y is not None:
        return (x > 127) | (y > 127)
    return False


def in_the_library(source, calls, said):
    """The catalogue's id of a fault that explains why only the template library disagrees, if there is one."""
    if "faults the device" in said:
        return next((fault for fault, pattern in _DEVICE_FAULTS.items() if re.search(pattern, said)), None)
    if "can lose a value" in said:
        return "unaligned-store-shares-line"
    outputs = re.findall(r"^(\w+): \d+ of", said, re.MULTILINE)
    if outputs and all(re.search(rf"tl.atomic_\w+\(out_{name} .* >= cut", source) for name in outputs):
        return "unaligned-atomic-lost"
    if "@deinterleave_channel_0_from_n_channels_2d" in calls and re.search(r"tl.load.*other=", source):
        return "strided-rows-not-loaded"
    return None

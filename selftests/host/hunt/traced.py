"""Where a compiler's output is known to differ from its input. A rule names the bundled test that shows it."""

import numpy as np
from edges import FLOATS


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

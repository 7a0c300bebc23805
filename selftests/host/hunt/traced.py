"""Where a compiler's output is known to differ from its input. A rule names its fault or a bundled test."""

import re
import sys
from importlib.metadata import version

import numpy as np
from edges import FLOATS

from ascend_matrix_plugin.shared import releases

_DEVICE_FAULTS = {
    "unaligned-select-faults": r"`vsel\w+` gives VSEL.* not aligned",
    "transposed-operand-faults": r"`mma_tile\w+_tb` reaches outside L0B",
}
_DEPENDS_ON_THE_SIGN = r"lt|le|gt|ge|where|maximum|minimum|floordiv|truediv|mod|rshift|to_\w+"


def compiler_is(release):
    return any(release in one for one in sys.argv if one.startswith("--ascend-compiler"))


def blames_the_library(error):
    return "template library" in str(error)


def is_over_upstream_triton():
    return releases.of(version("triton-ascend")).over_upstream_triton


def traced(name, dtype, form, x=None, y=None):
    """The elements of a result that are not to be compared."""
    # operator.mod-large_quotient, operator.mod-infinite_divisor
    if name == "mod" and dtype in FLOATS:
        with np.errstate(all="ignore"):
            return np.isinf(y) | (np.abs(x / y) >= 4)
    # operator.floordiv-large. A broadcast uint32 is read as an int32.
    if name == "floordiv" and ((dtype == "int32" and form != "scalars") or (dtype, form) == ("uint32", "broadcast")):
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
    if compiler_is("1.0.0") and form != "scalars" and (struck := _in_the_first_compiler(name, dtype, x, y)) is not None:
        return struck
    # broadcast-uint8-signed, unsigned-shift-signed, wide-unsigned-signed
    is_struck = dtype.startswith("uint") and form != "scalars" and (dtype, form) != ("uint8", "tiles")
    if is_struck and re.fullmatch(_DEPENDS_ON_THE_SIGN, name):
        return _has_its_top_bit(dtype, x, y)
    # scalar-loop-overwrites-operand: here the unused half of the product shares a buffer with the result.
    return (name, form) == ("umulhi", "scalar_second")


def _in_the_first_compiler(name, dtype, x, y):
    # unsigned-ge-undefined
    if name in ("lt", "gt", "where") and dtype in ("uint16", "uint64"):
        return True
    # wide-unsigned-signed
    if name in ("argmax", "argmin") and dtype in ("uint16", "uint32", "uint64"):
        return _has_its_top_bit(dtype, x).any()
    # byte-product-in-float32
    if name == "cumprod" and dtype in ("int8", "uint8"):
        return np.abs(x.astype(float)).max() > 1
    # uint8-remainder-saturates
    return _has_its_top_bit(dtype, x, y) if (name, dtype) == ("mod", "uint8") else None


def _has_its_top_bit(dtype, *operands):
    return np.any([one > np.iinfo(dtype).max // 2 for one in operands if one is not None], 0)


def in_the_loops(ttir):
    """The catalogue's id of a fault that strikes at what this kernel's loops carry, if there is one."""
    if re.search(r"scf.yield .*(%[\w#]+),.* \1[ ,]", ttir):
        return "equal-tiles-share-buffer"
    starts = {name for line in re.findall(r"scf.(?:for|while) .*", ttir) for name in re.findall(r"= (%\w+)", line)}
    if starts & set(re.findall(r"(%\w+)(?::\d+)? = (?:scf.if|arith.select (?!.*xi1>))", ttir)):
        return "chosen-tile-lost-in-loop or copy-in-loop-races"
    return None


def _has_dense_rows(sizes, strides):
    return len(sizes) == 2 and sizes[0] > 1 and sizes[1] == strides[0] and sizes[1] % 32


def in_the_library(source, calls, said):
    """The catalogue's id of a fault that explains why only the template library disagrees, if there is one.

    `calls` has the name of each function that ran, with the sizes and strides of its first operand, or of each
    operand of a vector operation.
    """

    def called(pattern, having=lambda sizes, strides: True):
        return any(re.match(pattern, name) and having(*layout) for name, *layout in calls)

    if called("load|store|nd2nz", lambda sizes, _: min(sizes) < 0):
        return "crossed-bounds-faults"
    is_masked_from_below = re.search(r"tl.load.* >= (cut|turns)", source)
    if is_masked_from_below and re.search(r"`load_gm_to_ubuf_\w+` gives MOV.OUT.TO.UB.* not aligned", said):
        return "padded-load-faults" if compiler_is("1.1.0") else "padded-row-faults"
    if "faults the device" in said:
        return next((fault for fault, pattern in _DEVICE_FAULTS.items() if re.search(pattern, said)), None)
    if "can lose a value" in said:
        return "unaligned-store-shares-line"
    outputs = re.findall(r"^(\w+): \d+ of", said, re.MULTILINE)
    # The atomic also leaves later stores atomic.
    if any(re.search(rf"tl.atomic_\w+\(out_{name} .* >= cut", source) for name in outputs):
        return "unaligned-atomic-lost"
    if called("deinterleave_channel_0_from_n_channels_2d", lambda _, strides: strides[0] % strides[1] ** 2):
        return "strided-rows-not-loaded"
    if called(r"load_gm_to_ubuf_[23]d_int64", lambda sizes, _: max(sizes) == 1):
        return "int64-padding-doubled"
    if compiler_is("1.1.0") and called(
        r"load_gm_to_ubuf_[23]d_int64", lambda sizes, _: sizes[-1] % 4 and sizes[-2] > 1
    ):
        return "int64-padding-misplaced"
    if (
        compiler_is("1.1.0")
        and is_masked_from_below
        and called("load_gm_to_ubuf_[23]d", lambda sizes, _: sizes[-2] > 1)
    ):
        return "padded-rows-shifted"
    if called(r"reduce_m(ax|in)_r_int(16|32)", lambda sizes, _: sizes[0] <= 8):
        return "short-reduction-overruns-scratch"
    if " if " in source and called(r"store_ubuf_to_gm_2d|v\w+_2d", _has_dense_rows):
        return "dense-rows-read-as-blocks"
    return None

"""Kernels that the hunt found. Most have tiles that do not fall on the 32 bytes in which the chip works."""

import textwrap

import pytest
from harness.apart import run_apart
from harness.tables import case
from workarounds.hunted import FAULTS

# The feature, a label, and the fault that some stack has with it.
KERNELS = [
    ("tl.atomic_add", "masked_from_below", "unaligned-atomic-lost"),
    ("tl.store", "neighbours_masked_from_below", "unaligned-store-shares-line"),
    ("tl.load", "strided_rows", "strided-rows-not-loaded"),
    ("tl.load", "masked_from_below", "padded-load-faults"),
    ("tl.load", "one_left_in_a_row", "padded-row-faults"),
    ("tl.store", "strided_after_where", "dense-tile-stored-apart"),
    ("tl.load", "crossed_bounds", "crossed-bounds-faults"),
    ("tl.dot", "clamped_transpose", "unaligned-select-faults"),
    ("tl.dot", "short_transposed_operand", "transposed-operand-faults"),
    ("tl.load", "one_int64_left", "int64-padding-doubled"),
    ("tl.load", "short_rows_of_int64", "int64-padding-misplaced"),
    ("control.for", "swapping_after_a_loop", "swap-after-inner-loop"),
    ("tl.where", "strided_int64", "scalar-loop-overwrites-operand"),
    ("control.while", "swapping", "while-shares-buffers"),
    ("tl.maximum", "uint32", "wide-unsigned-signed"),
    ("tl.maximum", "nan_among_scalars", "scalar-maximum-drops-nan"),
    ("tl.dot", "in_a_loop_in_a_branch", "dot-in-branch-dropped"),
    ("control.for", "two_tiles_alike", "equal-tiles-share-buffer"),
    ("tl.load", "rows_masked_from_below", "padded-rows-shifted"),
    ("tl.store", "rows_from_a_branch", "dense-rows-read-as-blocks"),
    ("control.for", "replacing_after_a_branch", "copy-in-loop-races"),
    ("tl.cumprod", "wrapping_bytes", "byte-product-in-float32"),
    ("operator.mod", "large_bytes", "uint8-remainder-saturates"),
    ("control.for", "after_a_swap_in_a_branch", "chosen-tile-lost-in-loop"),
    ("tl.max", "three_integers", "short-reduction-overruns-scratch"),
    ("tl.where", "columns_from_below", "where-from-below-ignored"),
    ("operator.ne", "with_true", "true-is-minus-one"),
]


def run_kernel(fault):
    checker, kernel, _ = FAULTS[fault]
    checker(textwrap.dedent(kernel).strip())


@pytest.mark.parametrize(
    "fault", [case(feature, one, words=[feature, label], default=True) for feature, label, one in KERNELS]
)
def test_hunted(fault):
    if fault.endswith("-faults"):
        run_apart(run_kernel, fault)
    else:
        run_kernel(fault)

"""Math functions with one right answer: rounding, signs, classification and selection."""

import numpy as np
import torch
from harness.inputs import (
    FLOATS,
    INTEGERS,
    NUMBERS,
    SPECIAL,
    Operand,
    among,
    anything,
    between,
    mixed,
    nonzero,
    ordinary,
)
from harness.tables import Row, table

SINGLE = FLOATS[:1]
# Ties, the last float32 below one half, and odd numbers too large to have a fraction.
TIES = (0.5, -0.5, 1.5, -1.5, 2.5, -2.5)
TRAPS = (0.49999997, -0.49999997, 2**23 + 1, -(2**23) - 1, 3e9)
ROUNDABLE = mixed(between(-100, 100), *SPECIAL, *TIES)
# A zero's neighbours are subnormal, and a device may flush those.
NO_ZEROS = mixed(nonzero, *SPECIAL[2:])


def no_nan(rng, shape, dtype):
    return (mixed(ordinary, *SPECIAL[:-1]) if dtype in FLOATS else anything)(rng, shape, dtype)


def half_away(x):
    return np.copysign(np.floor(np.abs(x) + 0.5), x)


def next_float32(x, y):
    return torch.nextafter(torch.from_numpy(x).float(), torch.from_numpy(y).float()).numpy()


def high_word(x, y):
    return (x.astype(np.uint32).astype(np.uint64) * y.astype(np.uint32)) >> np.uint64(32)


def call(name, reference, inputs=(anything,), dtypes=FLOATS, **options):
    return Row(name, f"{name}({', '.join('xyz'[: len(inputs)])})", reference, inputs, dtypes, **options)


def both(name, *arguments, **options):
    return [call(f"{module}.{name}", *arguments, **options) for module in ("tl", "libdevice")]


def rounding(name, reference, dtypes):
    traps = mixed(ordinary, *TRAPS)
    return [
        call(name, reference, (ROUNDABLE,), dtypes),
        call(name, reference, (traps,), SINGLE, label="traps", default=True),
    ]


def extreme(name, ignoring_nan, keeping_nan):
    code = f"{name}(x, y, propagate_nan=tl.PropagateNan.ALL)"
    return [
        call(name, ignoring_nan, (anything, no_nan), NUMBERS),
        call(name, ignoring_nan, (no_nan, among(np.nan)), label="second_nan", default=True),
        call(name, ignoring_nan, (among(np.nan),) * 2, label="both_nan", default=True),
        Row(name, code, keeping_nan, (anything, anything), FLOATS, label="propagate_nan"),
    ]


ROWS = [
    *both("abs", np.abs, (mixed(ordinary, 0),), NUMBERS),
    call("tl.abs", np.abs, dtypes=SINGLE, label="special", default=True),
    *both("floor", np.floor, (ROUNDABLE,)),
    *both("ceil", np.ceil, (ROUNDABLE,)),
    *rounding("libdevice.trunc", np.trunc, SINGLE),
    *rounding("libdevice.round", half_away, SINGLE),
    *rounding("libdevice.nearbyint", np.rint, SINGLE),
    *rounding("tl.math.rint", np.rint, FLOATS),
    call("libdevice.isnan", np.isnan),
    call("libdevice.isinf", np.isinf),
    call("tl.math.isfinited", np.isfinite),
    call("tl.math.finitef", np.isfinite, dtypes=SINGLE),
    call("libdevice.signbit", np.signbit, dtypes=FLOATS[:2]),
    call("libdevice.copysign", np.copysign, (anything, no_nan), SINGLE),
    call("libdevice.nextafter", next_float32, (nonzero, ordinary), SINGLE),
    call("libdevice.nextafter", next_float32, (NO_ZEROS, anything), SINGLE, label="special", default=True),
    call("libdevice.relu", lambda x: np.maximum(x, 0), (no_nan,), FLOATS[:2]),
    call("libdevice.ilogb", lambda x: np.frexp(x)[1] - 1, (nonzero,), FLOATS[:2]),
    call("libdevice.fmod", np.fmod, (ordinary, nonzero), SINGLE, exact=False),
    call("libdevice.pow", np.power, (between(-3, 4), between(0, 5)), INTEGERS, label="integer"),
    *extreme("tl.maximum", np.fmax, np.maximum),
    *extreme("tl.minimum", np.fmin, np.minimum),
    call("tl.clamp", np.clip, (mixed(ordinary, np.inf, -np.inf), between(-1, 0), between(0, 1))),
    call("tl.cdiv", lambda x, y: -(-x // y), (between(0, 100), between(1, 20)), INTEGERS),
    *both("umulhi", high_word, (between(0, 2**31),) * 2, ("int32",)),
    call("tl.umulhi", high_word, (anything, anything), ("int32",), label="top_bit", default=True),
    Row("tl.where", "tl.where(x != 0, y, z)", np.where, (Operand(ordinary, "bool"), anything, anything)),
]


@table(ROWS)
def test_exact(row, dtype, shape):
    row.run(dtype, shape)

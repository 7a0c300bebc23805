"""Functions whose code is in the release's libdevice file. Only a kernel that is linked with it can call them."""

import os

import numpy as np
import pytest
from harness.accuracy import Function, span
from harness.probing import optional_module, unavailable

FUNCTIONS = [
    Function("libdevice.fmod", np.fmod, (span(-100, 100), span(0.5, 7))),
    Function("libdevice.div_rz", np.divide, (span(-10, 10), span(0.5, 7))),
]


@pytest.mark.parametrize(
    "function", [pytest.param(one, id=one.name, marks=pytest.mark.feature(one.name)) for one in FUNCTIONS]
)
def test_linked_function(function, monkeypatch):
    if not os.environ.get("TRITON_ENABLE_LIBDEVICE"):
        unavailable("libdevice is linked only under TRITON_ENABLE_LIBDEVICE")
    # Under this variable 3.2.1 lowers such a function to a loop of calls, on any chip.
    monkeypatch.setenv("TRITON_ENABLE_LIBDEVICE_SIMT", "1")
    calls_it = getattr(optional_module("triton.backends.ascend.utils"), "triton_enable_libdevice_simt", None)
    if not (calls_it and calls_it()):
        unavailable("this release has no function that calls into libdevice on this chip")
    # Triton's cache does not know the variable, so the kernel has a block size that no other test uses.
    function.check_values(function.sweep("float32"), block=128)

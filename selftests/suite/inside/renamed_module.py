"""A pytest plugin that moves the installed libdevice to where triton-ascend 3.2.1 keeps it."""

import sys


def pytest_configure():
    from triton.language.extra.ascend import libdevice

    sys.modules["triton.language.extra.cann.libdevice"] = libdevice
    sys.modules["triton.language.extra.ascend.libdevice"] = None

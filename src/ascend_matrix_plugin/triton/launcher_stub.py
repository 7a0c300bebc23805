"""triton-ascend loads this file in place of each C++ launcher that it would have built."""

from typing import Any


def launch(*call: Any) -> None:
    # Where the real one has the kernel's address, the host's driver puts what runs the kernel.
    call[4](call)

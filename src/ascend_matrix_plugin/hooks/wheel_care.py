"""What the stack's own torch_npu needs around each test, since it runs without CANN and in the host's memory."""

import re
import sys

import pytest

from ascend_matrix_plugin.shared.exceptions import causes, text_of
from ascend_matrix_plugin.shared.observations import HostGap

_MISSED = re.compile(r"Failed to find function:? +(\w+)|(aclnn\w+) or \w+ not in libopapi\.so")
_MOST_BYTES_CACHED = 256 << 20


class WheelCare:
    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> None:
        """It looks up much of CANN only when needed. What it misses in our stubs is no fault of the stack."""
        for error in causes(call.excinfo and call.excinfo.value):
            missed = _MISSED.search(text_of(error)) if isinstance(error, RuntimeError) else None
            if missed:
                HostGap(f"CANN's {missed[1] or missed[2]}")

    def pytest_runtest_logfinish(self) -> None:
        """Its allocator gives nothing back until the device is full, and the host would be full before that."""
        npu = getattr(sys.modules.get("torch"), "npu", None)
        if npu and npu.is_initialized() and npu.memory_reserved() > _MOST_BYTES_CACHED:
            npu.empty_cache()

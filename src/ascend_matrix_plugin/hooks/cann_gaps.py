"""torch_npu looks up much of CANN only when it is needed. What it misses in our stubs is no fault of the stack."""

import re

import pytest

from ascend_matrix_plugin.shared.exceptions import causes, text_of
from ascend_matrix_plugin.shared.observations import HostGap

_MISSED = re.compile(r"Failed to find function:? +(\w+)|(aclnn\w+) or \w+ not in libopapi\.so")


class CannGaps:
    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> None:
        for error in causes(call.excinfo and call.excinfo.value):
            missed = _MISSED.search(text_of(error)) if isinstance(error, RuntimeError) else None
            if missed:
                HostGap(f"CANN's {missed[1] or missed[2]}")

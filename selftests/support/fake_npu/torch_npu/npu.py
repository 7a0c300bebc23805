import fcntl
import functools
import json
import os
import shutil
from pathlib import Path

# As in the runtime, later changes to the variable have no effect.
_VISIBLE = os.environ.get("ASCEND_RT_VISIBLE_DEVICES", "0")
_queue = []


@functools.cache
def _open_device():
    container = json.loads(Path(shutil.which("npu-smi")).with_name("container.json").read_text())
    physical = container["physical_ids"][int(_VISIBLE.split(",")[0])]
    # Held until the process ends, so a second live process on this chip fails here.
    claim = Path(container["host"], f"{physical}.claim").open("w")  # noqa: SIM115
    fcntl.lockf(claim, fcntl.LOCK_EX | fcntl.LOCK_NB)
    return physical, claim


def is_initialized():
    return _open_device.cache_info().currsize > 0


def device_count():
    return len(_VISIBLE.split(","))


def physical_id():
    return _open_device()[0]


def launch_faulty_kernel(leaves_health=None):
    """Returns at once, as a real launch does."""
    claim = _open_device()[1]
    _queue.append("npuSynchronizeDevice: NPU function error: AclrtSynchronizeDeviceWithTimeout, error code is 507015")
    if leaves_health:
        Path(claim.name).with_suffix(".health").write_text(leaves_health)


def synchronize():
    """Once faulted, the process fails for good."""
    if _queue:
        raise RuntimeError(_queue[0])

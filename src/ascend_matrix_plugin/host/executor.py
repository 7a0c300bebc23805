"""Turns this process into a host with one Ascend device, whose kernels run on the CPU."""

import json
import os
from pathlib import Path

from .. import releases
from .cache import Cache
from .compiler.ascend_compiler import AscendCompiler
from .settings import HostSettings

_INHERITED = "ASCEND_MATRIX_HOST_SETTINGS"


def activate(settings: HostSettings) -> None:
    """Call it once, before anything imports torch_npu. Raises `UnknownRelease` for a Triton that it cannot drive."""
    from .device import torch_npu

    torch_npu.install(settings.chip)
    seam = releases.find_seam()

    import triton

    from .driver import HostDriver

    cache = Cache(settings.cache)
    driver = HostDriver(settings, cache, seam.kernel_statistics)
    seam.attach(
        utils=driver.utils,
        processes=AscendCompiler(cache, present=settings.compiler_bin is not None),
        compiler_bin=settings.compiler_bin,
        lowering_bin=settings.lowering_bin,
    )
    triton.runtime.driver.set_active(driver)
    _hand_down(settings)


def _hand_down(settings: HostSettings) -> None:
    os.environ[_INHERITED] = json.dumps(vars(settings), default=lambda path: os.fspath(path.absolute()))
    here = Path(__file__).parent
    folders = [os.fspath(here / "children"), *os.environ.get("PYTHONPATH", "").split(os.pathsep)]
    os.environ["PYTHONPATH"] = os.pathsep.join(dict.fromkeys(filter(None, folders)))


def activate_as_parent() -> None:
    """In a process that was started by one that called `activate`."""
    given = json.loads(os.environ[_INHERITED])
    paths = {name: Path(given[name]) for name in ("compiler_bin", "lowering_bin", "cache") if given[name]}
    activate(HostSettings(**given | paths))

"""Turns this process into a host with one Ascend device, whose kernels run on the CPU."""

from .. import releases
from .ascend_compiler import AscendCompiler
from .cache import Cache
from .settings import HostSettings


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

"""Turns this process into a host with one Ascend device, whose kernels run on the CPU."""

import json
import os
from dataclasses import replace
from pathlib import Path

from ascend_matrix_plugin.host.compiler.ascend_compiler import AscendCompiler
from ascend_matrix_plugin.shared.cache import Cache
from ascend_matrix_plugin.shared.cell_spec import HostSettings
from ascend_matrix_plugin.triton.backend import find_seam

_INHERITED = "ASCEND_MATRIX_HOST_SETTINGS"


def activate(settings: HostSettings) -> None:
    """Call it once, before anything imports torch_npu. Raises `UnknownRelease` for a Triton that it cannot drive."""
    from ascend_matrix_plugin.host.torch import torch_npu

    torch_npu.install(settings.chip)
    seam = find_seam()

    import triton

    from ascend_matrix_plugin.triton.driver import HostDriver

    # A wheel that carries a compiler prefers it to CANN's.
    settings = replace(settings, compiler_bin=seam.use_compiler(settings.compiler_bin, settings.lowering_bin))
    cache = Cache(settings.cache)
    seam.use_processes(AscendCompiler(cache, present=settings.compiler_bin is not None))
    triton.runtime.driver.set_active(HostDriver(settings, cache, seam))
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

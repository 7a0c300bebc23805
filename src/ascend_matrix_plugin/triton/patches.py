"""Every change that we make to Triton. Import it only once torch has been told not to load torch_npu itself."""

import functools
import json
import os
import sys
from dataclasses import replace
from pathlib import Path

from ascend_matrix_plugin.host.compiler.ascend_compiler import AscendCompiler
from ascend_matrix_plugin.host.torch import eager, stand_ins, torch_npu
from ascend_matrix_plugin.shared import observations
from ascend_matrix_plugin.shared.cache import Cache
from ascend_matrix_plugin.shared.cell_spec import CellSpec, HostSettings
from ascend_matrix_plugin.shared.evidence import Evidence
from ascend_matrix_plugin.shared.variables import set_variables
from ascend_matrix_plugin.triton import autotune, backend, chip_detection, compilation, inductor
from ascend_matrix_plugin.triton.launches import Launches
from ascend_matrix_plugin.triton.wrapping import wrap

_INHERITED = "ASCEND_MATRIX_HOST_SETTINGS"
_PARENTS_CACHE = "ASCEND_MATRIX_TRITON_CACHE"


def install(host: HostSettings | None, spec: CellSpec | None, stand_in_modules: list[str]) -> None:
    """Call it once, before anything imports torch_npu. Raises `UnknownRelease` for a Triton that it cannot drive."""
    if host:
        _put_the_device_on_the_cpu(host)
        stand_ins.stand_in_for(stand_in_modules)
    # Imported late: Triton looks for torch_npu.
    import triton
    from triton.runtime.autotuner import Autotuner
    from triton.runtime.cache import FileCacheManager
    from triton.runtime.jit import JITFunction, KernelInterface

    launches = Launches(spec, on_host=host is not None)
    wrap(JITFunction, "run", launches.run)
    wrap(KernelInterface, "__getitem__", launches.on_grid)
    wrap(Autotuner, "prune_configs", functools.partial(autotune.prune_configs, host is not None))
    wrap(FileCacheManager, "put", compilation.keep_stage)
    wrap(triton, "compile", compilation.compile_kernel)
    # A kernel takes `compile` from a module that differs between releases, and keeps it in this attribute.
    JITFunction.compile = property(
        lambda kernel: functools.partial(compilation.compile_kernel, vars(kernel)["compile"]),
        lambda kernel, plain: vars(kernel).update(compile=plain),
    )
    inductor.install(on_host=host is not None)
    if spec and spec.evidence is not Evidence.CUDA:
        backend.note_flags(Path(spec.events))
        compilation.listeners.append(functools.partial(compilation.note_libdevice, Path(spec.events)))
    if spec and spec.evidence is Evidence.NPU:
        backend.lock_header_builds()


def _put_the_device_on_the_cpu(settings: HostSettings) -> None:
    chip_detection.answer_before_import(settings.chip)
    torch_npu.install(settings.chip)
    eager.install()
    seam = backend.find_seam()
    chip_detection.answer_in_backend(settings.chip, backend.find_backend().utils)
    from triton.backends import backends
    from triton.runtime import driver

    from ascend_matrix_plugin.triton.driver import HostDriver

    # A wheel that carries a compiler prefers it to CANN's.
    settings = replace(settings, compiler_bin=seam.use_compiler(settings.compiler_bin, settings.lowering_bin))
    cache = Cache(settings.cache)
    seam.use_processes(AscendCompiler(cache, present=settings.compiler_bin is not None))
    driver.set_active(HostDriver(settings, cache, seam))
    # Frameworks ask this before they use Triton at all, and the release's own answer needs CANN.
    for one in backends.values():
        if one.driver.__name__ == seam.driver_class.__name__:
            one.driver.is_active = staticmethod(lambda: True)
    children = os.fspath(Path(__file__).with_name("children"))
    # Some children are given this process's own path.
    sys.path.insert(0, children)
    folders = [children, *os.environ.get("PYTHONPATH", "").split(os.pathsep)]
    set_variables(
        {
            _INHERITED: json.dumps(vars(settings), default=os.path.abspath),
            _PARENTS_CACHE: os.environ["TRITON_CACHE_DIR"],
            "PYTHONPATH": os.pathsep.join(dict.fromkeys(filter(None, folders))),
            # FlagGems keeps its autotune choices in a file, where ours would mislead a later run on a chip.
            "FLAGGEMS_DB_URL": "sqlite://",
        }
    )


def install_as_parent_did() -> None:
    """In a process that a test has started."""
    given = json.loads(os.environ[_INHERITED])
    paths = {name: Path(given[name]) for name in ("compiler_bin", "lowering_bin", "cache") if given[name]}
    observations.become_child()
    # The test may have deleted the variable.
    set_variables({"TRITON_CACHE_DIR": os.environ.get("TRITON_CACHE_DIR") or os.environ[_PARENTS_CACHE]})
    install(HostSettings(**given | paths), None, [])

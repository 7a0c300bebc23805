"""Puts together the stand-ins for `torch_npu` and for CANN's `tbe`."""

import functools
import importlib.metadata
import importlib.util
import sys
import unittest
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any

import torch

from ascend_matrix_plugin.host.torch import generators, placement, references, registrations, runtime, stand_ins
from ascend_matrix_plugin.host.torch.operators import operators_run
from ascend_matrix_plugin.host.torch.stand_ins import StandIn
from ascend_matrix_plugin.host.torch.tensors import device_types, on_device, tensors_in
from ascend_matrix_plugin.shared.chips import ai_cores, memory_bytes, vector_cores
from ascend_matrix_plugin.shared.observations import HostGap, current, tell_parent

# Plain Python, which tests build on. It comes from the installed wheel.
_TEST_HELPERS = ("torch_npu.testing.testcase", "torch_npu.testing.common_utils", "torch_npu.testing.decorator")
_EAGER = "torch.compile runs eagerly on the host executor, so the kernels that it would generate were not run"


def install(chip: str) -> None:
    torch.utils.rename_privateuse1_backend("npu")
    version = _installed_version()
    functions, amp = runtime.device_functions(chip, version), runtime.amp_functions()
    parts = {name: StandIn(f"torch_npu.npu.{name}", **functions) for name in ("utils", "memory", "random", "streams")}
    parts["amp"] = StandIn("torch_npu.npu.amp", **amp)
    npu = StandIn("torch_npu.npu", **parts, **functions)
    native = StandIn("torch_npu._C", _npu_getCurrentRawStream=lambda device: 0)
    package = StandIn("torch_npu", npu=npu, _C=native, __version__=version, **references.OPERATORS)
    stand_ins.install(
        [package, npu, native, *parts.values(), *_tbe(chip)],
        special={
            "torch_npu.contrib.transfer_to_npu": lambda name: _redirect_cuda(functions, amp),
            **dict.fromkeys(_TEST_HELPERS, _from_the_wheel),
        },
    )
    stand_ins.stand_in_for_operators("npu", references.OPERATORS)
    torch._register_device_module("npu", npu)
    torch.Generator = generators.Generator
    registrations.install()
    placement.install()
    torch.compile = _noting_compiles(torch.compile)


def _noting_compiles(plain: Callable[..., Any]) -> Callable[..., Any]:
    """Dynamo leaves every function alone while our dispatch mode is active, so what it would generate is untested."""

    @functools.wraps(plain)
    def compile(model: Any = None, **options: Any) -> Any:
        compiled = plain(model, **options)
        # With no model it gives a decorator, which calls us again. A switch may have turned it off.
        if model is None or compiled is model:
            return compiled
        if not isinstance(compiled, torch.nn.Module):
            return _noting_calls(compiled)
        compiled.forward = _noting_calls(compiled.forward)
        return compiled

    return compile


def _noting_calls(compiled: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(compiled)
    def call(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        before = operators_run()
        try:
            return compiled(*args, **kwargs)
        finally:
            with torch._C.DisableTorchFunction():
                used_device = operators_run() > before or any(map(on_device, tensors_in(args, *kwargs.values())))
            if used_device and not torch._dynamo.config.disable and _EAGER not in current().unchecked:
                current().unchecked.append(_EAGER)
                tell_parent()

    return call


def _installed_version() -> str:
    try:
        return importlib.metadata.version("torch_npu")
    except importlib.metadata.PackageNotFoundError:
        return str(torch.__version__)


def _from_the_wheel(name: str) -> ModuleSpec | None:
    wheel = next(iter(importlib.metadata.distributions(name="torch_npu")), None)
    path = wheel and Path(str(wheel.locate_file(f"{name.replace('.', '/')}.py")))
    if not path or not path.is_file():
        return None
    if not importlib.util.find_spec("expecttest"):
        # torch_npu's TestCase derives from that package's, although its wheel does not ask for it.
        sys.modules["expecttest"] = StandIn("expecttest", TestCase=unittest.TestCase)
    return importlib.util.spec_from_file_location(name, path)


def _redirect_cuda(functions: dict[str, Any], amp: dict[str, Any]) -> None:
    """What importing `transfer_to_npu` does: code that asks for CUDA gets the NPU."""
    device_types.add("cuda")
    vars(torch.cuda).update({name: value for name, value in functions.items() if not name.startswith("_")})
    vars(torch.cuda.amp).update(amp)
    torch.Tensor.cuda, torch.Tensor.is_cuda = torch.Tensor.npu, torch.Tensor.is_npu
    torch.nn.Module.cuda = torch.nn.Module.npu
    torch.jit.script = lambda function, *_, **__: function
    plain = torch.autocast.__init__

    def start_autocast(self: Any, device_type: str, *args: Any, **kwargs: Any) -> None:
        plain(self, device_type.replace("cuda", "npu"), *args, **kwargs)

    torch.autocast.__init__ = start_autocast


def _tbe(chip: str) -> list[StandIn]:
    """The facts that CANN gives about the chip that is being compiled for."""
    facts = {
        **{f"{memory}_SIZE": size for memory, size in memory_bytes(chip).items()},
        **dict.fromkeys(("CORE_NUM", "CUBE_CORE_CNT"), ai_cores(chip)),
        "VECTOR_CORE_CNT": vector_cores(chip),
        "FULL_SOC_VERSION": chip,
    }

    def get_soc_spec(key: str) -> object:
        if key not in facts:
            raise HostGap(f"tbe.common.platform.get_soc_spec({key!r})")
        return facts[key]

    def set_current_compile_soc_info(soc_version: str, *args: Any, **kwargs: Any) -> None:
        if soc_version != chip:
            raise HostGap(f"tbe.common.platform for {soc_version} while it compiles for {chip}")

    functions = {"get_soc_spec": get_soc_spec, "set_current_compile_soc_info": set_current_compile_soc_info}
    members = {**functions, **{key: key for key in facts}}
    details = StandIn("tbe.common.platform.platform_info", **members)
    platform = StandIn("tbe.common.platform", platform_info=details, **members)
    common = StandIn("tbe.common", platform=platform)
    return [StandIn("tbe", common=common), common, platform, details]

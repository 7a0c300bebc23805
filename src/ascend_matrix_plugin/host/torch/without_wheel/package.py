"""Puts together the stand-in's modules."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from ascend_matrix_plugin.host.torch import references, stand_ins
from ascend_matrix_plugin.host.torch.operators import operators_run
from ascend_matrix_plugin.host.torch.stand_ins import StandIn
from ascend_matrix_plugin.host.torch.tensors import device_types, on_device, tensors_in
from ascend_matrix_plugin.host.torch.without_wheel import generators, placement, registrations, runtime
from ascend_matrix_plugin.shared.observations import current, tell_parent

_EAGER = "torch.compile runs eagerly on the host executor, so the kernels that it would generate were not run"


def install(chip: str) -> None:
    torch.utils.rename_privateuse1_backend("npu")
    functions, amp = runtime.device_functions(chip), runtime.amp_functions()
    parts = {name: StandIn(f"torch_npu.npu.{name}", **functions) for name in ("utils", "memory", "random", "streams")}
    parts["amp"] = StandIn("torch_npu.npu.amp", **amp)
    npu = StandIn("torch_npu.npu", **parts, **functions)
    native = StandIn("torch_npu._C", _npu_getCurrentRawStream=lambda device: 0)
    operators = {name: _for_device(reference) for name, reference in references.ON_THE_CPU.items()}
    package = StandIn("torch_npu", npu=npu, _C=native, __version__=str(torch.__version__), **operators)
    stand_ins.replace_packages([package, npu, native, *parts.values()])
    stand_ins.on_import("torch_npu.contrib.transfer_to_npu", lambda: _redirect_cuda(functions, amp))
    stand_ins.stand_in_for_operators("npu", operators)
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


def _for_device(reference: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(reference)
    def moving(*args: Any, **kwargs: Any) -> Any:
        args, kwargs = tree_map_only(torch.Tensor, torch.Tensor.cpu, (args, kwargs))
        with torch.device("cpu"):
            return tree_map_only(torch.Tensor, torch.Tensor.npu, reference(*args, **kwargs))

    return moving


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

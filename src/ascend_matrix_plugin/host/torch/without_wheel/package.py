"""Puts together the stand-in's modules."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from ascend_matrix_plugin.host.torch import references, stand_ins
from ascend_matrix_plugin.host.torch.stand_ins import StandIn
from ascend_matrix_plugin.host.torch.tensors import device_types
from ascend_matrix_plugin.host.torch.without_wheel import generators, placement, registrations, runtime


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

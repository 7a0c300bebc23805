"""Takes the place of each of torch_npu's kernels that would call CANN. Views, storages and `.to()` stay its own."""

import ctypes
import functools
import re
import warnings
from collections.abc import Callable
from numbers import Number
from typing import Any

import numpy as np
import torch
from torch._C import DispatchKey
from torch.utils._pytree import tree_map_only

from ascend_matrix_plugin.host.torch import mixing, operators, references, tensors
from ascend_matrix_plugin.host.torch.operators import AUTOGRAD, BACKEND, COMPOSITE, by_name, has_kernel, unwritten
from ascend_matrix_plugin.host.torch.precision import names
from ascend_matrix_plugin.host.torch.wheel.helpers import HELPERS
from ascend_matrix_plugin.shared.observations import HostGap

# Besides the views, these work with no operator of CANN's.
_ITS_OWN = names("""
    as_strided_ resize_ resize_as_ set_ squeeze_ unsqueeze_ is_set_to _to_copy empty_like new_empty_strided
    _local_scalar_dense _pin_memory is_pinned record_stream get_npu_format get_storage_size
""")
# Above autograd, these only call other operators, and so decide what Inductor is given.
_ITS_OWN_COMPOSITES = ("to", "contiguous", "softmax", "dropout")
# Split into others on the device, the first would hold all scores at once, and the rest need kernels of CUDA's.
_MOVED = ("scaled_dot_product_attention", "lstm", "lstm_cell", "gru")
_GENERATED_GRADIENT = re.compile(rf"^{AUTOGRAD}: registered at \S*/VariableType", re.MULTILINE)
_PACK = "aten::_pack_padded_sequence"
_NAMESPACES = ("aten", "npu", "atb")
_CPU = torch.device("cpu")
_BELOW_BACKEND_SELECT = torch._C._dispatch_keyset_full_after(DispatchKey.BackendSelect)


def _allocated(size: Any, stride: Any, dtype: Any, device: Any, pin_memory: Any = None) -> Any:
    """By torch_npu's allocator, through an operator that no project replaces."""
    allocate = torch.ops.npu.empty_with_format.default
    if stride is None:
        return allocate(size, dtype=dtype, device=device, pin_memory=pin_memory)
    span = 1 + sum((length - 1) * step for length, step in zip(size, stride, strict=True)) if all(size) else 0
    flat = allocate([span], dtype=dtype, device=device, pin_memory=pin_memory)
    return flat.set_(flat.untyped_storage(), 0, size, stride)


def _empty(size: Any, stride: Any = None, *, dtype: Any = None, device: Any = None, **options: Any) -> Any:
    if options.get("memory_format") not in (None, torch.contiguous_format):
        stride = torch.empty(size, device="meta", memory_format=options["memory_format"]).stride()
    return unwritten(_allocated(size, stride, dtype, device, options.get("pin_memory")))


def _empty_like(keys: Any, tensor: Any, **options: Any) -> Any:
    made = torch.ops.aten.empty_like.default.redispatch(keys & _BELOW_BACKEND_SELECT, tensor, **options)
    return unwritten(made) if made.device.type == "npu" else made


def _generator_of(given: Any) -> Any:
    return torch.npu.default_generators[0] if given is None else given


class _Call:
    """Shows one call's tensors to the CPU, where they lie, and brings back its results."""

    def __init__(self) -> None:
        # Each argument as the CPU gets it, and as it came, by the former's id.
        self.given: dict[int, tuple[Any, Any]] = {}
        self.mixed = False

    def for_cpu(self, value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            seen = tensors.for_the_cpu(value)
            self.given[id(seen)] = seen, value
            self.mixed |= seen is value
            return seen
        if isinstance(value, list | tuple):
            return [self.for_cpu(each) for each in value]
        return _CPU if isinstance(value, torch.device) else value

    def for_device(self, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return type(value)(map(self.for_device, value))
        if not isinstance(value, torch.Tensor):
            return value
        if id(value) in self.given:
            return self.given[id(value)][1]
        return _uploaded(value)

    def resizable(self, value: Any) -> Any:
        """A copy of an output, since the CPU cannot enlarge the device's storage."""
        if isinstance(value, list):
            return list(map(self.resizable, value))
        tensor = self.given[id(value)][1]
        copy = tensors.for_the_cpu(tensor).clone()
        self.given[id(copy)] = copy, tensor
        return copy

    def write_back(self, seen: Any) -> None:
        tensor = self.given[id(seen)][1]
        if seen.shape != tensor.shape or seen.data_ptr() != tensor.data_ptr():
            result = seen.clone()
            tensors.for_the_cpu(tensor.resize_(result.shape)).copy_(result)


def _uploaded(result: Any) -> Any:
    if result.is_contiguous() and not (result.is_conj() or result.is_neg()):
        tensor = _allocated(result.shape, None, result.dtype, "npu")
        ctypes.memmove(tensor.data_ptr(), result.data_ptr(), result.nbytes)
        return tensor
    tensor = _allocated(result.shape, torch.empty_like(result, device="meta").stride(), result.dtype, "npu")
    tensors.for_the_cpu(tensor).copy_(result)
    return tensor


def _with_tensors(compute: Callable[..., Any], x: Any, y: Any, /, *args: Any, **kwargs: Any) -> Any:
    """PyTorch hands a kernel in Python a number where it had wrapped one, and most operators take none back."""
    if isinstance(x, Number) or isinstance(y, Number):
        dtype = torch.result_type(x, y)
        x, y = (torch.from_numpy(np.array(one)).to(dtype) if isinstance(one, Number) else one for one in (x, y))
    return compute(x, y, *args, **kwargs)


@functools.cache
def _computation(name: str) -> tuple[Any, Callable[..., Any], list[str]]:
    """The operator, what computes it on CPU tensors, and the names of its outputs."""
    operator = by_name(name)
    outputs = [argument.name for argument in operator._schema.arguments if argument.is_out]
    own = HELPERS.get(operator.__name__.removesuffix(".default")) or references.ON_THE_CPU.get(operator._opname)
    if own:
        return operator, own, outputs
    general = ("CPU", COMPOSITE, "CompositeExplicitAutograd", "CompositeExplicitAutogradNonFunctional")
    if operator.namespace != "aten":
        raise HostGap(f"torch_npu.{operator._opname}")
    if not any(has_kernel(name, key) for key in general):
        raise HostGap(f"{name}, which PyTorch lacks on the CPU")
    compute = operators.on_the_cpu(operator, _generator_of)
    if not torch._C._should_allow_numbers_as_tensors(operator._opname):
        kinds = [argument.type.kind() for argument in operator._schema.arguments if not argument.kwarg_only]
        if kinds[:2] == ["TensorType"] * 2:
            compute = functools.partial(_with_tensors, compute)
    return operator, compute, outputs


def _compute(name: str, /, *args: Any, **kwargs: Any) -> Any:
    __tracebackhide__ = True
    operator, compute, outputs = _computation(name)
    operators.count.operators += 1
    call = _Call()
    seen, named = call.for_cpu(args), {key: call.for_cpu(value) for key, value in kwargs.items()}
    if call.mixed:
        mixing.check(operator, args, tensors.tensors_in(*args, *kwargs.values()))
    try:
        try:
            result = compute(*seen, **named)
        except RuntimeError as error:
            if "not resizable" not in str(error):
                raise
            named |= {key: call.resizable(named[key]) for key in outputs}
            result = compute(*seen, **named)
    except RuntimeError as error:
        operators.blame_the_cpu(error)
        raise
    for output in tensors.tensors_in(*map(named.get, outputs)):
        call.write_back(output)
    if kwargs.get("device") is not None and kwargs["device"].type != "npu":
        # As by `zeros_like(x, device="cpu")`.
        return result.to(kwargs["device"])
    return call.for_device(result)


def _copy_and_resize(source: Any, target: Any) -> Any:
    """With this, torch_npu brings back what its own fallback has computed on the CPU."""
    tensors.for_the_cpu(target.resize_(source.shape)).copy_(tensors.for_the_cpu(source))
    return target


def _by_pytorch(key: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
    """Runs PyTorch's general kernel, which calls other operators."""
    __tracebackhide__ = True
    return by_name(name)._op_dk(key, *args, **kwargs)


def _differentiated(name: str, /, *args: Any, **kwargs: Any) -> Any:
    """torch_npu gives this composite a gradient of CANN's, and calls the device's kernel, which may be a project's."""
    __tracebackhide__ = True
    if f"{name.replace('::', '/')}/{BACKEND}" not in torch.library._impls:
        return _by_pytorch(DispatchKey.CompositeImplicitAutograd, name, *args, **kwargs)
    if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors.tensors_in(*args)):
        raise HostGap(f"torch_npu's gradient of {name}")
    return _by_pytorch(DispatchKey.PrivateUse1, name, *args, **kwargs)


def _moved(name: str, /, *args: Any, **kwargs: Any) -> Any:
    """Runs the operator on copies for the CPU, which autograd follows. Tensors that are traced have nothing to copy."""
    operator, first = by_name(name), args[0]
    if type(first) is not torch.Tensor or torch._is_functional_tensor(first) or not tensors.on_device(first):
        return _by_pytorch(DispatchKey.CompositeImplicitAutograd, name, *args, **kwargs)
    if operator._overloadname != "data":
        mixing.check(operator, args, tensors.tensors_in(*args))
    result = operators.on_the_cpu(operator, _generator_of)(
        *tree_map_only(torch.Tensor, torch.Tensor.cpu, args), **kwargs
    )
    return tree_map_only(torch.Tensor, lambda tensor: tensor.to(first.device), result)


def _above_autograd(name: str) -> Callable[..., Any] | None:
    """What takes the place of a kernel that torch_npu has there, and that would call CANN directly."""
    namespace, _, short = name.partition(".")[0].partition("::")
    if namespace != "aten" or short in _ITS_OWN_COMPOSITES:
        return None
    if short in _MOVED:
        return functools.partial(_moved, name)
    if has_kernel(name, COMPOSITE):
        if _GENERATED_GRADIENT.search(torch._C._dispatch_dump(name)):
            return functools.partial(_differentiated, name)
        return functools.partial(_by_pytorch, DispatchKey.CompositeImplicitAutograd, name)
    return functools.partial(_by_pytorch, DispatchKey.Autograd, name) if short.startswith("_fft_") else None


def _calls_cann(name: str) -> bool:
    packet, _, overload = name.partition(".")
    namespace, _, short = packet.partition("::")
    if namespace not in _NAMESPACES or short in _ITS_OWN:
        return False
    try:
        results = torch._C._get_schema(packet, overload).returns
    except RuntimeError:
        # Some kernels are registered under names that no operator has.
        return False
    return not any(result.alias_info and not result.alias_info.is_write for result in results)


def _plainly(kernel: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    __tracebackhide__ = True
    with torch._C.DisableTorchFunction():
        return kernel(*args, **kwargs)


def install() -> None:
    registered = torch._C._dispatch_get_registrations_for_dispatch_key
    kernels: dict[tuple[str, str], Callable[..., Any]] = {
        (name, BACKEND): functools.partial(_compute, name) for name in registered(BACKEND) if _calls_cann(name)
    }
    kernels |= {(name, AUTOGRAD): kernel for name in registered(AUTOGRAD) if (kernel := _above_autograd(name))}
    kernels |= {
        ("aten::empty.memory_format", BACKEND): _empty,
        ("aten::empty_strided", BACKEND): _empty,
        ("aten::empty_like", "BackendSelect"): _empty_like,
        ("aten::_copy_from_and_resize", BACKEND): _copy_and_resize,
        # One of its results stays on the CPU.
        (_PACK, BACKEND): functools.partial(_by_pytorch, DispatchKey.CompositeExplicitAutograd, _PACK),
    }
    # Between the graphs of a compiled function, Dynamo would trace our kernels too.
    plainly = torch._dynamo.disable(_plainly)
    # Not through `torch.library`, which would then refuse a project's own kernels for the same operators.
    libraries = {space: torch._C._dispatch_library("IMPL", space, "") for space in _NAMESPACES}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for (name, key), kernel in kernels.items():
            namespace, _, short = name.partition("::")
            libraries[namespace].impl(short, key, functools.partial(plainly, kernel), key == "BackendSelect")
    # They must outlive whatever runs at the exit.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(libraries))

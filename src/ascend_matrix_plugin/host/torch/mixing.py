"""Which operators refuse CPU tensors beside the device's, after PyTorch's rules and torch_npu's operators."""

from typing import Any

from ascend_matrix_plugin.host.torch.tensors import on_device, storage_of, tensors_in

# They copy, take only a shape, or keep lengths and factors on the CPU.
_TAKE_BOTH = {
    *("copy", "_foreach_copy", "set", "is_set_to", "is_same_size", "resize_as", "_foreach_addcdiv", "_foreach_addcmul"),
    *("_ctc_loss", "_pack_padded_sequence", "_has_compatible_shallow_copy_type"),
}
# Their last tensor is read as a number, from either side.
_FILLS = ("fill", "masked_fill", "index_fill")


def _needs_moving(tensor: Any) -> bool:
    """One with no dimension counts as a number. Of one with no storage, such as a sparse one, we know no side."""
    return not on_device(tensor) and storage_of(tensor) is not None and tensor.dim() > 0 and tensor.numel() > 0


def are_mixed(tensors: list[Any]) -> bool:
    return any(map(_needs_moving, tensors)) and any(map(on_device, tensors))


def check(operator: Any, args: Any, inputs: list[Any]) -> None:
    __tracebackhide__ = True
    name = operator._opname.removesuffix("_")
    if operator.namespace != "aten" or name in _TAKE_BOTH:
        return
    if name == "index":
        # The device's tensors take indices from the CPU, but not the other way round.
        inputs = [] if on_device(args[0]) else inputs
    elif name in ("index_put", "_index_put_impl"):
        inputs = [args[0], args[2]] if args[2].numel() > 1 else []
    elif name in _FILLS and tensors_in(args[-1]):
        inputs = inputs[:-1]
    if are_mixed(inputs):
        shape = tuple(next(filter(_needs_moving, inputs)).shape)
        raise RuntimeError(
            "Expected all tensors to be on the same device, but found at least two devices, npu:0 and cpu! "
            f"{name} was given a CPU tensor of shape {shape}. Move it with .npu(), or the others with .cpu()."
        )

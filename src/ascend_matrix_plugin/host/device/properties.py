"""What `torch.npu.get_device_properties` answers, which depends on the chip and on the release of torch_npu."""

from types import SimpleNamespace

from torch.torch_version import TorchVersion

from ..chips import ai_cores, vector_cores

# The smallest of the 910B chips has this much. Nothing is refused for exceeding it.
MEMORY_BYTES = 32 << 30

# torch_npu has CUDA's fields so that code for CUDA can read them, and leaves them at None.
_CUDA_FIELDS = (
    "major",
    "minor",
    "is_multi_gpu_board",
    "is_integrated",
    "multi_processor_count",
    "max_threads_per_multi_processor",
    "warp_size",
    "regs_per_multiprocessor",
    "gcnArchName",
)
# The wheels of torch_npu's release 26.0.0, which began to fill one of them. Every wheel for a later torch fills it too.
_COUNTS_PROCESSORS_SINCE = {"2.7.": "2.7.1.post4", "2.8.": "2.8.0.post4", "2.9.": "2.9.0.post2"}


def device_properties(chip: str, torch_npu_version: str) -> SimpleNamespace:
    since = next(
        (first for line, first in _COUNTS_PROCESSORS_SINCE.items() if torch_npu_version.startswith(line)), None
    )
    properties = SimpleNamespace(
        name=chip,
        total_memory=MEMORY_BYTES,
        cube_core_num=ai_cores(chip),
        vector_core_num=vector_cores(chip),
        **dict.fromkeys(_CUDA_FIELDS),
    )
    if TorchVersion(torch_npu_version) >= (since or "2.10.0"):
        properties.multi_processor_count = properties.vector_core_num
    return properties

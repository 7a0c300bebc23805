"""Makes a torch for CUDA forget the options of CUDA's allocator, which the CPU build of an Ascend host never had.

torch_npu 2.10.0.post7 registers one of the same name, and torch then aborts. No function takes an option back.
"""

import ctypes
from collections.abc import Iterator

# The static sets in c10/core/AllocatorConfig.h and c10/cuda/CUDAAllocatorConfig.h.
_REGISTERED = "_ZZN3c1016CachingAllocator26AcceleratorAllocatorConfig14getMutableKeysB5cxx11EvE4keys"
_OF_CUDA = "_ZZN3c104cuda20CUDACachingAllocator19CUDAAllocatorConfig7getKeysB5cxx11EvE4keys"


class _Node(ctypes.Structure):
    """How a node of libstdc++'s unordered_set<string> begins."""

    _fields_ = (("next", ctypes.c_void_p), ("text", ctypes.c_char_p), ("length", ctypes.c_size_t))


def _nodes(library: ctypes.CDLL, symbol: str) -> Iterator[_Node]:
    # The first node follows the buckets and their count.
    address = (ctypes.c_void_p * 3).in_dll(library, symbol)[2]
    while address:
        node = _Node.from_address(address)
        yield node
        address = node.next


def forget_those_of_cuda(library: ctypes.CDLL) -> None:
    if not (hasattr(library, _OF_CUDA) and hasattr(library, _REGISTERED)):
        return
    of_cuda = {node.text for node in _nodes(library, _OF_CUDA)}
    for node in _nodes(library, _REGISTERED):
        if node.text in of_cuda:
            node.length = 0

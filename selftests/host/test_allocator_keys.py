import ctypes
import subprocess

from ascend_matrix_plugin.host.torch.wheel.allocator_keys import forget_those_of_cuda

# CI has one torch, which is too old to have these sets.
SETS = """
#include <string>
#include <unordered_set>
using Keys = std::unordered_set<std::string>;
namespace c10::CachingAllocator {
struct AcceleratorAllocatorConfig {
    static Keys& getMutableKeys() { static Keys keys{"general"}; return keys; }
};
}
namespace c10::cuda::CUDACachingAllocator {
struct CUDAAllocatorConfig {
    static const Keys& getKeys() { static Keys keys{"short", "a_key_too_long_to_lie_in_its_string"}; return keys; }
};
}
extern "C" int is_new(const char* key) {
    return c10::CachingAllocator::AcceleratorAllocatorConfig::getMutableKeys().insert(key).second;
}
extern "C" void start_cuda() {
    for (auto& key : c10::cuda::CUDACachingAllocator::CUDAAllocatorConfig::getKeys()) is_new(key.c_str());
}
"""
KEYS = (b"short", b"a_key_too_long_to_lie_in_its_string", b"general")


def test_only_the_keys_of_cuda_can_be_registered_again(tmp_path):
    build = ["g++", "-std=c++17", "-shared", "-fPIC", "-xc++", "-", "-o", tmp_path / "sets.so"]
    subprocess.run(build, input=SETS, text=True, check=True)
    library = ctypes.CDLL(str(tmp_path / "sets.so"))
    library.start_cuda()
    forget_those_of_cuda(ctypes.CDLL("libm.so.6"))
    assert list(map(library.is_new, KEYS)) == [0, 0, 0]
    forget_those_of_cuda(library)
    assert list(map(library.is_new, KEYS)) == [1, 1, 0]

// The little of ATen and torch_npu that a launcher uses. The real headers take the compiler over ten seconds, so one
// test uses them, and the others put this in their place.
#pragma once
#include <algorithm>

namespace at {
enum { kPrivateUse1, kByte };
struct TensorOptions { TensorOptions device(int) { return *this; } TensorOptions dtype(int) { return *this; } };
}
namespace at_npu::native {
struct OpCommand {
  OpCommand &Name(const char *) { return *this; }
  template <class Call> OpCommand &SetCustomHandler(Call call) { call(); return *this; }
  void Run() {}
};
}

// The test mode of ONNXC_GUARD_PAGES=1, in which a kernel that leaves a buffer crashes.
//
// A kernel gets copies of all its buffers, the caller's and the weights included, each between two
// unreadable pages. Few buffers fill whole pages, so it runs twice: first with each copy against
// the page before it, and then against the page after it. Private to the runtime.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <span>

#include "runtime/exec/buffers.h"

namespace onnxc::runtime {

class GuardPages {
 public:
  static bool are_wanted();

  // Calls `run` twice, with the call's `addresses` and each thread's `scratch` replaced.
  void call(const plan::CallKernel& call, const Buffers& buffers, std::span<void*> addresses,
            std::span<std::byte*> scratch, int64_t scratch_bytes, const std::function<void()>& run);

 private:
  enum class Side : uint8_t { Start, End };
  std::byte* room(size_t number, int64_t bytes, Side side);

  std::deque<Pages> blocks_;
};

}  // namespace onnxc::runtime

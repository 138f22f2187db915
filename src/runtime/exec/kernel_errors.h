// The errors of a kernel, which are the same on every target. Private to the runtime.
#pragma once

#include <fmt/core.h>

#include <cstdint>

#include "runtime/format/plan.h"

namespace onnxc::runtime {

// Only a broadcast that no memory could hold asks for more, and the kernel would run for weeks.
inline void check_operations(int64_t operations) {
  if (operations > int64_t{1} << 56)
    throw Error(Kind::LimitExceeded,
                "its operands are too large: it would take over 2^56 operations");
}

// `status` is one more than the number of the check that failed.
inline Error index_error(const plan::Plan& plan, const plan::CallKernel& call, int32_t status,
                         int64_t index, int64_t extent) {
  ONNXC_CHECK(status > 0 && status <= std::ssize(call.index_checks));
  const plan::NodeId node = call.index_checks[status - 1];
  return Error(
      {.kind = Kind::IndexOutOfRange,
       .message = fmt::format("index {} is out of range for an axis of {} elements", index, extent),
       .found = fmt::format("index {}", index),
       .expected = extent > 0 ? fmt::format("{} to {}", -extent, extent - 1) : "no index",
       .node = node == plan::kNone ? SourceNode{} : plan.nodes[node].source});
}

}  // namespace onnxc::runtime

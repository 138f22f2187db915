// The numbers of the ONNX nodes that a primitive came from.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace onnxc::inline ir {

// A value that thousands of nodes share does not name them all: that would take quadratic time.
inline void add_origins(std::vector<int32_t>& origins, const std::vector<int32_t>& more) {
  constexpr size_t kMaxOrigins = 8;
  for (const int32_t origin : more) {
    if (origins.size() >= kMaxOrigins) return;
    if (std::find(origins.begin(), origins.end(), origin) == origins.end())
      origins.push_back(origin);
  }
}

}  // namespace onnxc::inline ir

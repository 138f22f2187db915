// Searches for where something that can be tested begins to hold.
#pragma once

#include <algorithm>
#include <functional>
#include <optional>

namespace onnxc::tools::debug {

// A number in (low, high] for which `holds` does, and for the one before it does not. It is taken
// to hold for `high` and not for `low`.
inline int boundary(int low, int high, const std::function<bool(int)>& holds) {
  while (high - low > 1) {
    const int middle = low + ((high - low) / 2);
    (holds(middle) ? high : low) = middle;
  }
  return high;
}

// The same, but it tests `high` too, and is quick when the answer is near `low`.
inline std::optional<int> early_boundary(int low, int high, const std::function<bool(int)>& holds) {
  for (int step = 1; low < high; step *= 2) {
    const int next = std::min(low + step, high);
    if (holds(next)) return boundary(low, next, holds);
    low = next;
  }
  return std::nullopt;
}

}  // namespace onnxc::tools::debug

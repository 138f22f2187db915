// Tells when the memory that was once needed is far more than the latest runs have needed.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

namespace onnxc::runtime {

// A context reviews its memory after this many runs.
inline constexpr int kRunsBetweenReviews = 32;

class HighWater {
 public:
  void note(int64_t bytes) { recent_ = std::max(recent_, bytes); }

  // Begins a new period. If this is true, it forgets the earlier ones.
  bool has_fallen() {
    constexpr int64_t kNotWorthIt = int64_t{256} << 10;
    const int64_t recent = std::exchange(recent_, 0);
    const bool fallen = highest_ - recent > (recent / 8) + kNotWorthIt;
    highest_ = fallen ? 0 : std::max(highest_, recent);
    return fallen;
  }

 private:
  int64_t recent_ = 0;
  int64_t highest_ = 0;
};

}  // namespace onnxc::runtime

// The limits of docs/limits.md that more than one folder enforces.
#pragma once

namespace onnxc::inline base {

inline constexpr int kMaxRank = 32;
inline constexpr int kMaxThreads = 1024;

}  // namespace onnxc::inline base

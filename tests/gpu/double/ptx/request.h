// One instruction's accesses to memory, lane by lane.
#pragma once

#include <array>
#include <cstring>

#include "ptx/kernel.h"

namespace onnxc::cuda_double {

struct Request {
  int warp;
  Lanes lanes;
  int bytes;
  std::array<uint64_t, kLanes> addresses;
};
using Chunk = std::array<std::byte, 16>;
using Chunks = std::array<Chunk, kLanes>;
using Places = std::array<std::byte*, kLanes>;

// Without a call for the usual sizes.
inline void copy_bytes(std::byte* to, const std::byte* from, size_t bytes) {
  if (bytes == 16)
    std::memcpy(to, from, 16);
  else if (bytes == 4)
    std::memcpy(to, from, 4);
  else
    std::memcpy(to, from, bytes);
}

}  // namespace onnxc::cuda_double

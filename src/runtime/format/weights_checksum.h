// The checksum of a program's weights: XXH3-64 of the XXH3-64s of blocks of 1 MiB, so that threads
// can share the work. See docs/program-format.md.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "base/support/thread_pool.h"

namespace onnxc::runtime {

uint64_t checksum(std::span<const std::byte> bytes);  // XXH3-64.

class WeightsChecksum {
 public:
  // With the header's checksum in it, one program's weights do not pass for another's.
  explicit WeightsChecksum(uint64_t header_checksum) : sums_{header_checksum} {}

  void add(ThreadPool& pool, std::span<const std::byte> bytes);  // Pieces may have any sizes.
  uint64_t finish() &&;

 private:
  std::vector<uint64_t> sums_;
  std::vector<std::byte> begun_;  // The start of a block.
};

}  // namespace onnxc::runtime

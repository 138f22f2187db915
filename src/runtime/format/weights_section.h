// The weights of a `.oxc` file: writing them, and their checksum. See docs/program-format.md.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "base/support/file.h"
#include "base/support/thread_pool.h"
#include "runtime/format/executable.h"

namespace onnxc::runtime {

uint64_t checksum(std::span<const std::byte> bytes);  // XXH3-64.

// XXH3-64 of the XXH3-64s of blocks of 1 MiB, so that threads can share the work.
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

// Makes the weights in a bounded amount of memory, appends them to `file` with zeros
// between them, and adds all of that to `checksum`.
void write_weights(AtomicFile& file, std::span<const LazyConstant> weights,
                   WeightsChecksum& checksum);

}  // namespace onnxc::runtime

// The memory that kernels and copies can reach: the cards' own, and pinned memory of the host.
//
// A device address is one that the host cannot map, and is never given out twice.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <map>
#include <memory>
#include <vector>

namespace onnxc::cuda_double {

struct Allocation {
  struct Free {
    void operator()(void* memory) const { std::free(memory); }
  };
  // What a launch has done to 16 bytes, a bit for each: see global_memory.h.
  struct Uses {
    uint32_t block;       // The last to touch them.
    uint16_t own;         // It stored to these.
    uint16_t others;      // Earlier blocks did.
    uint16_t unreleased;  // And made no handshake.
    uint16_t atomic;
    uint16_t constant;
  };

  uint64_t address = 0;
  uint64_t bytes = 0;
  int device = 0;
  bool is_pinned = false;
  std::byte* data = nullptr;
  std::unique_ptr<std::byte, Free> owned;  // Null for memory that was only registered.
  std::unique_ptr<Uses, Free> uses;

  bool holds(uint64_t start, uint64_t count) const {
    return start - address < bytes && count <= bytes - (start - address);
  }
};

class Memory {
 public:
  static bool is_device_address(uint64_t address);

  // It starts poisoned.
  Allocation& allocate(uint64_t bytes, int device, bool is_pinned);
  Allocation& pin(std::byte* data, uint64_t bytes, int device);
  void free(const Allocation& allocation);

  Allocation* find(uint64_t address);
  // Throws CUDA_ERROR_ILLEGAL_ADDRESS unless one allocation holds all of these bytes.
  Allocation& holder(uint64_t address, uint64_t bytes);
  const std::map<uint64_t, Allocation>& allocations() const { return allocations_; }
  uint64_t bytes_on(int device) const;

  uint32_t blocks_run = 0;

 private:
  Allocation& add(Allocation allocation);

  std::map<uint64_t, Allocation> allocations_;
  uint64_t regions_ = 0;
};

}  // namespace onnxc::cuda_double

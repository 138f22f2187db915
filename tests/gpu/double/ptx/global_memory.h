// Global memory as one launch sees it.
//
// What ld.global.nc reads must not change during the launch. Blocks run in no order, so one may
// read or change what another has stored only by a handshake: the first stores, fences and then
// runs an atomic; the second runs an atomic and then fences. Any thread of each block will do.
#pragma once

#include <vector>

#include "ptx/memory.h"
#include "ptx/request.h"

namespace onnxc::cuda_double {

class GlobalMemory {
 public:
  enum class Use : uint8_t { Read, Constant, Store, Atomic };

  GlobalMemory(Memory& memory, int device)
      : memory_(memory), device_(device), first_block_(memory.blocks_run + 1) {}

  void start_block();
  void fence();
  // A store names its values: it may repeat what another block has stored.
  void locate(const Request& request, Use use, Places& places, const Chunks* values = nullptr);

 private:
  Allocation& reach(uint64_t address, int bytes) const;
  void catch_up(Allocation::Uses& uses) const;
  template <Use kUse>
  void locate(const Request& request, Places& places, const Chunks* values);
  [[noreturn]] void report(const Allocation::Uses& uses, uint64_t offset) const;

  struct Handshake {
    bool has_stored = false;
    bool has_fenced_stores = false;
    bool has_run_atomic = false;
    bool has_acquired = false;
  };

  Memory& memory_;
  int device_;
  uint32_t first_block_;
  uint32_t block_ = 0;
  Handshake handshake_;
  std::vector<bool> has_released_;  // For each block so far.
};

}  // namespace onnxc::cuda_double

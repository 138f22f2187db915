// What an instruction can see of the block that runs it.
#pragma once

#include <vector>

#include "ptx/global_memory.h"
#include "ptx/launch.h"
#include "ptx/shared_memory.h"

namespace onnxc::cuda_double {

struct Warp {
  // Lanes that stand at the same instruction. They run together only because that is quick.
  struct Path {
    int next;
    Lanes lanes;
    bool is_waiting;  // For other lanes.
  };

  int number = 0;
  Lanes lanes = 0;  // The last warp may lack some.
  std::byte* registers = nullptr;
  std::vector<Path> paths;
  int barrier = -1;  // The one at which it stands.

  template <typename T = uint32_t>
  T* at(Slot slot) const {
    return reinterpret_cast<T*>(registers + slot);
  }
};

struct Block {
  const Kernel& kernel;
  const Launch& launch;
  const Conditions& conditions;
  GlobalMemory global;
  SharedMemory shared;
  std::vector<std::byte> local;  // Thread after thread.
};

// The addresses that the instruction has in `sources[index]` and `immediates[index]`. Checks their
// alignment, and counts them for a profile.
Request request_of(const Instruction& instruction, int index, Space space, const Block& block,
                   const Warp& warp, Lanes lanes);

}  // namespace onnxc::cuda_double

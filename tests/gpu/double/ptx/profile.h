// What a profiler would say of a kernel's accesses to memory.
#pragma once

#include <map>
#include <string>

#include "ptx/request.h"

namespace onnxc::cuda_double {

struct Profile {
  // The cost is in passes over shared memory's banks, or in sectors of 32 bytes.
  struct Accesses {
    uint64_t requests = 0;
    uint64_t cost = 0;
    uint64_t least_cost = 0;
  };

  void count(const Instruction& instruction, Space space, const Request& request);
  // The totals, and the lines that waste most.
  std::string describe(const Module& module, const Kernel& kernel) const;

  uint64_t instructions = 0;       // Of whole warps, as decoded: a rare form takes several.
  std::map<int, Accesses> shared;  // By line.
  std::map<int, Accesses> global;
};

}  // namespace onnxc::cuda_double

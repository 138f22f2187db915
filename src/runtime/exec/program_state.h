// What loading prepares, so that a run finds everything by index. Private to the runtime.
#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "runtime/exec/allocators.h"
#include "runtime/exec/expressions.h"
#include "runtime/exec/program.h"
#include "runtime/format/backend.h"
#include "runtime/format/kernel_abi.h"

namespace onnxc::inline base {
class MappedFile;
}  // namespace onnxc::inline base

namespace onnxc::runtime {

namespace cuda {
struct ResidentProgram;
}  // namespace cuda

struct Program::State {
  struct Region {
    size_t first_step = 0;               // Steps are numbered through all regions, in order.
    std::vector<plan::BufferId> locals;  // The heap buffers that end with the region.
    std::vector<int32_t> arena_symbols;  // The newest symbol of each size in its arena.
  };

  struct Unchecked {
    std::shared_ptr<const MappedFile> file;  // Null unless there is a check left to make.
    uint64_t checksum = 0;
  };

  // The first executor for a card loads the program onto it.
  struct Cards {
    std::mutex mutex;
    std::map<int, std::shared_ptr<const cuda::ResidentProgram>> programs;
  };

  explicit State(plan::Plan valid_plan) : plan(std::move(valid_plan)), schedule(plan) {}

  const std::byte* weights_of(plan::BufferId id) const {
    return shared_weights.empty() ? weights.get() + plan.buffers[id].weights_offset
                                  : shared_weights[id].get();
  }

  std::shared_ptr<const std::byte> own_weights_of(plan::BufferId id) const {
    return {shared_weights.empty() ? weights : shared_weights[id], weights_of(id)};
  }

  plan::Plan plan;
  ExpressionSchedule schedule;
  Pages code_pages;
  std::span<const std::byte> code;  // In those, or in a model's library. A GPU's is PTX.
  std::vector<KernelFunction> kernels;
  std::shared_ptr<const std::byte> weights;
  int64_t weights_bytes = 0;
  std::vector<std::shared_ptr<const std::byte>> shared_weights;  // By buffer, in place of those.
  Unchecked unchecked;
  std::vector<Region> regions;
  std::vector<StepFunction> functions;  // By step; empty but for Evaluate and CallLibrary.
  std::optional<Backend> backend;       // If any step needs it.
  std::map<const plan::Offload*, Backend::Subgraph> offloaded;
  mutable Cards cards;
};

}  // namespace onnxc::runtime

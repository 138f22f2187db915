// Where each buffer of a plan is during one caller's runs. Private to the runtime.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "runtime/exec/arena.h"
#include "runtime/exec/holding.h"
#include "runtime/exec/program_state.h"
#include "runtime/exec/recycler.h"

namespace onnxc::runtime {

class Buffers {
 public:
  Buffers(const Program::State& program, const ExpressionValues& values);

  std::byte* address(plan::BufferId id) const { return addresses_[id]; }
  std::span<std::byte> bytes_of(plan::BufferId id) const;
  bool is_weights(plan::BufferId id) const {
    return plan_.buffers[id].place == plan::Buffer::Place::Weights;
  }
  const Holding& held(plan::BufferId id) const {
    ONNXC_CHECK(!held_[id].is_empty());
    return held_[id];
  }
  void read(const plan::Operand& operand, Holding& into) const;

  // These three do nothing for kNone, but that `value` is left empty.
  void hold(plan::BufferId id, Holding& value);
  void hold(plan::BufferId id, RuntimeValue value);
  void hold_scalar(plan::BufferId id, int64_t value);

  void allocate(plan::BufferId id, std::byte* callers_memory);  // Which may be null.
  void release(std::span<const plan::BufferId> ids) {
    for (const plan::BufferId id : ids) {
      held_bytes_ -= held_[id].allocated_bytes();
      held_[id].reset();
    }
  }
  void release_all();
  Recycler& recycler() { return recycler_; }

  // Places the buffers of the region's arena, unless their sizes are as they were.
  void prepare_arena(plan::RegionId id);
  int64_t arena_bytes() const;
  // Between runs: frees what the runs since the last call have not needed.
  void free_excess();
  int64_t peak_held_bytes() const { return peak_held_bytes_; }

 private:
  struct Arena {
    Pages pages;
    int64_t bytes = 0;
    int64_t largest_bytes = 0;
    uint64_t version = 0;  // Of the expression values that it is laid out for; 0 if it is not.
  };

  // A small block that is used again once nothing else refers to it.
  struct Spare {
    std::shared_ptr<Tensor> memory;
    int64_t bytes = 0;
  };

  // Notes where the buffer's next value lies, and what it takes.
  void make_way(plan::BufferId id, const std::byte* data, int64_t allocated_bytes);
  void make_room(DType dtype, int64_t elements, plan::BufferId id);

  const Program::State& program_;
  const plan::Plan& plan_;
  const ExpressionValues& values_;
  std::shared_ptr<const void> weights_owner_;  // Its own, so that callers share no counter.
  std::vector<std::byte*> addresses_;
  std::vector<Holding> held_;
  std::vector<std::array<Spare, 2>> spares_;  // A loop writes one while it reads the other.
  Holding incoming_;
  int64_t held_bytes_ = 0;
  int64_t peak_held_bytes_ = 0;
  HighWater held_need_;
  std::vector<Placement> placements_;
  std::vector<Arena> arenas_;
  Recycler recycler_;
};

}  // namespace onnxc::runtime

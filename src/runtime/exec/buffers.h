// Where each buffer of a plan is during one caller's runs. Private to the runtime.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "runtime/exec/allocators.h"
#include "runtime/exec/arena.h"
#include "runtime/exec/heap_value.h"
#include "runtime/exec/program_state.h"

namespace onnxc::runtime {

class GpuCaller;

class Buffers {
 public:
  // `gpu` is null for a program for a CPU.
  Buffers(const std::shared_ptr<const Program>& program, const ExpressionValues& values,
          GpuCaller* gpu);

  std::byte* address(plan::BufferId id) const { return addresses_[id]; }
  std::span<std::byte> bytes_of(plan::BufferId id) const;
  bool is_weights(plan::BufferId id) const {
    return plan_.buffers[id].place == plan::Buffer::Place::Weights;
  }
  int device_of(plan::BufferId id) const {
    return plan_.buffers[id].on_device ? card_ : heap_[id].device();
  }
  const HeapValue& heap_value(plan::BufferId id) const {
    ONNXC_CHECK(!heap_[id].is_empty());
    return heap_[id];
  }
  void read(const plan::Operand& operand, HeapValue& into) const;

  // These three do nothing for kNone, but that `value` is left empty.
  void set(plan::BufferId id, HeapValue& value);
  void set(plan::BufferId id, RuntimeValue value);
  void set_scalar(plan::BufferId id, int64_t value);

  void allocate(plan::BufferId id, std::byte* callers_memory);  // Which may be null.
  void release(std::span<const plan::BufferId> ids) {
    for (const plan::BufferId id : ids) {
      heap_bytes_ -= heap_[id].allocated_bytes();
      heap_[id].reset();
    }
  }
  void release_all();
  Recycler& recycler() { return recycler_; }

  // Places the buffers of the region's arena, unless their sizes are as they were.
  void prepare_arena(plan::RegionId id);
  int64_t arena_bytes() const;
  // Between runs: frees what the runs since the last call have not needed.
  void free_excess();
  int64_t peak_heap_bytes() const { return peak_heap_bytes_; }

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
  void prepare_device_arena(plan::RegionId id);

  const Program::State& program_;
  const plan::Plan& plan_;
  const ExpressionValues& values_;
  GpuCaller* gpu_;
  int card_;
  bool wants_exact_memory_;
  std::shared_ptr<const void> weights_owner_;  // The program, through a counter of its own.
  std::vector<std::byte*> addresses_;
  std::vector<HeapValue> heap_;
  std::vector<std::array<Spare, 2>> spares_;  // A loop writes one while it reads the other.
  HeapValue incoming_;
  int64_t heap_bytes_ = 0;
  int64_t peak_heap_bytes_ = 0;
  HighWater heap_need_;
  std::vector<Placement> placements_;
  std::vector<Arena> arenas_;
  Recycler recycler_;
};

}  // namespace onnxc::runtime

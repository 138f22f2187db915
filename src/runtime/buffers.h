// Where each buffer of a plan is during one caller's runs. Private to the runtime.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "runtime/arena.h"
#include "runtime/program_state.h"
#include "runtime/recycler.h"

namespace onnxc {

class Buffers {
 public:
  Buffers(const Program::State& program, const ExpressionValues& values);

  std::byte* address(plan::BufferId id) const { return addresses_[id]; }
  const Datum& held(plan::BufferId id) const;
  Datum read(const plan::Operand& operand) const;

  // Copies a tensor that is not aligned to its element. Does nothing for kNone.
  void hold(plan::BufferId id, Datum datum);
  void allocate(plan::BufferId id);
  void release(std::span<const plan::BufferId> ids) {
    for (const plan::BufferId id : ids) held_[id].reset();
  }
  void release_all();
  void free_idle_memory() { recycler_.trim(); }

  // Places the buffers of the region's arena, unless their sizes are as they were.
  void prepare_arena(plan::RegionId id);
  int64_t arena_bytes() const;

 private:
  struct Arena {
    Pages pages;
    int64_t largest_bytes = 0;
    uint64_t version = 0;  // Of the expression values that it is laid out for; 0 if it is not.
  };

  const Program::State& program_;
  const plan::Plan& plan_;
  const ExpressionValues& values_;
  std::vector<std::byte*> addresses_;
  std::vector<std::optional<Datum>> held_;
  std::vector<Placement> placements_;
  std::vector<Arena> arenas_;
  Recycler recycler_;
};

}  // namespace onnxc

#include "runtime/buffers.h"

#include <algorithm>
#include <utility>

namespace onnxc {

using Place = plan::Buffer::Place;

Buffers::Buffers(const Program::State& program, const ExpressionValues& values)
    : program_(program),
      plan_(program.plan),
      values_(values),
      addresses_(plan_.buffers.size()),
      held_(plan_.buffers.size()),
      placements_(plan_.buffers.size()),
      arenas_(plan_.regions.size()) {
  // Kernels take all buffers as mutable, and write only their results.
  auto* weights = const_cast<std::byte*>(program.weights.get());
  for (size_t id = 0; id < plan_.buffers.size(); ++id) {
    const plan::Buffer& buffer = plan_.buffers[id];
    if (buffer.place == Place::Weights) addresses_[id] = weights + buffer.weights_offset;
  }
}

const Datum& Buffers::held(plan::BufferId id) const {
  ONNXC_CHECK(held_[id].has_value());
  return *held_[id];
}

Datum Buffers::read(const plan::Operand& operand) const {
  const plan::Buffer& buffer = plan_.buffers[operand.buffer];
  if (buffer.place == Place::Weights) {
    const Tensor flat = Tensor::borrow(buffer.dtype, {values_[buffer.elements]},
                                       addresses_[operand.buffer], program_.weights);
    return operand.reshaped ? flat.reshaped(values_.extents(operand.shape)) : flat;
  }
  const Datum& datum = held(operand.buffer);
  if (!operand.reshaped) return datum;
  return datum.tensor().reshaped(values_.extents(operand.shape));
}

void Buffers::hold(plan::BufferId id, Datum datum) {
  if (id == plan::kNone) return;
  if (datum.is_tensor()) {
    if (!datum.tensor().is_aligned()) datum = datum.tensor().aligned();
    addresses_[id] = const_cast<std::byte*>(datum.tensor().bytes());
  }
  held_[id] = std::move(datum);
}

void Buffers::allocate(plan::BufferId id) {
  const plan::Buffer& buffer = plan_.buffers[id];
  Tensor tensor = recycler_.allocate(buffer.dtype, values_[buffer.elements]);
  addresses_[id] = tensor.mutable_bytes();
  held_[id].emplace(std::move(tensor));
}

void Buffers::release_all() {
  for (std::optional<Datum>& datum : held_) datum.reset();
}

void Buffers::prepare_arena(plan::RegionId id) {
  Arena& arena = arenas_[id];
  if (arena.version == values_.version()) return;
  arena.version = 0;
  const plan::Region& region = plan_.regions[id];
  const int64_t bytes = lay_out_arena(plan_, region, values_, placements_);
  try {
    arena.pages.reserve(bytes);
  } catch (Error& error) {
    error.locate(Stage::Run, largest_consumer(plan_, region, placements_));
    throw;
  }
  for (const plan::BufferId member : region.arena)
    addresses_[member] = arena.pages.data() + placements_[member].offset;
  arena.largest_bytes = std::max(arena.largest_bytes, bytes);
  arena.version = values_.version();
}

int64_t Buffers::arena_bytes() const {
  int64_t total = 0;
  for (const Arena& arena : arenas_) total += arena.largest_bytes;
  return total;
}

}  // namespace onnxc

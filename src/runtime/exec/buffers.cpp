#include "runtime/exec/buffers.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <utility>

#include "runtime/exec/gpu_caller.h"

namespace onnxc::runtime {
namespace {

using Place = plan::Buffer::Place;

// Beyond this, filling a tensor takes far longer than allocating it.
constexpr int64_t kLargestSpareBytes = int64_t{16} << 10;

}  // namespace

Buffers::Buffers(const std::shared_ptr<const Program>& program, const ExpressionValues& values,
                 GpuCaller* gpu)
    : program_(program->state()),
      plan_(program_.plan),
      values_(values),
      gpu_(gpu),
      card_(gpu == nullptr ? kHostMemory : gpu->card().number),
      wants_exact_memory_(gpu != nullptr && cuda::wants_exact_memory()),
      weights_owner_(std::make_shared<std::shared_ptr<const Program>>(program)),
      addresses_(plan_.buffers.size()),
      heap_(plan_.buffers.size()),
      spares_(plan_.buffers.size()),
      placements_(plan_.buffers.size()),
      arenas_(plan_.regions.size()) {
  for (size_t id = 0; id < plan_.buffers.size(); ++id) {
    const plan::Buffer& buffer = plan_.buffers[id];
    if (buffer.place != Place::Weights) continue;
    const void* data = program_.weights_of(static_cast<plan::BufferId>(id));
    if (buffer.dtype == DType::String) data = buffer.strings.data();
    if (buffer.on_device) data = gpu_->weights_of(static_cast<plan::BufferId>(id));
    // Kernels take all buffers as mutable, and write only their results.
    addresses_[id] = static_cast<std::byte*>(const_cast<void*>(data));
  }
}

std::span<std::byte> Buffers::bytes_of(plan::BufferId id) const {
  const plan::Buffer& buffer = plan_.buffers[id];
  const int64_t bytes = buffer.place == Place::Heap
                            ? byte_size(heap_value(id).dtype(), heap_value(id).size())
                            : byte_size(buffer.dtype, values_[buffer.elements]);
  return {address(id), static_cast<size_t>(bytes)};
}

void Buffers::read(const plan::Operand& operand, HeapValue& into) const {
  const plan::Buffer& buffer = plan_.buffers[operand.buffer];
  if (buffer.place == Place::Weights) {
    into.refer(buffer.dtype, values_[buffer.elements], address(operand.buffer), weights_owner_, 0,
               buffer.on_device ? card_ : kHostMemory);
  } else {
    into = heap_value(operand.buffer);
  }
  if (operand.reshaped) into.reshape(operand.shape, values_);
}

void Buffers::make_way(plan::BufferId id, const std::byte* data, int64_t allocated_bytes) {
  heap_bytes_ += allocated_bytes - heap_[id].allocated_bytes();
  peak_heap_bytes_ = std::max(peak_heap_bytes_, heap_bytes_);
  heap_need_.note(heap_bytes_);
  addresses_[id] = const_cast<std::byte*>(data);
}

void Buffers::set(plan::BufferId id, HeapValue& value) {
  if (id == plan::kNone) {
    value.reset();
    return;
  }
  make_way(id, value.data(), value.allocated_bytes());
  heap_[id].take(value);
}

void Buffers::set(plan::BufferId id, RuntimeValue value) {
  if (id == plan::kNone) return;
  incoming_.keep(std::move(value));
  set(id, incoming_);
}

void Buffers::set_scalar(plan::BufferId id, int64_t value) {
  if (id == plan::kNone) return;
  make_room(DType::I64, 1, id);
  heap_[id].make_scalar();
  std::memcpy(addresses_[id], &value, sizeof(value));
}

void Buffers::allocate(plan::BufferId id, std::byte* callers_memory) {
  const plan::Buffer& buffer = plan_.buffers[id];
  const int64_t elements = values_[buffer.elements];
  if (callers_memory != nullptr) {
    if (buffer.on_device) gpu_->await_earlier_runs(callers_memory);
    make_way(id, callers_memory, 0);
    heap_[id].refer(buffer.dtype, elements, callers_memory, nullptr, 0,
                    buffer.on_device ? card_ : kHostMemory);
  } else if (buffer.on_device) {
    const int64_t bytes = byte_size(buffer.dtype, element_count({&elements, 1}));
    const cuda::Memory memory = gpu_->queue().memory().allocate(bytes);
    make_way(id, memory.get(), bytes);
    heap_[id].refer(buffer.dtype, elements, memory.get(), memory, bytes, card_);
  } else {
    make_room(buffer.dtype, elements, id);
  }
}

void Buffers::make_room(DType dtype, int64_t elements, plan::BufferId id) {
  const int64_t bytes = byte_size(dtype, element_count({&elements, 1}));
  if (bytes > kLargestSpareBytes || dtype == DType::String || bit_width(dtype) < 8) {
    set(id, recycler_.allocate(dtype, elements));
    return;
  }
  Spare& spare = spares_[id][spares_[id][0].memory.use_count() > 1 ? 1 : 0];
  if (spare.memory.use_count() != 1 || spare.bytes < bytes)
    spare = {std::make_shared<Tensor>(Tensor::uninitialized(DType::U8, {bytes})), bytes};
  // The caller may have read it as an output, and let go of it, on another thread.
  std::atomic_thread_fence(std::memory_order_acquire);
  make_way(id, spare.memory->bytes(), bytes);
  heap_[id].refer(dtype, elements, spare.memory->bytes(), spare.memory, bytes);
}

void Buffers::release_all() {
  for (HeapValue& value : heap_) value.reset();
  heap_bytes_ = 0;
}

void Buffers::prepare_arena(plan::RegionId id) {
  if (gpu_ != nullptr) return prepare_device_arena(id);
  Arena& arena = arenas_[id];
  if (values_.unchanged_since(arena.version, program_.regions[id].arena_symbols)) {
    arena.pages.reserve(arena.bytes);  // It is still needed.
    return;
  }
  arena.version = 0;
  const plan::Region& region = plan_.regions[id];
  const int64_t bytes = lay_out_arena(plan_, region, values_, placements_);
  try {
    arena.pages.reserve(bytes);
  } catch (const Error& error) {
    throw blame_largest_buffer(error, plan_, region, placements_);
  }
  for (const plan::BufferId member : region.arena)
    addresses_[member] = arena.pages.data() + placements_[member].offset;
  arena.bytes = bytes;
  arena.largest_bytes = std::max(arena.largest_bytes, bytes);
  arena.version = values_.version();
}

// Between runs the pool may have freed the arena, for another caller that had no room.
void Buffers::prepare_device_arena(plan::RegionId id) {
  const plan::Region& region = plan_.regions[id];
  if (region.arena.empty()) return;
  Arena& arena = arenas_[id];
  if (!values_.unchanged_since(arena.version, program_.regions[id].arena_symbols)) {
    arena.version = 0;
    arena.bytes = lay_out_arena(plan_, region, values_, placements_);
    arena.version = values_.version();
  }
  cuda::MemoryPool& pool = gpu_->queue().memory();
  try {
    std::byte* start = wants_exact_memory_ ? nullptr : pool.reserve(id, arena.bytes);
    for (const plan::BufferId member : region.arena) {
      addresses_[member] = wants_exact_memory_ ? pool.reserve(member, std::ssize(bytes_of(member)))
                                               : start + placements_[member].offset;
    }
  } catch (const Error& error) {
    if (error.diagnostics().front().kind != Kind::OutOfMemory) throw;
    throw blame_largest_buffer(error, plan_, region, placements_);
  }
  arena.largest_bytes = std::max(arena.largest_bytes, arena.bytes);
}

void Buffers::free_excess() {
  for (Arena& arena : arenas_)
    if (arena.pages.free_if_oversized()) arena.version = 0;
  if (heap_need_.has_fallen()) return_free_memory();
}

int64_t Buffers::arena_bytes() const {
  int64_t total = 0;
  for (const Arena& arena : arenas_) total += arena.largest_bytes;
  return total;
}

}  // namespace onnxc::runtime

// Device memory, and which streams may still be using it. Private to the runtime.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>

#include "runtime/cuda/card.h"

namespace onnxc::runtime::cuda {

// Its pointer is the address on the device. It may be dropped at any time, on any thread.
using Memory = std::shared_ptr<std::byte>;

// Whether ONNXC_GUARD_PAGES=1. Each buffer is then an allocation of its own, of its exact size, so
// that compute-sanitizer sees a kernel leave it.
bool wants_exact_memory();

// Straight from the driver, if need be after freeing what idle pools keep. Throws
// Kind::OutOfMemory. Dropping it waits for the card.
Memory allocate_memory(const Card& card, int64_t bytes);

// These two do nothing for an address that is not from this header.
//
// Notes that work on `stream` may use the allocation from now on, even after it is dropped. With
// an event, the allocation's contents are whole only once that has happened.
void note_use(const void* address, Stream stream, std::shared_ptr<api::Event> ready = nullptr);
// Has `stream` wait for that event.
void await_contents(const Card& card, const void* address, Stream stream);

// Keeps the memory of one queue, whose work is in order: what one step drops the next may take.
// What other streams may use is taken again only once the queue is known to come after them.
class MemoryPool {
 public:
  // `submit` hands the driver all work that the queue holds back.
  MemoryPool(const Card& card, std::function<void()> submit);
  MemoryPool(const MemoryPool&) = delete;
  MemoryPool& operator=(const MemoryPool&) = delete;
  ~MemoryPool();

  // Takes back what only `stream` may be using. If there is any, the queue must wait for the work
  // that is on `stream` now.
  [[nodiscard]] bool begin_run(Stream stream);
  // Frees what the latest runs have not needed. The queue must hold nothing back.
  void end_run();

  // Both are for a run. They throw Kind::OutOfMemory.
  Memory allocate(int64_t bytes);
  // The arena with this number, until the run ends. To grow loses its contents.
  std::byte* reserve(size_t arena, int64_t bytes);

  struct State;

 private:
  const Card& card_;
  std::function<void()> submit_;
  std::shared_ptr<State> state_;  // Memory outlives the pool.
};

}  // namespace onnxc::runtime::cuda

// What a run hands to the library kernels and to the evaluator, besides their operands.
#pragma once

#include "base/support/interruption.h"
#include "base/support/random_streams.h"
#include "base/support/thread_pool.h"

namespace onnxc::inline base {

struct RunContext {
  ThreadPool* pool = nullptr;        // With none, all work is done on the calling thread.
  RandomStreams* streams = nullptr;  // Only impure kernels need them.
  CancellationToken* cancellation = CancellationToken::innermost();

  // Throws Interrupted if the run is to stop. Only for the calling thread, not the pool's others.
  void check_interruption() const {
    if (cancellation != nullptr) cancellation->check();
  }
};

}  // namespace onnxc::inline base

// Lets a library kernel use the threads of the run that calls it, through the layers in between.
#pragma once

#include "base/support/thread_pool.h"

namespace onnxc::inline base {

// While it lives, `current` gives the pool on this thread. The pool may be null.
class LentPool {
 public:
  explicit LentPool(ThreadPool* pool);
  LentPool(const LentPool&) = delete;
  LentPool& operator=(const LentPool&) = delete;
  ~LentPool();

  static ThreadPool* current();  // Null if none is lent.

 private:
  ThreadPool* outer_;
};

}  // namespace onnxc::inline base

// Shares out items that differ too much in cost to be split into ranges.
#pragma once

#include <atomic>
#include <cstdint>
#include <iterator>

#include "base/support/interruption.h"
#include "base/support/thread_pool.h"

namespace onnxc::inline base {

// Calls `work(item)` once for each item. A thread that is free takes the next one.
template <class Items, class Work>
void share_out(ThreadPool& pool, Items& items, const Work& work) {
  std::atomic<int64_t> next = 0;
  pool.run(pool.threads(), [&](int, int64_t, int64_t) {
    try {
      for (int64_t i = next++; i < std::ssize(items); i = next++) {
        check_interruption();
        work(items[i]);
      }
    } catch (...) {
      next = std::ssize(items);  // The other threads stop too.
      throw;
    }
  });
}

}  // namespace onnxc::inline base

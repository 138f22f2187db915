// Runs a range of tasks on several threads. Workers spin briefly between jobs, then sleep.
//
// Each thread starts on its own contiguous share, so that one kernel after another finds its part
// of a tensor in the same core's cache. It takes half of what is left of the share at a time, and
// then helps with the shares of the others. A job never waits for a worker that has not joined it.
//
// In a forked child, a pool starts workers anew.
#pragma once

#include <atomic>
#include <cstdint>
#include <iterator>
#include <memory>
#include <string>
#include <string_view>
#include <system_error>

#include "base/support/diagnostic.h"
#include "base/support/interruption.h"

namespace onnxc::inline base {

// What the affinity mask and the cgroup's CPU quota allow; at least 1.
int available_threads();

class ThreadPool {
  struct State;

 public:
  // Says that a thread is busy with a series of jobs. Workers stay awake longer between them; and
  // while there are as many such threads as the pool has, each does its work alone.
  class Caller {
   public:
    explicit Caller(ThreadPool& pool);
    Caller(const Caller&) = delete;
    Caller& operator=(const Caller&) = delete;
    ~Caller();

   private:
    State& state_;
  };

  // The calling thread counts as one. The flag is for the others.
  explicit ThreadPool(int threads, bool flushes_denormals = false);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int threads() const { return threads_; }

  // Calls `work(thread, begin, end)` on pieces that cover [0, tasks), with `thread` below
  // `threads()`, and rethrows the first exception. While the pool serves another caller, the
  // calling thread does all of the work itself, as thread 0.
  template <class Work>
  void run(int64_t tasks, const Work& work) {
    run(tasks, &work, [](const void* erased, int thread, int64_t begin, int64_t end) {
      (*static_cast<const Work*>(erased))(thread, begin, end);
    });
  }

 private:
  using Call = void (*)(const void* work, int thread, int64_t begin, int64_t end);
  void run(int64_t tasks, const void* work, Call call);
  State& state_of_this_process();

  int threads_;
  bool flushes_denormals_;
  std::atomic<State*> state_;  // Owned.
};

// For items that differ too much in cost to be split into ranges.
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

// What a user is told when the system refuses a thread.
// `what` goes on from "cannot start ", and `instead` from "or ".
inline Error cannot_start(std::string_view what, const std::system_error& error,
                          std::string_view instead) {
  return Error({.kind = Kind::LimitExceeded,
                .message = "cannot start " + std::string(what) + ": " + error.code().message(),
                .advice = "Raise the limit on threads (ulimit -u, a container's pids limit) or on "
                          "memory (ulimit -v, ulimit -d), or " +
                          std::string(instead) + "."});
}

}  // namespace onnxc::inline base

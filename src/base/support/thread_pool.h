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
#include <memory>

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

}  // namespace onnxc::inline base

// Runs a range of tasks on several threads. Workers spin briefly between jobs, then sleep.
//
// Each thread starts on its own contiguous share, so that one kernel after another finds its part
// of a tensor in the same core's cache. It takes half of what is left of the share at a time, and
// then helps with the shares of the others. A job never waits for a worker that has not joined it.
#pragma once

#include <cstdint>
#include <memory>

namespace onnxc {

// What the affinity mask and the cgroup's CPU quota allow; at least 1.
int available_threads();

class ThreadPool {
 public:
  explicit ThreadPool(int threads);  // The calling thread counts as one.
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int threads() const;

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

  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace onnxc

#include "base/support/thread_pool.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <climits>
#include <exception>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "base/support/cgroup.h"
#include "base/support/checked.h"
#include "base/support/fp_mode_and_stack.h"
#include "base/support/limits.h"
#include "base/support/memory.h"

namespace onnxc::inline base {
namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t kLinePair = 128;  // x86 fetches cache lines in pairs.
constexpr std::chrono::microseconds kSpinTime{200};
constexpr std::chrono::microseconds kYieldInterval{10};
constexpr int kSpinsForACaller = 10;
// The C library ends the process if a new thread finds no memory for its thread-local variables.
constexpr int64_t kBytesToSettleIn = int64_t{16} << 20;

// How many forks lie between this process and the one that first made a pool.
uint32_t fork_count() {
  static std::atomic<uint32_t> count = 0;
  [[maybe_unused]] static const int kRegistered = pthread_atfork(nullptr, nullptr, [] { ++count; });
  return count.load(std::memory_order_relaxed);
}

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#else
  asm volatile("isb");
#endif
}

// False if `ready` stays false for kSpinTime. Yields now and then, because with more threads than
// cores, the thread that we wait for may need this one.
template <class Ready>
bool spin_until(const Ready& ready) {
  const auto spin_briefly = [&ready] {
    for (int i = 0; i < 32; ++i) {
      if (ready()) return true;
      relax();
    }
    return false;
  };
  if (spin_briefly()) return true;
  const Clock::time_point start = Clock::now();
  Clock::time_point yielded = start;
  while (!spin_briefly()) {
    const Clock::time_point now = Clock::now();
    if (now - start > kSpinTime) return false;
    if (now - yielded > kYieldInterval) {
      std::this_thread::yield();
      yielded = Clock::now();
    }
  }
  return true;
}

// Where workers sleep. Ringing costs a system call only if one has lain down since the last ring.
class alignas(kLinePair) Bell {
 public:
  template <class Ready>
  void sleep_unless(const Ready& ready) {
    const uint32_t word = word_.fetch_or(kHasSleeper) | kHasSleeper;
    std::atomic_thread_fence(std::memory_order_seq_cst);
    if (!ready()) futex(FUTEX_WAIT_PRIVATE, word);
  }

  // Call after making `ready` true, from one thread at a time.
  void ring() {
    std::atomic_thread_fence(std::memory_order_seq_cst);
    const uint32_t word = word_.load(std::memory_order_relaxed);
    if ((word & kHasSleeper) == 0) return;
    word_.store(word + 1);
    futex(FUTEX_WAKE_PRIVATE, INT_MAX);
  }

 private:
  static constexpr uint32_t kHasSleeper = 1;  // The other bits count rings.

  void futex(int operation, uint32_t value) {
    ::syscall(SYS_futex, &word_, operation, value, nullptr, nullptr, 0);
  }

  std::atomic<uint32_t> word_ = 0;
};

// A run of units. A unit is one task, unless there are too many to count in 32 bits.
struct alignas(8) Piece {
  uint32_t begin = 0;
  uint32_t end = 0;
};

// Takes half of what is left. The owner works from the front, and helpers from the back.
std::optional<Piece> take_half(std::atomic<Piece>& unclaimed, bool from_front) {
  Piece left = unclaimed.load(std::memory_order_relaxed);
  while (left.begin != left.end) {
    const uint32_t half = (left.end - left.begin + 1) / 2;
    const uint32_t cut = from_front ? left.begin + half : left.end - half;
    const Piece front = {left.begin, cut};
    const Piece back = {cut, left.end};
    if (unclaimed.compare_exchange_weak(left, from_front ? back : front, std::memory_order_acquire,
                                        std::memory_order_relaxed))
      return from_front ? front : back;
  }
  return std::nullopt;
}

}  // namespace

struct ThreadPool::State {
  struct Job {
    const void* work = nullptr;
    Call call = nullptr;
    int64_t tasks = 0;
    int64_t tasks_per_unit = 1;
  };

  // All that a thread needs for its part of a job, in one cache line. `job` may be read only by a
  // thread that holds a piece: the job cannot end until that piece is reported finished. So workers
  // never sign in or out, and a late one finds either nothing or a piece of the next job.
  struct alignas(kLinePair) Share {
    Job job;
    std::atomic<Piece> unclaimed;
    std::atomic<uint32_t> unfinished = 0;
    std::atomic<uint32_t> job_number = 0;
  };

  explicit State(int threads) : shares(threads) {}

  bool is_inherited() const { return forks != fork_count(); }
  // With fewer callers than threads, there are CPUs left for workers.
  bool is_crowded() const { return callers.load(std::memory_order_relaxed) >= std::ssize(shares); }
  bool expects_jobs() const { return callers.load(std::memory_order_relaxed) > 0 && !is_crowded(); }

  void start_workers(bool flush);
  void publish(const Job& job);
  void finish();
  void stop();
  void serve(int thread);
  void drain(Share& share, int thread);

  const uint32_t forks = fork_count();
  std::vector<Share> shares;
  std::atomic<bool> stopping = false;
  std::atomic<bool> failed = false;
  std::exception_ptr failure;  // Written by the thread that sets `failed`.
  Bell bell;
  alignas(kLinePair) std::atomic<int> callers = 0;

  // The caller that holds `busy` owns the rest.
  alignas(kLinePair) std::atomic<bool> busy = false;
  bool started = false;
  uint32_t job_number = 0;
  std::vector<std::thread> workers;
};

void ThreadPool::State::start_workers(bool flush) {
  started = true;
  try {
    const int64_t room = thread_stack_bytes() + kBytesToSettleIn;
    for (int thread = 1; thread < std::ssize(shares) && has_room_for(room); ++thread)
      workers.emplace_back([this, thread, flush] {
        try {
          with_fp_mode_and_stack([&] {
            if (flush) flush_denormals();
            serve(thread);
          });
        } catch (const std::bad_alloc&) {
          return;  // It has no stack to work on. The others do its share.
        }
      });
  } catch (const std::exception&) {
    return;  // The system allows no more threads. Those that started share the work.
  }
}

void ThreadPool::State::publish(const Job& job) {
  const int64_t units = ceil_divide(job.tasks, job.tasks_per_unit);
  const int64_t sharers = std::ssize(workers) + 1;
  ++job_number;
  uint32_t begin = 0;
  for (int64_t thread = 0; thread < sharers; ++thread) {
    const auto end = static_cast<uint32_t>(ceil_divide(units * (thread + 1), sharers));
    Share& share = shares[thread];
    share.job = job;
    share.unfinished.store(end - begin, std::memory_order_relaxed);
    share.unclaimed.store({begin, end}, std::memory_order_release);
    share.job_number.store(job_number, std::memory_order_release);
    begin = end;
  }
  bell.ring();
}

void ThreadPool::State::drain(Share& share, int thread) {
  uint32_t units = 0;
  while (const std::optional<Piece> piece = take_half(share.unclaimed, &share == &shares[thread])) {
    units += piece->end - piece->begin;
    if (failed.load(std::memory_order_relaxed)) continue;
    const Job& job = share.job;
    const int64_t end = std::min(saturating_multiply(piece->end, job.tasks_per_unit), job.tasks);
    try {
      job.call(job.work, thread, piece->begin * job.tasks_per_unit, end);
    } catch (...) {
      if (!failed.exchange(true)) failure = std::current_exception();
    }
  }
  if (units > 0) share.unfinished.fetch_sub(units, std::memory_order_release);
}

void ThreadPool::State::finish() {
  for (Share& share : shares) drain(share, 0);
  for (const Share& share : shares) {
    const auto finished = [&] { return share.unfinished.load(std::memory_order_acquire) == 0; };
    while (!spin_until(finished)) std::this_thread::yield();
  }
}

void ThreadPool::State::serve(int thread) {
  const Share& own = shares[thread];
  uint32_t seen = 0;
  const auto called = [&] {
    return own.job_number.load(std::memory_order_acquire) != seen ||
           stopping.load(std::memory_order_relaxed);
  };
  while (true) {
    for (int spins = 1; !spin_until(called); ++spins)
      if (spins >= kSpinsForACaller || !expects_jobs()) bell.sleep_unless(called);
    if (stopping.load(std::memory_order_relaxed)) return;
    seen = own.job_number.load(std::memory_order_acquire);
    for (size_t i = 0; i < shares.size() && !called(); ++i)
      drain(shares[(thread + i) % shares.size()], thread);
  }
}

void ThreadPool::State::stop() {
  stopping = true;
  bell.ring();
  for (std::thread& worker : workers) worker.join();
}

int available_threads() {
  std::vector<cpu_set_t> mask(16);  // One set has room for only 1024 CPUs.
  const size_t mask_bytes = mask.size() * sizeof(cpu_set_t);
  const int64_t cpus = ::sched_getaffinity(0, mask_bytes, mask.data()) == 0
                           ? CPU_COUNT_S(mask_bytes, mask.data())
                           : ::sysconf(_SC_NPROCESSORS_ONLN);
  return static_cast<int>(std::max<int64_t>(std::min(cpus, cgroup_cpu_limit().value_or(cpus)), 1));
}

ThreadPool::Caller::Caller(ThreadPool& pool) : state_(pool.state_of_this_process()) {
  state_.callers.fetch_add(1, std::memory_order_relaxed);
}

ThreadPool::Caller::~Caller() { state_.callers.fetch_sub(1, std::memory_order_relaxed); }

ThreadPool::ThreadPool(int threads, bool flushes_denormals)
    : threads_(std::clamp(threads, 1, kMaxThreads)),
      flushes_denormals_(flushes_denormals),
      state_(new State(threads_)) {}

// A state that came through a fork is never touched again, nor freed: its workers do not exist
// here, and it may be in the middle of a job.
ThreadPool::~ThreadPool() {
  if (state_.load()->is_inherited()) return;
  const std::unique_ptr<State> state(state_.load());
  state->stop();
}

ThreadPool::State& ThreadPool::state_of_this_process() {
  State* state = state_.load(std::memory_order_acquire);
  if (!state->is_inherited()) return *state;
  auto fresh = std::make_unique<State>(threads_);
  return state_.compare_exchange_strong(state, fresh.get()) ? *fresh.release() : *state;
}

void ThreadPool::run(int64_t tasks, const void* work, Call call) {
  if (tasks <= 0) return;
  State& state = state_of_this_process();
  if (tasks == 1 || threads_ == 1 || state.is_crowded() ||
      state.busy.exchange(true, std::memory_order_acquire)) {
    call(work, 0, 0, tasks);
    return;
  }
  if (!state.started) state.start_workers(flushes_denormals_);
  state.publish({work, call, tasks, ceil_divide(tasks, INT32_MAX)});
  state.finish();
  std::exception_ptr failure;
  if (state.failed.load(std::memory_order_relaxed)) {
    failure = std::exchange(state.failure, nullptr);
    state.failed.store(false, std::memory_order_relaxed);
  }
  state.busy.store(false, std::memory_order_release);
  if (failure) std::rethrow_exception(failure);
}

}  // namespace onnxc::inline base

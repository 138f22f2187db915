#include "base/support/thread_pool.h"

#include <pthread.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <ctime>
#include <thread>

#include "base/support/cgroup.h"
#include "unit/base/support/fixtures.h"

namespace onnxc::inline base {
namespace {

using namespace std::chrono_literals;

// Also that no two pieces run as the same thread at once: callers index scratch memory by it.
bool runs_each_task_once(ThreadPool& pool, int64_t tasks) {
  std::vector<int> runs(tasks);
  std::vector<std::atomic<int>> running(pool.threads());
  std::atomic<bool> sound = true;
  pool.run(tasks, [&](int thread, int64_t begin, int64_t end) {
    if (running.at(thread)++ != 0 || begin >= end) sound = false;
    for (int64_t task = begin; task < end; ++task) ++runs.at(task);
    --running.at(thread);
  });
  return sound && std::count(runs.begin(), runs.end(), 1) == tasks;
}

TEST(ThreadPool, JobsBackToBackRunEachTaskOnce) {
  for (const int threads : {1, 2, 3, 16}) {
    ThreadPool pool(threads);
    for (int job = 0; job < 10000; ++job) ASSERT_TRUE(runs_each_task_once(pool, job % 67));
  }
}

TEST(ThreadPool, CoversMoreTasksThanFit32Bits) {
  ThreadPool pool(3);
  for (const int64_t tasks : {int64_t{INT32_MAX}, (int64_t{1} << 32) + 1, INT64_MAX}) {
    std::atomic<int64_t> covered = 0;
    pool.run(tasks, [&](int, int64_t begin, int64_t end) { covered += end - begin; });
    EXPECT_EQ(covered, tasks);
  }
}

TEST(ThreadPool, OneThreadGetsTheWholeRangeAtOnce) {
  int calls = 0;
  ThreadPool(1).run(100, [&](int, int64_t, int64_t) { ++calls; });
  EXPECT_EQ(calls, 1);
}

// Each task waits for the others, so this holds only if every thread takes one.
bool all_threads_take_part(ThreadPool& pool) {
  std::atomic<int> arrived = 0;
  std::atomic<bool> met = true;
  const auto deadline = std::chrono::steady_clock::now() + 10s;
  pool.run(pool.threads(), [&](int, int64_t, int64_t) {
    for (++arrived; arrived < pool.threads() && met; std::this_thread::yield())
      if (std::chrono::steady_clock::now() > deadline) met = false;
  });
  return met;
}

TEST(ThreadPool, SurvivesAForkInTheMiddleOfAJob) {
  auto pool = std::make_unique<ThreadPool>(3);
  auto unused_in_child = std::make_unique<ThreadPool>(2);
  ASSERT_TRUE(all_threads_take_part(*unused_in_child));
  std::atomic<bool> busy = false;
  std::atomic<bool> forked = false;
  std::thread other([&] {
    pool->run(3, [&](int, int64_t, int64_t) {
      for (busy = true; !forked;) std::this_thread::yield();
    });
  });
  while (!busy) std::this_thread::yield();
  const pid_t child = ::fork();
  if (child == 0) {
    ::alarm(30);
    const bool sound = all_threads_take_part(*pool) && runs_each_task_once(*pool, 1000);
    pool.reset();
    unused_in_child.reset();
    ::_exit(sound ? 0 : 1);
  }
  forked = true;
  other.join();
  int status = -1;
  ::waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_TRUE(all_threads_take_part(*pool));
}

TEST(ThreadPool, AsManyCallersAsThreadsEachWorkAlone) {
  ThreadPool pool(2);
  const ThreadPool::Caller first(pool);
  {
    const ThreadPool::Caller second(pool);
    std::atomic<int> calls = 0;
    pool.run(100, [&](int, int64_t, int64_t) { ++calls; });
    EXPECT_EQ(calls, 1);
  }
  EXPECT_TRUE(all_threads_take_part(pool));
}

TEST(ThreadPool, IdleWorkersSleepAndAllWakeAgain) {
  ThreadPool pool(3);
  for (int round = 0; round < 3; ++round) {
    std::atomic<int> arrived = 0;
    const auto deadline = std::chrono::steady_clock::now() + 10s;
    pool.run(3, [&](int, int64_t, int64_t) {
      ++arrived;
      while (arrived < 3 && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
    });
    ASSERT_TRUE(std::chrono::steady_clock::now() < deadline);
    const std::clock_t before = std::clock();
    std::this_thread::sleep_for(60ms);
    EXPECT_LT(std::clock() - before, CLOCKS_PER_SEC / 40);
  }
}

TEST(ThreadPool, RethrowsAndStaysUsable) {
  ThreadPool pool(3);
  for (int64_t failing = 0; failing < 200; ++failing) {
    const auto work = [&](int, int64_t begin, int64_t end) {
      if (begin <= failing && failing < end) throw Error(Kind::BadInput, std::to_string(failing));
    };
    ASSERT_TRUE(refuses([&] { pool.run(200, work); }, Kind::BadInput, {std::to_string(failing)}));
    ASSERT_TRUE(runs_each_task_once(pool, 50));
  }
}

TEST(ThreadPool, ServesConcurrentAndNestedCallers) {
  ThreadPool pool(2);
  const auto call = [&] {
    for (int job = 0; job < 2000; ++job) ASSERT_TRUE(runs_each_task_once(pool, 33));
  };
  const std::jthread first(call);
  const std::jthread second(call);
  pool.run(2, [&](int, int64_t, int64_t) { call(); });
}

TEST(ThreadPool, WorksWhenNoThreadCanStart) {
  pthread_attr_t attributes;
  ASSERT_EQ(::pthread_getattr_default_np(&attributes), 0);
  size_t usual_stack = 0;
  ::pthread_attr_getstacksize(&attributes, &usual_stack);
  const auto set_stack = [&](size_t bytes) {
    ::pthread_attr_setstacksize(&attributes, bytes);
    ::pthread_setattr_default_np(&attributes);
  };
  set_stack(size_t{1} << 60);
  EXPECT_THROW(std::jthread([] {}), std::system_error);
  ThreadPool pool(4);
  EXPECT_TRUE(runs_each_task_once(pool, 100));
  set_stack(usual_stack);
  ::pthread_attr_destroy(&attributes);
}

TEST(AvailableThreads, FollowsTheAffinityMask) {
  const std::jthread pinned([] {
    cpu_set_t one = {};
    CPU_SET(::sched_getcpu(), &one);
    ASSERT_EQ(::sched_setaffinity(0, sizeof one, &one), 0);
    EXPECT_EQ(available_threads(), 1);
  });
}

TEST(AvailableThreads, ReadsCgroupQuotas) {
  const std::string v2 = "35 24 0:30 / /cg rw,nosuid shared:9 - cgroup2 cgroup2 rw,nsdelegate\n";
  const std::string v1 =
      "40 24 0:33 /docker/c /cg/set rw - cgroup cgroup rw,cpuset\n"
      "41 24 0:34 /docker/c /cg/cpu rw - cgroup cgroup rw,cpu,cpuacct\n";
  const std::string v1_groups = "5:cpuset:/docker/c/other\n4:cpu,cpuacct:/docker/c/job\n0::/\n";
  const struct {
    std::string mounts;
    std::string groups;
    std::vector<std::pair<std::string, std::string>> files;
    std::optional<int64_t> limit;
  } cases[] = {
      {"", "", {}, std::nullopt},
      {v2, "0::/\n", {{"cpu.max", "max 100000\n"}}, std::nullopt},
      {v2, "0::/\n", {{"cpu.max", "100 0\n"}}, std::nullopt},
      {v2, "0::/\n", {{"cpu.max", "150000 100000\n"}}, 2},
      {v2, "0::/\n", {{"cpu.max", "1000 100000\n"}}, 1},
      {v2, "0::/a/b:c\n", {{"a/cpu.max", "300 100\n"}, {"a/b:c/cpu.max", "800 100\n"}}, 3},
      {v2, "0::/a/b:c\n", {{"a/cpu.max", "900 100\n"}, {"a/b:c/cpu.max", "800 100\n"}}, 8},
      {v2, "0::/a\n", {{"sibling/cpu.max", "100 100\n"}}, std::nullopt},
      {v1,
       v1_groups,
       {{"cpu/cpu.cfs_quota_us", "-1\n"}, {"cpu/cpu.cfs_period_us", "100\n"}},
       std::nullopt},
      {v1, v1_groups, {{"cpu/cpu.cfs_quota_us", "400\n"}, {"cpu/cpu.cfs_period_us", "100\n"}}, 4},
      {v1 + v2,
       v1_groups,
       {{"cpu/job/cpu.cfs_quota_us", "200\n"}, {"cpu/job/cpu.cfs_period_us", "100\n"}},
       2},
  };
  for (const auto& entry : cases) {
    const ScratchFolder root;
    root.write("proc/self/mountinfo", entry.mounts);
    root.write("proc/self/cgroup", entry.groups);
    for (const auto& [name, contents] : entry.files) root.write("cg/" + name, contents);
    EXPECT_EQ(cgroup_cpu_limit(root.path()), entry.limit) << "case " << &entry - cases;
  }
}

}  // namespace
}  // namespace onnxc::inline base

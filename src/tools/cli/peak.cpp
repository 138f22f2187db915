// `onnxc peak`: measures the roofline.
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <limits>
#include <optional>

#include "base/support/checked.h"
#include "base/target/target.h"
#include "runtime/exec/allocators.h"
#include "tools/cli/arguments.h"
#include "tools/cli/console.h"
#include "tools/cli/reports.h"

namespace onnxc::tools::cli {
namespace {

constexpr double kSecondsEach = 0.05;
constexpr int kFewestTrials = 3;
constexpr int64_t kMiB = int64_t{1} << 20;

// Assembly, so that no compiler's choices are measured. There are more independent sums than any
// CPU has FMAs in flight.
#if defined(__x86_64__)
constexpr int kSums = 14;
#define ONNXC_EACH_SUM ".irp r,0,1,2,3,4,5,6,7,8,9,10,11,12,13\n"
#define ONNXC_FMA_LOOP(VECTOR, iterations)                                                     \
  asm volatile("vzeroall\n1:\n" ONNXC_EACH_SUM "vfmadd231ps %%" VECTOR "14, %%" VECTOR         \
               "15, %%" VECTOR "\\r\n.endr\ndec %0\njnz 1b\nvzeroupper"                        \
               : "+r"(iterations)                                                              \
               :                                                                               \
               : "cc", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", \
                 "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15")

void multiply_and_add(int vector_bytes, int64_t iterations) {
  if (vector_bytes == 64) {  // NOLINT(bugprone-branch-clone): it does not read assembly.
    ONNXC_FMA_LOOP("zmm", iterations);
  } else {
    ONNXC_FMA_LOOP("ymm", iterations);
  }
}
#else
constexpr int kSums = 22;
#define ONNXC_EACH_SUM ".irp r,0,1,2,3,4,5,6,7,16,17,18,19,20,21,22,23,24,25,26,27,28,29"

void multiply_and_add(int /*vector_bytes*/, int64_t iterations) {
  asm volatile(ONNXC_EACH_SUM ",30,31\nmovi v\\r\\().4s, #0\n.endr\n1:\n" ONNXC_EACH_SUM
                              "\nfmla v\\r\\().4s, v30.4s, v31.4s\n.endr\nsubs %0, %0, #1\nb.ne 1b"
               : "+r"(iterations)
               :
               : "cc", "v0", "v1", "v2", "v3", "v4", "v5", "v6", "v7", "v16", "v17", "v18", "v19",
                 "v20", "v21", "v22", "v23", "v24", "v25", "v26", "v27", "v28", "v29", "v30",
                 "v31");
}
#endif

// In billions a second, where each task does `amount`.
template <class Task>
double best_rate(ThreadPool& pool, int64_t tasks, int64_t amount, const Task& task) {
  double fastest = std::numeric_limits<double>::infinity();
  const Stopwatch all;
  for (int trial = 0; trial < kFewestTrials || all.seconds() < kSecondsEach; ++trial) {
    const Stopwatch one;
    pool.run(tasks, [&](int, int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) task(i);
    });
    fastest = std::min(fastest, one.seconds());
  }
  return static_cast<double>(tasks * amount) / fastest / 1e9;
}

double fma_gflops(ThreadPool& pool) {
  constexpr int64_t kIterations = 10'000;
  constexpr int64_t kTasksPerThread = 64;
  const std::optional<Target> target = host_target();
  if (!target) return 0;
  const int bytes = target->vector_bytes;
  return best_rate(pool, kTasksPerThread * pool.threads(), kIterations * kSums * 2 * (bytes / 4),
                   [&](int64_t) { multiply_and_add(bytes, kIterations); });
}

// One word of each cache line, in several streams: one alone leaves the prefetchers half idle.
uint64_t read_lines(const std::byte* block, int64_t bytes) {
  constexpr int64_t kStreams = 4;
  constexpr int64_t kLineBytes = 64;
  const int64_t stream_bytes = bytes / kStreams;
  uint64_t sum = 0;
  for (int64_t at = 0; at < stream_bytes; at += kLineBytes) {
    for (int64_t stream = 0; stream < kStreams; ++stream)
      sum += *reinterpret_cast<const volatile uint64_t*>(block + (stream * stream_bytes) + at);
  }
  return sum;
}

}  // namespace

Peak measure_peak(ThreadPool& pool) {
  constexpr int64_t kBlockBytes = 2 * kMiB;
  const int64_t beyond_caches =
      std::clamp<int64_t>(4 * ::sysconf(_SC_LEVEL3_CACHE_SIZE), 192 * kMiB, 512 * kMiB);
  const int64_t pairs = ceil_divide(beyond_caches, 2 * kBlockBytes);
  runtime::Pages memory;
  memory.reserve(2 * pairs * kBlockBytes);
  const auto block = [&](int64_t i) { return memory.data() + (i * kBlockBytes); };
  // Pages that were never written are all one page of zeros.
  pool.run(2 * pairs, [&](int, int64_t begin, int64_t end) {
    std::memset(block(begin), 1, (end - begin) * kBlockBytes);
  });
  const auto read = [&](int64_t i) { read_lines(block(i), kBlockBytes); };
  const auto copy = [&](int64_t i) { std::memcpy(block(pairs + i), block(i), kBlockBytes); };
  return {.threads = pool.threads(),
          .fma_gflops = fma_gflops(pool),
          .read_gb_per_s = best_rate(pool, 2 * pairs, kBlockBytes, read),
          .copy_gb_per_s = best_rate(pool, pairs, 2 * kBlockBytes, copy)};
}

ExitStatus peak_command(const Arguments& arguments) {
  const int threads = arguments.options.run.threads;
  ThreadPool pool(threads > 0 ? threads : available_threads());
  const Peak peak = measure_peak(pool);
  print(arguments.json ? to_json(peak) : to_text(peak));
  return ExitStatus::Done;
}

}  // namespace onnxc::tools::cli

// Uses a program from f32[rows, 16] to f32 as a service does, and prints its memory in kB.
//
//   callers PROGRAM many CALLS   8 threads, changing shapes; memory after a tenth, and at the end
//   callers PROGRAM burst ROWS   memory before a large call, after it, and 100 small calls later
//   callers PROGRAM modes 0      a caller that rounds up, flushes to zero and traps on overflow
#include <unistd.h>

#include <atomic>
#include <barrier>
#include <cfenv>
#include <cstdio>
#include <fstream>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "onnxc/onnxc.hpp"

namespace {

constexpr int kCallers = 8;
constexpr int64_t kWidth = 16;

void print_memory() {
  int64_t size = 0;
  int64_t resident = 0;
  int64_t shared = 0;
  std::ifstream("/proc/self/statm") >> size >> resident >> shared;
  std::puts(std::to_string((resident - shared) * ::sysconf(_SC_PAGESIZE) / 1024).c_str());
}

std::vector<float> input_of(int64_t rows) {
  std::vector<float> x(rows * kWidth);
  for (size_t i = 0; i < x.size(); ++i) x[i] = (static_cast<float>((i + rows) * 7 % 32) / 16) - 1;
  return x;
}

std::vector<float> call(onnxc::Context& context, const std::vector<float>& x) {
  context.set_input("x", x, {std::ssize(x) / kWidth, kWidth});
  context.run();
  const onnxc::Output<float> y = context.output<float>("y");
  return {y.begin(), y.end()};
}

bool many(const std::string& path, int64_t calls) {
  onnxc::Context alone(onnxc::Program::load(path, {"threads=1"}));
  std::vector<std::vector<float>> inputs;
  std::vector<std::vector<float>> expected;
  for (const int64_t rows : {1, 2, 3, 4, 5, 6, 7, 8, 9, 11, 13, 16, 17, 24, 31, 33, 64, 500})
    expected.push_back(call(alone, inputs.emplace_back(input_of(rows))));

  // With more threads than callers, the pool's workers take part.
  const onnxc::Program shared = onnxc::Program::load(path, {"threads=9"});
  std::atomic<bool> same = true;
  std::barrier measured(kCallers, []() noexcept { print_memory(); });
  const auto serve = [&](int seed) {
    onnxc::Context context(shared);
    std::mt19937 random(seed);
    for (const int64_t count : {calls / 10, calls - (calls / 10)}) {
      for (int64_t i = 0; i < count / kCallers; ++i) {
        const size_t which = random() % inputs.size();
        if (call(context, inputs[which]) != expected[which]) same = false;
      }
      measured.arrive_and_wait();
    }
  };
  std::vector<std::jthread> threads;
  for (int seed = 0; seed < kCallers; ++seed) threads.emplace_back(serve, seed);
  threads.clear();
  return same;
}

bool burst(const std::string& path, int64_t rows) {
  onnxc::Context context(onnxc::Program::load(path));
  const std::vector<float> small = input_of(2000);
  const std::vector<float> expected = call(context, small);
  const auto small_calls_agree = [&] {
    bool same = true;
    for (int i = 0; i < 100; ++i) same &= call(context, small) == expected;
    print_memory();
    return same;
  };
  const bool before = small_calls_agree();
  call(context, input_of(rows));
  print_memory();
  return small_calls_agree() && before;
}

bool modes(const std::string& path) {
  const std::vector<float> x = input_of(500);
  onnxc::Context plain(onnxc::Program::load(path));
  const std::vector<float> expected = call(plain, x);

  std::fesetround(FE_UPWARD);
  std::feclearexcept(FE_ALL_EXCEPT);
  ::feenableexcept(FE_OVERFLOW | FE_INVALID | FE_DIVBYZERO);
  const int traps = ::fegetexcept();
#ifdef __x86_64__
  const unsigned flushing = __builtin_ia32_stmxcsr() | 0x8040;
  __builtin_ia32_ldmxcsr(flushing);
#endif
  onnxc::Context context(onnxc::Program::load(path));
  bool same = call(context, x) == expected;
#ifdef __x86_64__
  same &= (__builtin_ia32_stmxcsr() | 0x20) == (flushing | 0x20);  // Less the flag for "inexact".
#endif
  return same && std::fegetround() == FE_UPWARD && ::fegetexcept() == traps;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 4) return 2;
  const std::string task = argv[2];
  const int64_t amount = std::stoll(argv[3]);
  if (task == "many") return many(argv[1], amount) ? 0 : 1;
  return (task == "burst" ? burst(argv[1], amount) : modes(argv[1])) ? 0 : 1;
} catch (const std::exception& error) {
  std::puts(error.what());
  return 3;
}

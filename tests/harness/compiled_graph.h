// Compiles a graph for any target's schedule, runs it on this CPU, and holds it to the evaluator.
#pragma once

#include <gtest/gtest.h>

#include <array>
#include <map>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "api/compile/pipeline.h"
#include "base/tensor/compare.h"
#include "runtime/exec/executor.h"
#include "runtime/exec/program.h"

namespace onnxc {

inline constexpr std::array kTargetNames = {"avx2", "avx512", "neon"};

// Lets the one convolution of a test have any of Winograd's tiles.
inline constexpr double kAmpleWeightGrowth = 16;

// The values of symbols, by name.
using Sizes = std::map<std::string, int64_t>;
Sizes parse_sizes(const std::string& text);  // "M=3 N=17"

// Floats lie in [-1, 1), and integers in [-bound, bound), wrapped if they have no sign.
Tensor random_tensor(DType dtype, Extents extents, std::mt19937& random, int64_t bound = 100);
// The size named I, if there is one, is the bound of the integers.
std::vector<RuntimeValue> random_inputs(const Graph& graph, const Sizes& sizes, uint32_t seed = 1);

// IR text in which capital letters stand for sizes, and `w = weights f32[K,N]` is a random
// constant. With Shapes::Dynamic, the letters that no such constant mentions stay symbols.
enum class Shapes : uint8_t { Static, Dynamic };
std::string instantiate(std::string text, const Sizes& sizes, Shapes shapes);

std::vector<RuntimeValue> evaluate_text(const std::string& text,
                                        std::span<const RuntimeValue> inputs);

// Floats may differ by some tens of roundings of an f32 (a few of a narrower type) at the size of
// the tensor's largest element, or of 1. All else must be equal.
testing::AssertionResult all_close(std::span<const RuntimeValue> actual,
                                   std::span<const RuntimeValue> expected);

class CompiledGraph {
 public:
  // Every kernel is shared between the threads of a run, however small it is.
  CompiledGraph(std::unique_ptr<Graph> graph, const std::string& target,
                double weight_growth = kAmpleWeightGrowth, const std::string& backend = {});
  CompiledGraph(std::unique_ptr<Graph> graph, const api::CompileOptions& options);
  CompiledGraph(const std::string& text, const std::string& target, double weight_growth = 1);

  // Each input ends where an unreadable page begins.
  std::vector<RuntimeValue> run(std::span<const RuntimeValue> inputs, int threads = 1);

  const plan::Plan& plan() const { return program_->plan(); }
  // For each step that computes: its kernel's name without the tile's size, "evaluate" or
  // "offload".
  std::vector<std::string> steps() const;
  int64_t weights_bytes() const { return weights_bytes_; }
  int64_t arena_bytes() const { return contexts_.at(1)->arena_bytes(); }

 private:
  int64_t weights_bytes_ = 0;
  std::shared_ptr<const runtime::Program> program_;
  std::map<int, std::unique_ptr<runtime::Executor>> contexts_;  // By the number of threads.
};

}  // namespace onnxc

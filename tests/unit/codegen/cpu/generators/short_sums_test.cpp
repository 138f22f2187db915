// u8 by constant i8 without VNNI, as the target's own instructions, against the evaluator.
#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <map>
#include <ostream>
#include <ranges>

#include "harness/compiled_graph.h"
#include "ir/evaluator/evaluate.h"
#include "ir/formula.h"
#include "opt/precision/int7.h"

namespace onnxc::codegen::cpu {
namespace {

struct Kind {
  int run;             // 0 for weights that are too large for any.
  bool has_offenders;  // A few runs are not safe.
};

void PrintTo(const Kind& kind, std::ostream* out) {
  *out << "run " << kind.run << (kind.has_offenders ? " with offenders" : "");
}

// Along one tap of a column. Each sum of a run is 128 or -128, or else a little more.
void fill_line(std::span<int64_t> line, Kind kind, std::mt19937& random) {
  constexpr uint32_t kWeightsPerOffender = 2500;
  if (kind.run == 0) {
    for (int64_t& weight : line) weight = random() % 2 == 0 ? 127 : -128;
    return;
  }
  const int members = 2 * kind.run;
  for (size_t first = 0; first < line.size(); first += size_t{4} * kind.run) {
    for (const size_t half : {0, 2}) {
      const int sign = random() % 2 == 0 ? 1 : -1;
      const auto tilt = static_cast<int>(random() % (128 / members));
      for (int i = 0; i < members; ++i) {
        const size_t k = first + half + (i / 2 * 4) + (i % 2);
        if (k < line.size()) line[k] = sign * ((128 / members) + (i % 2 == 0 ? tilt : -tilt));
      }
    }
  }
  for (size_t k = 0; kind.has_offenders && k < line.size(); ++k) {
    if (random() % kWeightsPerOffender != 0) continue;
    const bool barely = random() % 2 == 0;
    const int64_t extreme = random() % 2 == 0 ? 127 : -128;
    if (barely) line[k] = std::min<int64_t>(line[k] + (line[k] < 0 ? -1 : 1), 127);
    for (size_t i = k; !barely && i < std::min(k + 6, line.size()); ++i) line[i] = extreme;
  }
}

// The last axis is the depth.
Tensor weights_of(Kind kind, const Extents& extents) {
  std::mt19937 random(1);
  std::vector<int64_t> values(element_count(extents));
  for (size_t first = 0; first < values.size(); first += extents.back())
    fill_line(std::span(values).subspan(first, extents.back()), kind, random);
  return Tensor::of_integers(DType::I8, extents, values);
}

// Nearly all are 255, so that any sum that could overflow does.
Tensor high_bytes(const Extents& extents) {
  std::mt19937 random(2);
  std::vector<int64_t> values(element_count(extents));
  for (int64_t& value : values) value = random() % 16 == 0 ? static_cast<int>(random() % 256) : 255;
  return Tensor::of_integers(DType::U8, extents, values);
}

Value adjusted(Value q, int zero) { return dequantize(q, scalar(q.graph(), DType::I32, zero)); }

class ShortSums : public testing::TestWithParam<Kind> {
 protected:
  void SetUp() override {
    if (!runs_here("avx2")) GTEST_SKIP() << "this CPU has no AVX2";
  }

  static bool runs_here(const char* target) {
    return missing_features(named_target(target).value().features).empty();
  }

  static Value weights(Graph& graph, const Extents& extents, const Axes& order) {
    return transpose(adjusted(constant(graph, weights_of(GetParam(), extents)), 0), order);
  }

  // A stem's runs go along its taps, for which these weights are not made.
  static void expect_exact(const std::function<Value(Graph&)>& build,
                           const std::vector<Extents>& inputs, bool has_its_run = true) {
    const auto make_graph = [&] {
      auto graph = std::make_unique<Graph>();
      const Value result = build(*graph);
      graph->set_results({&result, 1});
      return graph;
    };
    for (const char* target : {"avx2", "avx512"}) {
      if (!runs_here(target)) continue;
      SCOPED_TRACE(target);
      CompiledGraph compiled(make_graph(),
                             {.target = named_target(target), .weight_growth = 1, .verify = true});
      const auto& kernels = compiled.plan().kernels;
      const auto count = [&](const std::string& part) {
        return std::ranges::count_if(kernels, [&](const auto& kernel) {
          return kernel.name.find(part) != std::string::npos;
        });
      };
      const int run = GetParam().run;
      EXPECT_EQ(count("int-"), 1);
      if (has_its_run) {
        EXPECT_EQ(count(run == 0 ? "runs-of" : "runs-of-" + std::to_string(run)), run == 0 ? 0 : 1);
      }
      for (const Extents& extents : inputs) {
        const std::vector<RuntimeValue> x = {high_bytes(extents)};
        EXPECT_TRUE(compiled.run(x, 2).front().tensor() ==
                    Evaluator(*make_graph()).run(x).front().tensor());
      }
    }
  }
};

TEST_P(ShortSums, MatmulsOfAnyRowsAreExact) {
  constexpr int64_t kDepth = 2135;  // Two blocks, and an end that fills no run and no word.
  expect_exact(
      [](Graph& graph) {
        const Value x = input(graph, "x", {DType::U8, {kUnknownExtent, kDepth}});
        return matmul(adjusted(x, 3), weights(graph, {75, kDepth}, {1, 0}));
      },
      {{1, kDepth}, {2, kDepth}, {11, kDepth}});
}

TEST_P(ShortSums, BatchesOfWeightsAreExact) {
  for (const int64_t rows : {1, 7}) {
    expect_exact(
        [&](Graph& graph) {
          const Value x = input(graph, "x", {DType::U8, {3, 320, rows}});
          return matmul(transpose(adjusted(x, 0), {0, 2, 1}),
                        weights(graph, {3, 70, 320}, {0, 2, 1}));
        },
        {{3, 320, rows}});
  }
}

TEST_P(ShortSums, ConvolutionsAreExact) {
  struct Case {
    int64_t channels;  // Of a group.
    int64_t filters;
    int64_t groups;
    int zero;
  };
  for (const Case& c : {Case{528, 19, 1, 0}, Case{40, 70, 2, 7}, Case{3, 200, 1, 0}}) {
    const Extents image = {1, c.channels * c.groups, 5, 7};
    expect_exact(
        [&](Graph& graph) {
          const Value x = input(graph, "x", {DType::U8, to_shape(image)});
          return convolution(adjusted(x, c.zero),
                             weights(graph, {c.filters, 3, 3, c.channels}, {0, 3, 1, 2}),
                             {{3, 3}, {1, 2}, {2, 1}, {2, 1}}, c.groups, {5, 4});
        },
        {image}, c.channels > 4);
  }
}

INSTANTIATE_TEST_SUITE_P(Weights, ShortSums,
                         testing::Values(Kind{4, false}, Kind{4, true}, Kind{2, true},
                                         Kind{1, true}, Kind{0, false}));

// Of one column, [channel][tap].
int largest_sum_of_a_run(std::span<const int8_t> values, int taps) {
  std::map<std::array<int, 4>, int> sums;
  for (int k = 0; k < std::ssize(values); ++k) {
    const int channel = k / taps;
    sums[{k % taps, channel / 16, channel / 2 % 2, values[k] < 0 ? 1 : 0}] += std::abs(values[k]);
  }
  return std::ranges::max(sums | std::views::values);
}

TEST(Int7, RunsOfFourAreSafeAndNoCoarserThanTheyMustBe) {
  std::mt19937 random(3);
  for (int column = 0; column < 60; ++column) {
    const int taps = column % 2 == 0 ? 1 : 9;
    const float magnitude = std::array{1e-20F, 1.0F, 3e37F}.at(column % 3);
    // Alike weights round alike, and so all their sums would be too large.
    const bool are_alike = column % 5 == 0;
    std::normal_distribution<float> normal(are_alike ? -1 : 0, are_alike ? 1e-3F : 1);
    std::vector<float> exact(size_t{203} * taps);
    for (float& x : exact) x = normal(random) * magnitude;
    const float largest =
        std::abs(std::ranges::max(exact, {}, [](float x) { return std::abs(x); }));

    std::vector<float> rounded = exact;
    std::vector<int8_t> values(exact.size());
    const float scale = opt::round_to_int7(rounded, taps, largest / 127, values.data());
    EXPECT_LE(largest_sum_of_a_run(values, taps), 128) << column;
    EXPECT_GE(largest_sum_of_a_run(values, taps), 124) << column;
    double squares = 0;
    for (size_t k = 0; k < exact.size(); ++k) {
      ASSERT_EQ(rounded[k], static_cast<float>(values[k]) * scale);
      squares += std::pow((exact[k] / scale) - static_cast<float>(values[k]), 2);
    }
    // Rounding alone gives 1 / 12.
    EXPECT_LT(squares / static_cast<double>(exact.size()), 0.11) << column;
  }
}

TEST(ShortSumAssembly, ARunOfFourIsWidenedOnce) {
  for (const char* target : {"avx2", "avx512"}) {
    auto graph = std::make_unique<Graph>();
    const Value w = constant(*graph, weights_of({4, false}, {192, 256}));
    const Value y = matmul(adjusted(input(*graph, "x", {DType::U8, {48, 256}}), 0),
                           transpose(adjusted(w, 0), {1, 0}));
    graph->set_results({&y, 1});
    const std::string listing = api::compile(std::move(graph), {.target = named_target(target)},
                                             {.listing = api::Listing::Assembly})
                                    .listing;
    const auto count = [&](std::string_view word) {
      int found = 0;
      for (size_t at = 0; (at = listing.find(word, at)) != std::string::npos; ++at) ++found;
      return found;
    };
    EXPECT_GT(count("vpmaddwd"), 0) << target;
    EXPECT_EQ(count("vpmaddubsw"), 4 * count("vpmaddwd")) << target;
  }
}

}  // namespace
}  // namespace onnxc::codegen::cpu

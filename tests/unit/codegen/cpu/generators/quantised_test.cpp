// Contractions on quantised and 16-bit operands against the evaluator, on every target's schedule.
#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <set>

#include "harness/compiled_graph.h"
#include "ir/evaluator/evaluate.h"
#include "ir/formula.h"
#include "ir/text.h"
#include "unit/codegen/cpu/generators/neon_machine.h"

namespace onnxc::codegen::cpu {
namespace {

using Build = std::function<Value(Graph&)>;

std::unique_ptr<Graph> graph_of(const Build& build) {
  auto graph = std::make_unique<Graph>();
  const Value result = build(*graph);
  graph->set_results({&result, 1});
  return graph;
}

// Most are the type's least or greatest value, so that any sum that could saturate does.
Tensor extreme_values(DType dtype, const Extents& extents, uint32_t seed) {
  std::mt19937 random(seed);
  const int64_t count = int64_t{1} << bit_width(dtype);
  const int64_t least = is_signed_integer(dtype) ? -count / 2 : 0;
  std::vector<int64_t> values(element_count(extents));
  for (int64_t& value : values) {
    const auto kind = random() % 8;
    value =
        least + (kind < 2 ? static_cast<int64_t>(random()) % count : (kind < 4 ? 0 : count - 1));
  }
  return Tensor::of_integers(dtype, extents, values);
}

Value adjusted(Value q, int zero) { return dequantize(q, scalar(q.graph(), DType::I32, zero)); }

// Runs on this CPU for every schedule, and as real code for the NEON targets.
void on_every_target(const Build& build, const std::vector<RuntimeValue>& inputs,
                     const std::string& kernel,
                     const std::function<void(const std::vector<RuntimeValue>&)>& check) {
  for (const std::string& target : target_names()) {
    SCOPED_TRACE(target);
    CompiledGraph compiled(graph_of(build), target);
    const std::vector<std::string> steps = compiled.steps();
    EXPECT_EQ(std::count(steps.begin(), steps.end(), kernel), 1);
    EXPECT_EQ(std::count(steps.begin(), steps.end(), "evaluate"), 0);
    check(compiled.run(inputs, 2));
    if (target.starts_with("neon"))
      check(run_on_neon(api::compile(graph_of(build), {.target = named_target(target)}).executable,
                        inputs));
  }
}

void expect_exact(const Build& build, const std::vector<RuntimeValue>& inputs,
                  const std::string& kernel) {
  const std::unique_ptr<Graph> graph = graph_of(build);
  const Tensor expected = Evaluator(*graph).run(inputs).front().tensor();
  on_every_target(build, inputs, kernel, [&](const std::vector<RuntimeValue>& results) {
    EXPECT_TRUE(results.front().tensor() == expected);
  });
}

void expect_close(const Build& build, const std::vector<RuntimeValue>& inputs,
                  const std::string& kernel) {
  const std::unique_ptr<Graph> graph = graph_of(build);
  const std::vector<RuntimeValue> expected = Evaluator(*graph).run(inputs);
  on_every_target(build, inputs, kernel, [&](const std::vector<RuntimeValue>& results) {
    EXPECT_TRUE(all_close(results, expected));
  });
}

struct Operand {
  DType dtype;
  int zero;
};
constexpr std::array<std::pair<Operand, Operand>, 4> kSpellings = {{
    {{DType::U8, 0}, {DType::I8, 0}},
    {{DType::U8, 255}, {DType::U8, 128}},
    {{DType::I8, -3}, {DType::I8, 0}},
    {{DType::I8, 127}, {DType::U8, 0}},
}};

TEST(IntegerKernels, MatmulsAreExact) {
  constexpr std::array<std::array<int64_t, 3>, 4> kSizes = {
      {{13, 67, 33}, {1, 3, 65}, {7, 2051, 17}, {5, 64, 65}}};
  for (size_t i = 0; i < kSpellings.size(); ++i) {
    const auto [a, b] = kSpellings[i];
    const auto [rows, depth, columns] = kSizes[i];
    const Tensor left = extreme_values(a.dtype, {2, rows, depth}, 1);
    const Tensor right = extreme_values(b.dtype, {depth, columns}, 2);
    const auto left_input = [&](Graph& graph) {
      return adjusted(input(graph, "a", {a.dtype, {2, kUnknownExtent, depth}}), a.zero);
    };
    expect_exact(
        [&](Graph& graph) {
          return matmul(left_input(graph), adjusted(constant(graph, right), b.zero));
        },
        {left}, "int-matmul");
    expect_exact(
        [&](Graph& graph) {
          const Value x = left_input(graph);
          return matmul(x, adjusted(input(graph, "b", {b.dtype, {depth, columns}}), b.zero));
        },
        {left, right}, "int-matmul");
  }
}

TEST(IntegerKernels, ConvolutionsAreExactAndPadWithTheZeroPoint) {
  constexpr std::array<std::array<int64_t, 3>, 4> kChannelsFiltersGroups = {
      {{16, 17, 1}, {3, 9, 1}, {40, 10, 2}, {13, 33, 1}}};
  for (size_t i = 0; i < kSpellings.size(); ++i) {
    const auto [a, b] = kSpellings[i];
    const auto [channels, filters, groups] = kChannelsFiltersGroups[i];
    const Tensor image = extreme_values(a.dtype, {2, channels, 7, 9}, 3);
    expect_exact(
        [&](Graph& graph) {
          const Value x = input(graph, "x", {a.dtype, to_shape(image.extents())});
          const Value w =
              constant(graph, extreme_values(b.dtype, {filters, channels / groups, 3, 3}, 4));
          return convolution(adjusted(x, a.zero), adjusted(w, b.zero),
                             {{3, 3}, {1, 2}, {2, 1}, {2, 1}}, groups, {7, 5});
        },
        {image}, "int-convolution");
  }
}

// The title of the one Winograd kernel, if there is one.
std::string expect_exact_winograd(const Tensor& image, int zero, const Tensor& filters,
                                  std::span<const char* const> targets) {
  const Extents& extents = image.extents();
  const Build build = [&](Graph& graph) {
    const Value x = input(graph, "x", {image.dtype(), to_shape(extents)});
    return convolution(adjusted(x, zero), adjusted(constant(graph, filters), 0),
                       {{3, 3}, {1, 1}, {1, 1}, {1, 1}}, 1, {extents[2], extents[3]});
  };
  const std::vector<RuntimeValue> inputs = {image};
  const Tensor expected = Evaluator(*graph_of(build)).run(inputs).front().tensor();
  std::set<std::string> titles;
  for (const std::string target : targets) {
    EXPECT_TRUE(CompiledGraph(graph_of(build), target).run(inputs, 2).front().tensor() == expected)
        << target;
    const runtime::Executable executable =
        api::compile(graph_of(build),
                     {.target = named_target(target), .weight_growth = kAmpleWeightGrowth})
            .executable;
    EXPECT_TRUE(target != "neon" || run_on_neon(executable, inputs).front().tensor() == expected);
    for (const auto& kernel : executable.plan.kernels)
      if (kernel.name.starts_with("int-")) titles.insert(kernel.name);
  }
  return titles.size() == 1 && titles.begin()->starts_with("int-winograd") ? *titles.begin() : "";
}

TEST(IntegerKernels, WinogradIsExactOnBytesAndOnTheirDifferences) {
  constexpr std::array kTargets = {"avx2", "avx512-vnni", "neon"};
  for (const auto [dtype, zero] : {Operand{DType::U8, 0}, {DType::I8, 127}}) {
    EXPECT_EQ(expect_exact_winograd(extreme_values(dtype, {1, 64, 27, 28}, 3), zero,
                                    extreme_values(DType::I8, {63, 64, 3, 3}, 4), kTargets),
              "int-winograd 4x4");
  }
}

// Six points along two axes leave 26 bits for a sum.
TEST(IntegerKernels, WinogradTakesSmallerTilesWhereSumsCouldOverflow) {
  const auto filled = [](DType dtype, const Extents& extents, int64_t value) {
    std::vector<int64_t> values(element_count(extents), value);
    values.back() = 0;  // Or it would be stored as one element.
    return Tensor::of_integers(dtype, extents, values);
  };
  const auto title = [&](int64_t weight) {
    return expect_exact_winograd(filled(DType::U8, {1, 128, 24, 24}, 255), 0,
                                 filled(DType::I8, {64, 128, 3, 3}, weight), std::array{"avx2"});
  };
  EXPECT_EQ(title(-114), "int-winograd 4x4");  // 9 * 128 * 255 * 114 is just under 2^25.
  EXPECT_NE(title(-115), "int-winograd 4x4");
}

TEST(IntegerKernels, TapsInThePaddingOfEveryRowAreSkipped) {
  const Tensor image = extreme_values(DType::U8, {2, 128, 5, 17}, 3);
  expect_exact(
      [&](Graph& graph) {
        const Value x = input(graph, "x", {DType::U8, {kUnknownExtent, 128, 5, 17}});
        const Value w = constant(graph, extreme_values(DType::I8, {16, 128, 3, 3}, 4));
        return convolution(adjusted(x, 0), adjusted(w, 0), {{3, 3}, {2, 2}, {1, 1}, {1, 1}}, 1,
                           {3, 9});
      },
      {image}, "int-convolution");
}

// The scales are powers of two, so the float graph is exact too, and many results are ties.
TEST(IntegerKernels, DequantisedGraphsRoundHalvesToEven) {
  const Build build = [](Graph& graph) {
    const Value x = (cast(input(graph, "x", {DType::U8, {11, 6}}), DType::F32) - 7) * 0.5;
    const Value scales = constant(graph, Tensor::of_floats(DType::F32, {3, 1}, {1, 0.5, 0.25}));
    const Value values = constant(
        graph, Tensor::of_integers(DType::I8, {3, 6},
                                   {1, 0, 0, 0, 0, -1, 0, 2, 0, -2, 0, 0, 127, -128, 1, 0, 0, 0}));
    const Value y = matmul(x, transpose(cast(values, DType::F32) * scales, {1, 0}));
    return cast(minimum(maximum(unary(UnaryOp::Round, y), -128), 127), DType::I8);
  };
  expect_exact(build, {extreme_values(DType::U8, {11, 6}, 5)}, "int-matmul");
}

Value quantised(Value steps, DType dtype, Value zero_point) {
  const double least = dtype == DType::U8 ? 0 : -128;
  return cast(minimum(maximum(unary(UnaryOp::Round, steps) + zero_point, least), least + 255),
              dtype);
}

Value quantised(Value steps, DType dtype, double zero_point) {
  return quantised(steps, dtype, scalar(steps.graph(), DType::F32, zero_point));
}

TEST(IntegerKernels, QuantisationSaturatesAndMakesZeroOfNan) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  std::vector<double> steps = {std::nan(""), kInfinity, -kInfinity, 3e9, -3e9, 65536, -40000};
  for (int quarter = -1100; quarter < 1100; ++quarter) steps.push_back(quarter / 4.0);
  const Tensor x = Tensor::of_floats(DType::F32, {std::ssize(steps)}, steps);
  for (const auto [dtype, zero] : {Operand{DType::U8, 0}, {DType::U8, 131}, {DType::I8, -3}}) {
    expect_exact(
        [&](Graph& graph) {
          return quantised(input(graph, "x", {DType::F32, {kUnknownExtent}}), dtype, zero);
        },
        {x}, "map");
  }
  expect_exact(
      [&](Graph& graph) {
        const Value own = input(graph, "x", {DType::F32, {x.size()}});
        return quantised(own, DType::U8, unary(UnaryOp::Round, own * 0.25));
      },
      {x}, "map");
}

// The scales are powers of two. The widths end panels in one to four vectors, and in parts of one.
TEST(IntegerKernels, ResidualSumsAreRequantisedInTheEpilogue) {
  for (const auto& [columns, dtype] :
       {std::pair<int64_t, DType>(128, DType::U8), {24, DType::I8}, {109, DType::U8}}) {
    const Tensor left = extreme_values(DType::U8, {13, 8}, 1);
    const Tensor residual = extreme_values(DType::U8, {13, columns}, 2);
    const Build build = [&](Graph& graph) {
      const Value a = input(graph, "a", {DType::U8, {13, 8}});
      const Value r = input(graph, "r", {DType::U8, {13, columns}});
      const Value w = constant(graph, extreme_values(DType::I8, {8, columns}, 3));
      const Value sums = cast(matmul(adjusted(a, 128), adjusted(w, 0)), DType::F32);
      const Value first = quantised((sums * 0x1p-8) + 1.5, dtype, 21);
      const Value total =
          ((cast(first, DType::F32) - 21) * 0.25) + ((cast(r, DType::F32) - 99) * 0.125);
      return quantised(maximum(total, -1.5) / 0.5, dtype, 3);
    };
    expect_exact(build, {left, residual}, "int-matmul");
  }
}

Value block_weights(Graph& graph, DType dtype, int64_t block, bool zeros, int64_t depth,
                    int64_t columns) {
  std::mt19937 random(6);
  const Extents blocks = {columns, depth / block, 1};
  Value steps =
      cast(constant(graph, extreme_values(dtype, {columns, depth / block, block}, 7)), DType::F32);
  steps = zeros ? steps - cast(constant(graph, extreme_values(dtype, blocks, 8)), DType::F32)
                : steps - 1;
  return transpose(
      reshape(steps * constant(graph, random_tensor(DType::F32, blocks, random)), {columns, depth}),
      {1, 0});
}

TEST(EncodedWeights, StayPackedAndGiveTheSameProducts) {
  constexpr int64_t kDepth = 640;
  constexpr int64_t kColumns = 43;
  const std::vector<std::pair<int, Build>> bits_and_weights = {
      {4,
       [](Graph& graph) { return block_weights(graph, DType::U4, 32, false, kDepth, kColumns); }},
      {4,
       [](Graph& graph) { return block_weights(graph, DType::I4, 128, true, kDepth, kColumns); }},
      {8,
       [](Graph& graph) {
         return block_weights(graph, DType::I8, kDepth, true, kDepth, kColumns);
       }},
      {2,
       [](Graph& graph) { return block_weights(graph, DType::U2, 16, false, kDepth, kColumns); }},
      {16, [](Graph& graph) {
         std::mt19937 random(9);
         return cast(constant(graph, random_tensor(DType::F16, {kDepth, kColumns}, random)),
                     DType::F32);
       }}};
  std::mt19937 random(10);
  for (const auto& [bits, weights] : bits_and_weights) {
    const Build build = [&](Graph& graph) {
      const Value x = input(graph, "x", {DType::F32, {kUnknownExtent, kDepth}});
      return matmul(x, weights(graph));
    };
    // A group's scale and zero point add two bits for each weight, and a panel rounds the columns
    // up.
    EXPECT_LE(CompiledGraph(graph_of(build), "avx2").weights_bytes(), kDepth * 48 * (bits + 2) / 8);
    for (const int64_t rows : {1, 7})
      expect_close(build, {random_tensor(DType::F32, {rows, kDepth}, random)}, "matmul");
  }
}

TEST(EncodedWeights, Int8BlocksRoundAsTheEvaluatorDoes) {
  std::mt19937 random(11);
  for (const auto& [rows, zeros] :
       {std::pair(1, false), std::pair(5, true), std::pair(67, false)}) {
    const Build build = [&](Graph& graph) {
      const Value x = input(graph, "x", {DType::F32, {kUnknownExtent, 96}});
      const Value weights = block_weights(graph, DType::U4, 32, zeros, 96, 211);
      return matmul(x, weights, ComputeType::Int8Blocks) + 1;
    };
    expect_close(build, {random_tensor(DType::F32, {rows, 96}, random)}, "block-matmul");
  }
}

TEST(EncodedWeights, Int8BlocksRoundAlikeWhereTheWeightsCannotStayPacked) {
  std::mt19937 random(12);
  const std::vector<Build> weights = {
      [](Graph& graph) { return block_weights(graph, DType::U4, 16, true, 96, 21); },
      [](Graph& graph) { return block_weights(graph, DType::I8, 32, false, 96, 21); },
      [](Graph& graph) {
        return slice(block_weights(graph, DType::U4, 32, true, 96, 21), 1, 2, 17);
      }};
  for (const Build& right : weights) {
    const Build build = [&](Graph& graph) {
      const Value x = input(graph, "x", {DType::F32, {2, kUnknownExtent, 96}});
      return matmul(x, right(graph), ComputeType::Int8Blocks) + 1;
    };
    for (const int64_t rows : {1, 7})
      expect_close(build, {random_tensor(DType::F32, {2, rows, 96}, random)}, "matmul");
  }
}

TEST(Precision, Bf16RoundsOperandsOnlyWhenAskedAndWhereTheCpuGains) {
  const std::string text =
      "a = input f32[5,33]; b = constant f32[33,7] 1.00390625; c = matmul a b; return c";
  const RuntimeValue ones =
      Tensor::of_floats(DType::F32, {5, 33}, std::vector<double>(size_t{5} * 33, 1));
  const auto product = [&](const char* target, Precision precision) {
    const runtime::Executable executable =
        api::compile(parse_graph(text), {.target = named_target(target),
                                         .code_target = host_target(),
                                         .precision = precision,
                                         .verify = true})
            .executable;
    return runtime::Executor(runtime::Program::load(executable, {}),
                             std::make_shared<ThreadPool>(1))
        .run({{ones}})
        .front()
        .tensor()
        .to_floats()
        .back();
  };
  EXPECT_EQ(product("avx512-bf16", Precision::Bf16),
            33);  // The weights are a tie, and round to 1.
  EXPECT_EQ(product("avx512-bf16", Precision::F32), 33 * 1.00390625);
  EXPECT_EQ(product("avx2", Precision::Bf16), 33 * 1.00390625);
}

TEST(Assembly, EachTargetUsesItsDotProduct) {
  const Build integers = [](Graph& graph) {
    const Value x = adjusted(input(graph, "x", {DType::U8, {48, 256}}), 3);
    return matmul(x, cast(constant(graph, extreme_values(DType::I8, {256, 192}, 12)), DType::I32));
  };
  for (const auto& [target, instruction] : {std::pair("avx2", "vpmaddwd"),
                                            {"avx2-vnni", "vpdpbusd"},
                                            {"avx512", "vpmaddwd"},
                                            {"avx512-vnni", "vpdpbusd"},
                                            {"neon", "smlal"},
                                            {"neon-dot", "sdot"}}) {
    const std::string listing = api::compile(graph_of(integers), {.target = named_target(target)},
                                             {.listing = api::Listing::Assembly})
                                    .listing;
    EXPECT_NE(listing.find(instruction), std::string::npos) << target;
    EXPECT_EQ(listing.find("vpmaddubsw"), std::string::npos) << target;  // These would saturate.
  }
  const std::string listing =
      api::compile(
          parse_graph("a = input f32[8,64]; b = input f32[64,64]; c = matmul a b; return c"),
          {.target = named_target("avx512-bf16"), .precision = Precision::Bf16},
          {.listing = api::Listing::Assembly})
          .listing;
  EXPECT_NE(listing.find("vdpbf16ps"), std::string::npos);
}

}  // namespace
}  // namespace onnxc::codegen::cpu

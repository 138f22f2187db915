// What shares a kernel, what is stored, and the graphs whose steps are not all kernels.
#include <algorithm>

#include "harness/compiled_graph.h"
#include "ir/text.h"
#include "unit/ir/evaluator/literals.h"

namespace onnxc::codegen::cpu {
namespace {

using Steps = std::vector<std::string>;

// Compiles it, and checks its results on the way.
CompiledGraph checked(const std::string& graph, const std::string& sizes = "",
                      Shapes shapes = Shapes::Static) {
  const std::string text = instantiate(graph, parse_sizes(sizes), shapes);
  CompiledGraph compiled(text, "avx2");
  const std::vector<RuntimeValue> inputs = random_inputs(*parse_graph(text), parse_sizes(sizes));
  EXPECT_TRUE(all_close(compiled.run(inputs), evaluate_text(text, inputs))) << graph;
  return compiled;
}

TEST(Fusion, MakesTheseSteps) {
  const std::vector<std::pair<std::string, Steps>> cases = {
      {R"(p = input f32[1,N,7,16]; x = transpose p [0,3,1,2]; w = weights f32[24,16,3,3]
          bias = weights f32[24,1,1]; zero = constant f32[] 0
          c = convolution x w [3,3] [1,1] [1,1] [1,1] 1 [N,7]; s = add c bias; r = max s zero
          y = transpose r [0,2,3,1]; return y)",
       {"convolution"}},
      {R"(x = input f32[N,40]; m = reduce x max [1]; d = subtract x m; e = exp d
          s = reduce e add [1]; y = divide e s; return y)",
       {"reduce rows"}},
      {R"(x = input f32[N,40]; g = weights f32[40]; b = weights f32[40]; n = constant f32[] 40
          epsilon = constant f32[] 1e-5; s = reduce x add [1]; mean = divide s n; d = subtract x mean
          q = multiply d d; t = reduce q add [1]; v = divide t n; w = add v epsilon; r = sqrt w
          z = divide d r; scaled = multiply z g; y = add scaled b; return y)",
       {"reduce rows"}},
      {R"(x = input f32[2,N,32]; heads = reshape x [2,N,4,8]; q = transpose heads [0,2,1,3]
          k = transpose heads [0,2,3,1]; s = matmul q k; e = exp s; t = reduce e add [3]; p = divide e t
          c = matmul p q; back = transpose c [0,2,1,3]; y = reshape back [2,N,32]; return y)",
       {"attention"}},
      {R"(x = input f32[N,8]; w = weights f32[8,8]; c = matmul x w; y = tanh c; return c, y)",
       {"matmul"}},
      {R"(x = input f32[N,3,8]; r = reduce x add [2]; d = subtract x r; y = reduce d max [1]; return y)",
       {"reduce rows", "reduce columns"}},
      {R"(x = input f32[N,8]; a = exp x; b = tanh a; y = concat a b 1; return y)", {"map", "map"}},
      {R"(x = input f32[N,8]; u = input f32[1,16]; i = constant i64[1,1] 0; a = exp x; b = abs x
          c = concat a b 1; s = scatter c u i [-1,1] add; t = slice s [0,0] [1,1] [N,8]
          y = add t a; return y)",
       {"map", "map", "copy", "scatter", "map"}},
      {R"(x = input f32[N,8]; y = reshape x [2,N,4]; return y)", {}},
  };
  for (const auto& [graph, steps] : cases)
    for (const Shapes shapes : {Shapes::Static, Shapes::Dynamic})
      EXPECT_EQ(checked(graph, "N=5", shapes).steps(), steps) << graph;
}

const std::string kChain = R"(
  x = input f32[N,64]; u = weights f32[64,64]; v = weights f32[64,64]
  a = matmul x u; p = abs a; b = matmul p v; q = abs b; c = matmul q u; r = abs c
  d = matmul r v; s = abs d; e = matmul s u; y = abs e; return y)";

TEST(Plan, AlikeKernelsCompileOnce) {
  const CompiledGraph compiled = checked(kChain, "N=3");
  EXPECT_EQ(compiled.steps(), Steps(5, "matmul"));
  EXPECT_EQ(compiled.plan().kernels.size(), 1);
}

TEST(Plan, SharedWeightsAreStoredOnce) {
  EXPECT_EQ(checked(kChain, "N=48").weights_bytes(), 2 * 64 * 64 * 4);
}

TEST(Plan, TransformedWeightsStayWithinTheirAllowance) {
  const std::string text = instantiate(R"(
    x = input f32[1,64,56,56]; u = weights f32[64,64,3,3]; v = weights f32[64,64,3,3]
    a = convolution x u [3,3] [1,1] [1,1] [1,1] 1 [56,56]; b = slice a [0,0,0,0] [1,1,2,2] [1,64,28,28]
    y = convolution b v [3,3] [1,1] [1,1] [1,1] 1 [28,28]; return y)",
                                       {}, Shapes::Static);
  constexpr int64_t kFilterBytes = int64_t{64} * 64 * 9 * 4;
  EXPECT_EQ(CompiledGraph(text, "avx2", 1).weights_bytes(), 2 * kFilterBytes);
  // Each has 36 planes for its 9 taps, its plain filters, and a weight for each channel.
  EXPECT_EQ(CompiledGraph(text, "avx2", 5.5).weights_bytes(), 2 * (5 * kFilterBytes + 64 * 4));
  for (const double growth : {2.0, 3.0, 4.0}) {
    const auto bytes = static_cast<double>(CompiledGraph(text, "avx2", growth).weights_bytes());
    EXPECT_GT(bytes, 2 * kFilterBytes);
    EXPECT_LE(bytes, growth * 2 * kFilterBytes);
  }
}

TEST(Plan, AChainTakesTwoPlacesInTheArena) {
  for (const Shapes shapes : {Shapes::Static, Shapes::Dynamic})
    EXPECT_EQ(checked(kChain, "N=4", shapes).arena_bytes(), 2 * 4 * 64 * 4);
}

struct Run {
  Literals inputs;
  std::string results;
};

void expect_runs(const std::string& text, const std::vector<Run>& runs) {
  CompiledGraph compiled(text, "avx2");
  const Steps steps = compiled.steps();
  EXPECT_LT(std::count(steps.begin(), steps.end(), "evaluate"), std::ssize(steps))
      << "no kernel runs";
  for (const Run& run : runs) EXPECT_EQ(show(compiled.run(literals(run.inputs))), run.results);
}

TEST(HardCases, BranchesDifferInRank) {
  expect_runs(R"(
    c = input bool[]; x = input f32[n,1]; m = negate x
    (y) = if c { flat = reshape m [n]; a = abs flat; return a } { return m }
    return y)",
              {{{"bool[] 1", "f32[2,1] [1,2]"}, "(f32[2] 1 2)"},
               {{"bool[] 0", "f32[3,1] [1,2,3]"}, "(f32[3,1] -1 -2 -3)"}});
}

TEST(HardCases, LoopValueGrows) {
  expect_runs(R"(
    iterations = input i64[]; x = input f32[n]; yes = constant bool[] 1
    (y, sizes) = loop iterations yes x {
      iteration = input i64[]; v = input f32[k]
      m = negate v; a = add v v; both = concat m a 0; size = dims_as_value [k] : i64[1]
      return yes, both, size
    }
    total = reduce y add [0]
    return y, total, sizes)",
              {{{"i64[] 2", "f32[1] [1]"}, "(f32[4] 1 -2 -2 4)(f32[1] 1)(i64[2,1] 1 2)"},
               {{"i64[] 0", "f32[2] [1,2]"}, "(f32[2] 1 2)(f32[1] 3)(i64[0,1])"}});
}

TEST(HardCases, NonZeroSizesLaterKernels) {
  expect_runs(R"(
    x = input f32[n]; m = negate x; t = library_call m "nonzero" []; found = result t 0 : i64[1,k]
    at = reshape found [k]; kept = gather m at [-1] [k]; y = scan kept add 0
    return y)",
              {{{"f32[4] [0,5,0,7]"}, "(f32[2] -5 -12)"},
               {{"f32[2] [0,0]"}, "(f32[0])"},
               {{"f32[4] [1,1,1,1]"}, "(f32[4] -1 -2 -3 -4)"}});
}

TEST(HardCases, SequenceHoldsWhatKernelsMade) {
  expect_runs(R"(
    x = input f32[n]; at = input i64[]; a = negate x; b = add x x
    t = library_call a b "sequence_construct" []; list = result t 0 : sequence<f32[?]>
    u = library_call list at "sequence_at" []; item = result u 0 : f32[k]; y = multiply item item
    return y, list)",
              {{{"f32[2] [1,2]", "i64[] 1"}, "(f32[2] 4 16)((f32[2] -1 -2)(f32[2] 2 4))"}});
}

// The table is too large to fold, and a gather in a branch is left to the run.
TEST(HardCases, ConstantsThatAreNotStoredAreDequantisedByAKernel) {
  const std::string text = instantiate(R"(
    c = input bool[]; x = input f32[3]; q = weights u8[20000]; i = constant i64[3] [2,0,7]
    z = constant f32[1] 3; s = constant f32[1] 0.5
    (y) = if c { g = gather q i [-1] : u8[3]; d = dequantize g z s; a = add x d; return a } { return x }
    return y)",
                                       {}, Shapes::Static);
  const auto graph = api::compile(parse_graph(text), {.target = named_target("avx2")}).graph;
  EXPECT_NE(print_graph(*graph).find("dequantize"), std::string::npos);
  CompiledGraph compiled(text, "avx2");
  EXPECT_EQ(compiled.steps(), Steps{"map"});
  const auto inputs = literals({"bool[] 1", "f32[3] [10,20,30]"});
  EXPECT_TRUE(all_close(compiled.run(inputs), evaluate_text(text, inputs)));
}

TEST(Precision, Bf16RoundingFusesIntoACompositeAboveViews) {
  const std::string text = R"(
      q = input f32[4,8,16]; k = input f32[4,16,8]; v = input f32[4,8,16]; w = input bf16[64,7]
      s = matmul q k; e = exp s; total = reduce e add [2]; p = divide e total; a = matmul p v
      t = transpose a [1,0,2]; r = reshape t [8,64]; wide = cast w f32; y = matmul r wide; return y)";
  const plan::Plan plan = api::compile(parse_graph(text), {.target = named_target("avx512-bf16"),
                                                           .precision = Precision::Bf16,
                                                           .verify = true})
                              .executable.plan;
  const auto count = [&](const char* name) {
    return std::ranges::count(plan.kernels, name, &plan::Kernel::name);
  };
  EXPECT_EQ(count("attention"), 1);
  EXPECT_EQ(count("map"), 0);
}

TEST(Precision, Bf16KeepsFlashAttention) {
  const std::string text = instantiate(R"(
    x = input f32[4,N,32]; w = weights f32[1,32,32]; q = matmul x w; k = transpose q [0,2,1]
    s = matmul q k; e = exp s; t = reduce e add [2]; p = divide e t; y = matmul p q; return y)",
                                       {}, Shapes::Dynamic);
  const auto compiled = api::compile(
      parse_graph(text),
      {.target = named_target("avx512-bf16"), .precision = Precision::Bf16, .verify = true});
  EXPECT_NE(print_graph(*compiled.graph).find(" bf16 : f32[4,N,32]"), std::string::npos);
  EXPECT_EQ(compiled.executable.plan.kernels.back().name, "attention");
}

TEST(HardCases, Strings) {
  expect_runs(R"(
    x = input string[n]; k = input i32[n]; twice = add k k; digits = cast twice string
    four = constant string[] "4"; same = equal digits four; y = select same x four; z = not same
    return y, z)",
              {{{R"(string[2] ["a","b"])", "i32[2] [1,2]"}, "(string[2] '4' 'b')(bool[2] 1 0)"}});
}

TEST(HardCases, FourBitIntegers) {
  expect_runs(R"(
    x = input i4[1,3]; w = constant i4[3,2] [1,-8,0,7,2,1]; a = cast x f32; b = cast w f32
    c = matmul a b; y = cast c i4
    return c, y)",
              {{{"i4[1,3] [1,2,-1]"}, "(f32[1,2] -1 5)(i4[1,2] -1 5)"}});
}

}  // namespace
}  // namespace onnxc::codegen::cpu

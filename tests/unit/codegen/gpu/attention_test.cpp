// Tiled attention. The small GPU takes tiles of many rows early, and the large one splits the keys.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "codegen/gpu/code_generator.h"
#include "ir/text.h"
#include "opt/fusion/fuse.h"
#include "unit/codegen/gpu/gpu_generator.h"

namespace onnxc {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// From q, k and v, with the batch B and two heads, to the scores s.
std::string scores(int depth, int width, const std::string& type = "f32",
                   const std::string& compute = "") {
  return fmt::format(
      "q = input {0}[B,2,M,{1}]; k = input {0}[B,2,N,{1}]; v = input {0}[B,2,N,{2}];"
      "t = transpose k [0,1,3,2]; s = matmul q t {3} : f32[B,2,M,N];",
      type, depth, width, compute);
}

// From the logits x to the weights p.
const std::string kSoftmax =
    "m = reduce x max [3]; d = subtract x m; e = exp d; z = reduce e add [3]; p = divide e z;";
// As PyTorch writes it.
const std::string kWithoutNan =
    "m = reduce x max [3]; d = subtract x m; e = exp d; z = reduce e add [3];"
    "one = constant f32[1,1,1,1] [1]; r = divide one z; w = multiply e r; bad = not_equal w w;"
    "none = constant f32[1,1,1,1] [0]; p = select bad none w;";
// As the attention operators do, with a sink for each head.
const std::string kWithSink =
    "sink = input f32[1,2,1,1]; low = constant f32[1,1,1,1] [-3.4028235e38];"
    "m = reduce x max [3]; n = max m low; top = max n sink; d = subtract x top; e = exp d;"
    "z = reduce e add [3]; ds = subtract sink top; es = exp ds; all = add z es;"
    "half = constant f32[1,1,1,1] [0.5]; least = max all half; p = divide e least;";
const std::string kFloored =
    "low = constant f32[1,1,1,1] [-3.4028235e38]; m = reduce x max [3]; top = max m low;"
    "d = subtract x top; e = exp d; z = reduce e add [3]; half = constant f32[1,1,1,1] [0.5];"
    "least = max z half; p = divide e least;";

const std::string kScaled = "c = constant f32[1,1,1,1] [0.5]; x = multiply s c;";
const std::string kBiased = "bias = input f32[B,1,M,N]; x = add s bias;";
const std::string kPositions =
    "i = iota [M]; j = iota [N]; row = reshape i [1,1,M,1]; key = reshape j [1,1,1,N];"
    "hidden = constant f32[1,1,1,1] [-inf];";
const std::string kCausal = kPositions + "seen = less_or_equal key row; x = select seen s hidden;";
// Each row of the batch has a random offset.
const std::string kWindow =
    kPositions +
    "offset = input i64[B,1,1,1]; at = add row offset; reach = constant i64[1,1,1,1] [70];"
    "oldest = subtract at reach; late = less at key; recent = less oldest key;"
    "u = select late hidden s; x = select recent u hidden;";
const std::string kProduct = "y = matmul p v; return y";

// The weights are rounded before their sum is known, so the result is only as exact as they are.
std::string narrow(int depth, int width, const std::string& type, const std::string& logits,
                   const std::string& softmax = kSoftmax) {
  return scores(depth, width, type) + logits + softmax +
         fmt::format("h = cast p {0}; o = matmul h v : f32[B,2,M,{1}]; y = cast o {0}; return y",
                     type, width);
}

// As a model with 16-bit tensors has it: the weights stay f32.
std::string widened(int width, const std::string& type, const std::string& logits) {
  return scores(16, width, type) + logits + kWithoutNan +
         "wide = cast v f32; y = matmul p wide; return y";
}

// Six heads of queries share two of a cache, in which what lies past a row's end does not count.
std::string grouped(const std::string& type) {
  return fmt::format(
      "q = input {0}[B,6,M,16]; k = input {0}[B,2,N,16]; v = input {0}[B,2,N,16];"
      "end = input i64[B,1,1,1]; g = reshape q [B,2,3*M,16]; t = transpose k [0,1,3,2];"
      "a = matmul g t : f32[B,2,3*M,N]; s = reshape a [B,6,M,N]; {1}"
      "seen = less key end; x = select seen s hidden; {2}"
      "place = reshape j [1,1,N,1]; held = less place end; zero = constant {0}[1,1,1,1] [0];"
      "kept = select held v zero; h = cast p {0}; w = reshape h [B,2,3*M,N];"
      "o = matmul w kept : f32[B,2,3*M,16]; heads = reshape o [B,6,M,16];"
      "tokens = transpose heads [0,2,1,3]; l = reshape tokens [B,M,96]; y = cast l {0}; return y",
      type, kPositions, kFloored);
}

std::vector<GeneratorCase> cases() {
  const std::string kernel = "attention";
  return {
      {"biased",
       kernel,
       scores(16, 24) + kBiased + kWithoutNan + kProduct,
       {"B=2 M=7 N=19", "B=1 M=70 N=66", "B=1 M=1 N=600", "B=1 M=3 N=0"},
       "MN"},
      {"causal", kernel, scores(8, 8) + kCausal + kFloored + kProduct, {"B=1 M=150 N=161"}, "N"},
      {"window_and_sink",
       kernel,
       scores(8, 8) + kWindow + kWithSink + kProduct,
       {"B=3 M=5 N=700 I=700", "B=2 M=100 N=200 I=150"}},
      {"soft_cap_and_epilogue",
       kernel,
       scores(12, 6) + "x = tanh s;" + kSoftmax +
           "o = matmul p v; skip = input f32[B,2,M,6]; y = add o skip; return y",
       {"B=1 M=37 N=40"}},
      {"odd_heads", kernel, scores(7, 5) + kScaled + kSoftmax + kProduct, {"B=1 M=35 N=21"}},
      {"widest_heads",
       kernel,
       scores(256, 256) + "c = constant f32[1,1,1,1] [0.0625]; x = multiply s c;" + kSoftmax +
           kProduct,
       {"B=1 M=33 N=17"}},
      {"f16", kernel, narrow(64, 64, "f16", kScaled), {"B=1 M=40 N=70", "B=1 M=2 N=300"}},
      {"f16_causal", kernel, narrow(40, 24, "f16", kCausal, kWithoutNan), {"B=1 M=70 N=131"}},
      {"bf16_odd_heads", kernel, narrow(10, 7, "bf16", kBiased), {"B=1 M=34 N=35"}},
      {"f16_values", kernel, widened(24, "f16", kScaled), {"B=1 M=35 N=70"}},
      {"wide_bf16_values", kernel, widened(136, "bf16", kScaled), {"B=1 M=33 N=40"}},
      {"tf32",
       kernel,
       scores(24, 16, "f32", "tf32") + kScaled + kSoftmax +
           "o = matmul p v tf32; y = cast o f16; return y",
       {"B=1 M=34 N=50"}},
      {"grouped", kernel, grouped("f32"), {"B=3 M=1 N=300 I=400", "B=2 M=23 N=40 I=50"}},
      {"grouped_f16", kernel, grouped("f16"), {"B=3 M=2 N=70 I=90"}},
      {"transposed_and_scaled",
       kernel,
       "a = input f32[B,1,12,M]; k = input f32[B,1,12,N]; v = input f32[B,1,20,N];"
       "c = constant f32[1,1,1,1] [0.7]; q = transpose a [0,1,3,2]; t = multiply k c;"
       "x = matmul q t;" +
           kSoftmax + "w = transpose p [0,1,3,2]; y = matmul v w; return y",
       {"B=2 M=35 N=45"}},
      {"unaligned_and_reversed",
       kernel,
       "all = input f32[B,1,N,27]; q = slice all [0,0,0,1] [1,1,1,1] [B,1,N,8];"
       "k = slice all [0,0,0,17] [1,1,1,-1] [B,1,N,8]; v = slice all [0,0,0,18] [1,1,1,1] "
       "[B,1,N,8]; t = transpose k [0,1,3,2]; x = matmul q t;" +
           kSoftmax + kProduct,
       {"B=2 N=37"}},
      {"constant_keys",
       kernel,
       "q = input f32[B,2,M,8]; k = weights f32[1,1,8,N]; v = weights f32[1,1,N,8];"
       "x = matmul q k;" +
           kSoftmax + kProduct,
       {"B=3 M=9 N=20"}},
      {"broadcast_scores",
       kernel,
       scores(8, 8) +
           "bias = input f32[B,1,M,L]; wide = broadcast s [B,2,M,L]; x = add wide bias;" +
           kSoftmax + "w = input f32[B,2,L,8]; y = matmul p w; return y",
       {"B=1 M=5 N=9 L=9", "B=2 M=5 N=1 L=9"}},
  };
}

INSTANTIATE_TEST_SUITE_P(Attention, GpuGenerator, testing::ValuesIn(cases()), case_name);

// Replaces some elements of an input.
struct Change {
  int input;
  int64_t first;
  int64_t count;
  double value;
};

// With dynamic shapes, since small masks from fixed positions are constants.
void expect_like_evaluator(const std::string& pattern, const std::string& size_text,
                           const std::vector<std::vector<Change>>& variants) {
  const Sizes sizes = parse_sizes(size_text);
  const std::string text = instantiate(pattern, sizes, Shapes::Dynamic);
  for (const Target& gpu : test_gpus()) {
    CompiledGraph compiled = compile_for(gpu, text);
    ASSERT_NE(std::ranges::count(compiled.steps(), "attention"), 0);
    for (size_t variant = 0; variant < variants.size(); ++variant) {
      std::vector<RuntimeValue> inputs = random_inputs(*parse_graph(text), sizes);
      for (const Change& change : variants[variant]) {
        const Tensor& old = inputs[change.input].tensor();
        std::vector<double> numbers = old.to_floats();
        std::fill_n(numbers.begin() + change.first, change.count, change.value);
        inputs[change.input] = Tensor::of_floats(old.dtype(), old.extents(), numbers);
      }
      EXPECT_TRUE(all_close(compiled.run(inputs), evaluate_text(text, inputs)))
          << gpu.name << ", variant " << variant << " of " << text;
    }
  }
}

enum Input : uint8_t { kQueries, kKeys, kValues, kBias, kSink };

TEST(GpuAttention, NonFiniteNumbersGoWhereTheFormulaSendsThem) {
  constexpr int64_t kRow = 260;
  const double nan = std::nan("");
  // Rows that are hidden at first, wholly, and nearly; then with an infinity and with a NaN.
  const std::vector<Change> rows = {{kBias, 0, kRow - 3, -kInfinity},
                                    {kBias, kRow, kRow, -kInfinity},
                                    {kBias, 2 * kRow, kRow, std::numeric_limits<float>::lowest()},
                                    {kBias, (3 * kRow) + 200, 1, kInfinity},
                                    {kBias, (4 * kRow) + 9, 1, nan}};
  std::vector<Change> values = rows;
  values.insert(values.end(), {{kValues, 8 * 5, 1, kInfinity},
                               {kValues, (8 * 258) + 1, 1, -kInfinity},
                               {kValues, (8 * 140) + 2, 1, nan}});
  const std::vector<Change> operands = {
      {kQueries, 8, 1, kInfinity}, {kQueries, 16, 1, nan}, {kKeys, 8 * (kRow + 7), 1, -kInfinity}};
  for (const std::string& softmax : {kSoftmax, kWithoutNan, kFloored}) {
    expect_like_evaluator(scores(8, 8).append(kBiased).append(softmax).append(kProduct),
                          "B=1 M=6 N=260", {rows, values, operands});
  }
  expect_like_evaluator(narrow(8, 8, "f16", kBiased, kWithoutNan), "B=1 M=33 N=260",
                        {rows, values, operands});
  // A weight far below the least f16 still passes an infinity on.
  expect_like_evaluator(widened(8, "f16", kBiased), "B=1 M=6 N=260",
                        {values, {{kBias, 5, 1, -60}, {kValues, 8 * 5, 1, kInfinity}}});
  expect_like_evaluator(scores(8, 8) + kBiased + kWithSink + kProduct, "B=1 M=6 N=260",
                        {rows, {{kSink, 0, 1, kInfinity}, {kSink, 1, 1, nan}}});
}

TEST(GpuAttention, TheLargestFloatIsNotRoundedToInfinity) {
  expect_like_evaluator(scores(8, 8) + kScaled + kSoftmax + kProduct, "B=1 M=2 N=5",
                        {{{kQueries, 0, 8, 0}, {kKeys, 0, 1, std::numeric_limits<float>::max()}}});
}

TEST(GpuAttention, SkippedKeysStillShowValuesThatAreNotFinite) {
  expect_like_evaluator(scores(8, 8) + kCausal + kFloored + kProduct, "B=1 M=40 N=400",
                        {{{kValues, (8 * 399) + 3, 1, kInfinity}, {kValues, 8 * 600, 1, NAN}}});
}

TEST(GpuAttention, IgnoresWhatLiesPastTheEndOfACache) {
  const std::vector<Change> garbage = {
      {kKeys, 16 * 50, 16 * 20, NAN}, {kValues, 16 * 50, 16 * 20, NAN}, {3, 0, 1, 50}};
  for (const char* type : {"f32", "f16"})
    expect_like_evaluator(grouped(type), "B=1 M=2 N=70", {garbage});
}

// Equal terms are the worst case for a running sum.
TEST(GpuAttention, LongRowsAreSummedInBlocks) {
  constexpr int64_t kKeyCount = 40000;
  expect_like_evaluator(
      "q = input f32[1,1,2,4]; k = input f32[1,1,4,N]; v = input f32[1,1,N,4]; x = matmul q k;" +
          kSoftmax + kProduct,
      fmt::format("N={}", kKeyCount), {{{kQueries, 0, 4, 0}, {kValues, 0, 4 * kKeyCount, 0.9}}});
}

std::vector<std::string> steps_of(const std::string& pattern, const std::string& sizes) {
  return compile_for(test_gpus().back(), instantiate(pattern, parse_sizes(sizes), Shapes::Static))
      .steps();
}

TEST(GpuAttention, TakesOneLaunchWithItsMaskAndTheCastsOfItsOperands) {
  const std::string text = scores(16, 16) + kCausal + kFloored + kProduct;
  const std::string from_halves =
      "a = input f16[1,2,M,8]; b = input f16[1,2,N,8]; c = input f16[1,2,N,8]; q = cast a f32;"
      "k = cast b f32; v = cast c f32; t = transpose k [0,1,3,2]; x = matmul q t;" +
      kSoftmax + kProduct;
  const std::vector<std::string> one = {"attention"};
  EXPECT_EQ(steps_of(text, "B=1 M=1000000 N=1000000"), one);
  EXPECT_EQ(steps_of(from_halves, "M=9 N=50"), one);
  // The other says which values are held.
  EXPECT_EQ(steps_of(grouped("f32"), "B=2 M=5 N=50000"),
            (std::vector<std::string>{"map", "attention"}));
}

TEST(GpuAttention, SaysWhyItDeclines) {
  const std::string start = scores(8, 8) + kScaled;
  const std::pair<std::string, std::string> declined[] = {
      {scores(264, 8) + kScaled + kSoftmax + kProduct, "its heads do not have a fixed width"},
      {start + "z = reduce x add [3]; p = divide x z;" + kProduct, "is not one softmax in f32"},
      {start + kSoftmax + "w = multiply p x; y = matmul w v; return y", "changed one by one"},
      {start + kSoftmax + "h = cast p f16; w = cast h f32; y = matmul w v; return y",
       "rounded to another type"},
  };
  const auto generator = codegen::gpu::make_code_generator(test_gpus().back());
  for (const auto& [pattern, reason] : declined) {
    opt::FusedGraph fused(parse_graph(pattern), *generator);
    opt::fuse(fused, *generator);
    EXPECT_TRUE(fused.attentions.empty());
    EXPECT_NE(generator->why_not_flash_attention(fused, {0, 1, 2}).find(reason), std::string::npos)
        << reason;
  }
}

}  // namespace
}  // namespace onnxc

#include "opt/passes/precision.h"

#include <gtest/gtest.h>

#include <string>

#include "ir/text.h"
#include "ir/verify.h"
#include "opt/passes/dot_products.h"
#include "opt/passes/widen.h"
#include "unit/opt/passes/expect_rewrite.h"

namespace onnxc::opt {
namespace {

auto with_policy(PrecisionPolicy policy) {
  return [=](const auto& graph) { return set_compute_types(*graph, policy); };
}

auto always(ComputeType compute) {
  return with_policy([=](const Layer&) { return compute; });
}

void expect_kept(ComputeType wanted, const std::string& text) {
  expect_rewrite(always(wanted), text, text);
}

// Bytes lose nothing as bf16, so the results stay the same.
const std::string kFloats = R"(
    node 0 "first" "MatMul" 13; node 1 "last" "MatMul" 13
    p = input i8[2,17]; q = input i8[17,17]; a = cast p f32; b = cast q f32
)";

TEST(Precision, ThePolicyChoosesByNode) {
  const auto spare_the_last = with_policy([](const Layer& layer) {
    return layer.node.name == "last" ? ComputeType::Full : ComputeType::Bf16;
  });
  expect_rewrite(spare_the_last, kFloats + "x = matmul a b @0; y = matmul b b @1; return x, y",
                 kFloats + "x = matmul a b bf16 @0; y = matmul b b @1; return x, y");
}

TEST(Precision, Bf16OperandsFillWholeWords) {
  const auto convert = [](const auto& graph) { return convert_bf16_operands(*graph); };
  expect_rewrite(convert, kFloats + "y = matmul a b bf16; return y", kFloats + R"(
      c = cast a bf16; d = cast b bf16; z = constant bf16[1,1] 0; zero = reshape z : bf16[]
      e = pad c zero [0,0] [0,1]; f = pad d zero [0,0] [1,0]
      y = matmul e f bf16 : f32[2,17]; return y)");
  const std::string full = kFloats + "y = matmul a b; return y";
  expect_rewrite(convert, full, full);
}

TEST(Precision, LeavesWhatCannotGainFromBf16) {
  for (const char* text : {
           "a = input f32[2,15]; b = input f32[15,3]; y = matmul a b; return y",
           "a = input f64[2,16]; b = input f64[16,3]; y = matmul a b; return y",
           "a = input i32[2,16]; b = input i32[16,3]; y = matmul a b; return y",
           "a = input f32[1,34,3]; b = input f32[2,17,1];"
           "y = convolution a b [1] [1] [1] [0] 2 [3]; return y",
       })
    expect_kept(ComputeType::Bf16, text);
}

// Weights with a depth of 64, as MatMulNBits has them.
std::string block_product(const std::string& values, const std::string& scales,
                          const std::string& compute) {
  return "x = input f32[n,64]; z = constant f32[1,1,1] 8; q = " + values + "; s = constant " +
         scales + " 0.5; d = dequantize q z s; r = reshape d [3,64]; w = transpose r [1,0];" +
         "y = matmul x w " + compute + "; return y";
}

TEST(Precision, FourBitWeightsTakeInt8BlocksIfTheModelOrThePolicySaysSo) {
  const auto text = [](const char* compute) {
    return block_product("constant u4[3,2,32] 1", "f32[3,2,1]", compute);
  };
  for (const auto& [given, wanted] : {std::pair("allow_int8", ComputeType::Full),
                                      {"allow_int8", ComputeType::Bf16},
                                      {"full", ComputeType::Int8Blocks}}) {
    const std::shared_ptr<Graph> chosen = always(wanted)(parse_graph(text(given)));
    verify(*chosen);
    EXPECT_EQ(canonical_text(*chosen), canonical_text(*parse_graph(text("int8_blocks"))));
  }
  expect_kept(ComputeType::Full, text("full"));
}

TEST(Precision, OtherWeightsTakeNoInt8Blocks) {
  for (const auto& [values, scales] : {std::pair("constant u8[3,2,32] 1", "f32[3,2,1]"),
                                       {"constant u4[3,4,16] 1", "f32[3,4,1]"},
                                       {"constant u4[3,2,32] 1", "f32[3,2,32]"},
                                       {"input u4[3,2,32]", "f32[3,2,1]"}})
    expect_kept(ComputeType::Int8Blocks, block_product(values, scales, "allow_int8"));
}

// Bytes lose nothing as f16 either.
TEST(Widen, KeepsIntermediatesInF32UnlessACastNodeRoundsThem) {
  const auto widen = [](const auto& graph) { return widen_intermediates(*graph); };
  const std::string start = R"(node 0 "c" "Cast" 13; q = input i8[2,3]; x = cast q f32;)";
  expect_rewrite(widen, start + "h = cast x f16; t = transpose h [1,0]; y = negate t; return y",
                 start + "t = transpose x [1,0]; n = negate t; y = cast n f16; return y");
  const std::string rounded = start + "h = cast x f16 @0; y = transpose h [1,0]; return y";
  expect_rewrite(widen, rounded, rounded);
  const std::string cache =
      start + "past = input f16[2,3]; h = cast x f16; y = concat past h 0; return y";
  expect_rewrite(widen, cache, cache);
}

}  // namespace
}  // namespace onnxc::opt

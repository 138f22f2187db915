#include <gtest/gtest.h>

#include <string>

#include "ir/text.h"
#include "ir/verify.h"
#include "opt/passes/dot_products.h"
#include "opt/passes/int8_blocks.h"
#include "opt/passes/widen.h"
#include "unit/opt/passes/expect_rewrite.h"

namespace onnxc::opt {
namespace {

const auto kChooseBlocks = [](const auto& graph) { return choose_int8_blocks(*graph); };

// Bytes lose nothing as bf16, so the results stay the same.
const std::string kFloats = R"(
    p = input i8[2,17]; q = input i8[17,17]; a = cast p f32; b = cast q f32
)";

TEST(Precision, Bf16OperandsFillWholeWords) {
  const auto convert = [](const auto& graph) { return convert_bf16_operands(*graph); };
  expect_rewrite(convert, kFloats + "y = matmul a b bf16; return y", kFloats + R"(
      c = cast a bf16; d = cast b bf16; z = constant bf16[1,1] 0; zero = reshape z : bf16[]
      e = pad c zero [0,0] [0,1]; f = pad d zero [0,0] [1,0]
      y = matmul e f bf16 : f32[2,17]; return y)");
  const std::string full = kFloats + "y = matmul a b; return y";
  expect_rewrite(convert, full, full);
}

TEST(Precision, WithoutADotProductBf16OperandsAreStillRounded) {
  expect_rewrite([](const auto& graph) { return convert_bf16_operands(*graph, false); },
                 kFloats + "y = matmul a b bf16; return y", kFloats + R"(
      c = cast a bf16; d = cast b bf16; e = cast c f32; f = cast d f32; y = matmul e f; return y)");
}

// Weights with a depth of 64, as MatMulNBits has them.
std::string block_product(const std::string& values, const std::string& scales,
                          const std::string& compute) {
  return "x = input f32[n,64]; z = constant f32[1,1,1] 8; q = " + values + "; s = constant " +
         scales + " 0.5; d = dequantize q z s; r = reshape d [3,64]; w = transpose r [1,0];" +
         "y = matmul x w " + compute + "; return y";
}

TEST(Precision, FourBitWeightsTakeInt8BlocksIfTheyAreAllowed) {
  const auto text = [](const char* compute) {
    return block_product("constant u4[3,2,32] 1", "f32[3,2,1]", compute);
  };
  const std::shared_ptr<Graph> chosen = kChooseBlocks(parse_graph(text("allow_int8")));
  verify(*chosen);
  EXPECT_EQ(canonical_text(*chosen), canonical_text(*parse_graph(text("int8_blocks"))));
  expect_rewrite(kChooseBlocks, text("full"), text("full"));
}

TEST(Precision, OtherWeightsTakeNoInt8Blocks) {
  for (const auto& [values, scales] : {std::pair("constant u8[3,2,32] 1", "f32[3,2,1]"),
                                       {"constant u4[3,4,16] 1", "f32[3,4,1]"},
                                       {"constant u4[3,2,32] 1", "f32[3,2,32]"},
                                       {"input u4[3,2,32]", "f32[3,2,1]"}}) {
    const std::string text = block_product(values, scales, "allow_int8");
    expect_rewrite(kChooseBlocks, text, text);
  }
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

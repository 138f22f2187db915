// One primitive at a time, with results worked out from ir/primitive.h.
#include <gtest/gtest.h>

#include <cstring>

#include "ir/evaluator/evaluate.h"
#include "unit/ir/evaluator/literals.h"

namespace onnxc::inline ir {
namespace {

struct Case {
  std::string formula;  // Of operands that are named a, b, c...
  Literals operands;
  std::string expected;  // A literal, or a failure.
};

Tensor unaligned(const Tensor& tensor) {
  if (tensor.dtype() == DType::String || tensor.size() == 0) return tensor;
  const auto bytes = std::make_shared<std::vector<std::byte>>(tensor.byte_size() + 1);
  std::memcpy(bytes->data() + 1, tensor.bytes(), tensor.byte_size());
  return Tensor::borrow(tensor.dtype(), tensor.extents(), bytes->data() + 1, bytes);
}

std::unique_ptr<Graph> graph_of(const Case& test, bool constants) {
  std::string text;
  for (char name = 'a'; const std::string& operand : test.operands) {
    text += fmt::format("{} = {}; ", name++,
                        constants ? "constant " + operand : "input " + describe(literal(operand)));
  }
  return parse_graph(text + "y = " + test.formula + "; return y");
}

Tensor run(const Case& test) {
  std::vector<RuntimeValue> inputs;
  for (const std::string& operand : test.operands) inputs.emplace_back(unaligned(literal(operand)));
  return Evaluator(*graph_of(test, false)).run(inputs).at(0).tensor();
}

void expect_results(const std::vector<Case>& cases) {
  for (const Case& test : cases) {
    SCOPED_TRACE(test.formula + " of " + testing::PrintToString(test.operands));
    const std::string expected = show(literal(test.expected));
    EXPECT_NO_THROW({
      EXPECT_EQ(show(run(test)), expected);
      const auto graph = graph_of(test, true);
      EXPECT_EQ(show(evaluate_constant(*graph, graph->root().results[0])), expected);
    });
  }
}

const std::string kLowest = "-9223372036854775808";
const std::string kTwoByThree = "f32[2,3] [1,2,3,4,5,6]";

TEST(Primitives, Sources) {
  expect_results({
      {"iota [4]", {}, "i64[4] [0,1,2,3]"},
      {"iota [0]", {}, "i64[0] []"},
      {"dims_as_value [3,-1] : i32[2]", {}, "i32[2] [3,-1]"},
  });
}

TEST(Primitives, Unary) {
  expect_results({
      {"negate a", {"f32[3] [1,0,-inf]"}, "f32[3] [-1,-0.0,inf]"},
      {"negate a", {"i8[2] [-128,5]"}, "i8[2] [-128,-5]"},
      {"abs a", {"i64[2] [" + kLowest + ",-5]"}, "i64[2] [" + kLowest + ",5]"},
      {"abs a", {"u64[] 18446744073709551615"}, "u64[] 18446744073709551615"},
      {"abs a", {"f16[2] [-1.5,2]"}, "f16[2] [1.5,2]"},
      {"sign a", {"f32[4] [-3,-0.0,2,nan]"}, "f32[4] [-1,0,1,nan]"},
      {"sign a", {"i32[3] [-3,0,2]"}, "i32[3] [-1,0,1]"},
      {"sign a", {"u8[2] [0,200]"}, "u8[2] [0,1]"},
      {"not a", {"bool[2] [0,1]"}, "bool[2] [1,0]"},
      {"not a", {"u8[2] [0,1]"}, "u8[2] [255,254]"},
      {"floor a", {"f32[2] [-1.5,1.5]"}, "f32[2] [-2,1]"},
      {"ceil a", {"f32[2] [-1.5,1.5]"}, "f32[2] [-1,2]"},
      {"round a", {"f32[4] [0.5,1.5,2.5,-2.6]"}, "f32[4] [0,2,2,-3]"},
      {"sigmoid a", {"f32[3] [-1000,0,1000]"}, "f32[3] [0,0.5,1]"},
      {"log a", {"f32[2] [0,-1]"}, "f32[2] [-inf,nan]"},
      {"exp a", {"f32[0,3] []"}, "f32[0,3] []"},
      {"sqrt a", {"f32[] 0.5"}, "f32[] 0.707106781187"},
      {"exp a", {"f32[] 0.5"}, "f32[] 1.6487212707"},
      {"expm1 a", {"f32[] 0.5"}, "f32[] 0.6487212707"},
      {"log a", {"f32[] 0.5"}, "f32[] -0.69314718056"},
      {"log1p a", {"f32[] 0.5"}, "f32[] 0.405465108108"},
      {"sigmoid a", {"f32[] 0.5"}, "f32[] 0.622459331202"},
      {"tanh a", {"f32[] 0.5"}, "f32[] 0.46211715726"},
      {"erf a", {"f32[] 0.5"}, "f32[] 0.520499877813"},
      {"sin a", {"f32[] 0.5"}, "f32[] 0.479425538604"},
      {"cos a", {"f32[] 0.5"}, "f32[] 0.87758256189"},
      {"tan a", {"f32[] 0.5"}, "f32[] 0.546302489844"},
      {"asin a", {"f32[] 0.5"}, "f32[] 0.523598775598"},
      {"acos a", {"f32[] 0.5"}, "f32[] 1.0471975512"},
      {"atan a", {"f32[] 0.5"}, "f32[] 0.463647609001"},
      {"sinh a", {"f32[] 0.5"}, "f32[] 0.521095305494"},
      {"cosh a", {"f32[] 0.5"}, "f32[] 1.12762596521"},
      {"asinh a", {"f32[] 0.5"}, "f32[] 0.48121182506"},
      {"acosh a", {"f32[] 1.5"}, "f32[] 0.962423650119"},
      {"atanh a", {"f32[] 0.5"}, "f32[] 0.549306144334"},
  });
}

TEST(Primitives, Binary) {
  expect_results({
      {"add a b", {"f32[2,1] [1,2]", "f32[1,3] [10,20,30]"}, "f32[2,3] [11,21,31,12,22,32]"},
      {"add a b", {"f16[2] [2048,60000]", "f16[2] [1,60000]"}, "f16[2] [2048,inf]"},
      {"add a b", {"bf16[] 256", "bf16[] 3"}, "bf16[] 260"},
      {"add a b", {"i64[] 9223372036854775807", "i64[] 1"}, "i64[] " + kLowest},
      {"subtract a b", {"u8[2] [1,5]", "u8[] 2"}, "u8[2] [255,3]"},
      {"multiply a b", {"i32[] 65537", "i32[] 65537"}, "i32[] 131073"},
      {"multiply a b", {"f32[0,2] []", "f32[1,2] [1,2]"}, "f32[0,2] []"},
      {"divide a b", {"i32[4] [7,-7,7,7]", "i32[4] [2,2,0,-1]"}, "i32[4] [3,-3,0,-7]"},
      {"divide a b", {"i64[] " + kLowest, "i64[] -1"}, "i64[] " + kLowest},
      {"divide a b",
       {"u64[2] [18446744073709551615,7]", "u64[2] [3,18446744073709551615]"},
       "u64[2] [6148914691236517205,0]"},
      {"divide a b", {"f32[2] [1,0]", "f32[] 0"}, "f32[2] [inf,nan]"},
      {"remainder a b",
       {"i64[4] [-7,7,7," + kLowest + "]", "i64[4] [3,-3,0,-1]"},
       "i64[4] [-1,1,0,0]"},
      {"remainder a b", {"f32[] -5.5", "f32[] 2"}, "f32[] -1.5"},
      {"power a b",
       {"i64[6] [3,0,2,1,-1,-1]", "i64[6] [39,0,-1,-5,-5,-4]"},
       "i64[6] [4052555153018976267,1,0,1,-1,1]"},
      {"power a b", {"f32[2] [4,-2]", "f32[2] [0.5,3]"}, "f32[2] [2,-8]"},
      {"min a b", {"f32[3] [nan,1,1]", "f32[3] [0,nan,2]"}, "f32[3] [nan,nan,1]"},
      {"max a b", {"f32[3] [nan,1,1]", "f32[3] [0,nan,2]"}, "f32[3] [nan,nan,2]"},
      {"max a b", {"u64[] 18446744073709551615", "u64[] 1"}, "u64[] 18446744073709551615"},
      {"and a b", {"i8[] -4", "i8[] 6"}, "i8[] 4"},
      {"or a b", {"u16[] 12", "u16[] 6"}, "u16[] 14"},
      {"xor a b", {"bool[2] [0,1]", "bool[] 1"}, "bool[2] [1,0]"},
      {"shift_left a b", {"i8[] 3", "i8[5] [1,7,8,64,-1]"}, "i8[5] [6,-128,0,0,0]"},
      {"shift_right a b", {"i8[] -8", "i8[4] [1,8,64,-1]"}, "i8[4] [-4,-1,-1,-1]"},
      {"shift_right a b", {"u64[] 18446744073709551615", "u64[2] [63,64]"}, "u64[2] [1,0]"},
  });
}

TEST(Primitives, CompareAndSelect) {
  expect_results({
      {"equal a b", {"f32[3] [nan,0,1]", "f32[3] [nan,-0.0,2]"}, "bool[3] [0,1,0]"},
      {"not_equal a b", {"f32[2] [nan,1]", "f32[2] [nan,1]"}, "bool[2] [1,0]"},
      {"less a b", {"i64[] 9007199254740992", "i64[] 9007199254740993"}, "bool[] 1"},
      {"less_or_equal a b", {"f32[3] [nan,1,2]", "f32[] 1"}, "bool[3] [0,1,0]"},
      {"equal a b", {R"(string[2] ["x","y"])", R"(string[] "y")"}, "bool[2] [0,1]"},
      {"select a b c", {"bool[2,1] [1,0]", "f32[1,2] [1,2]", "f32[] 9"}, "f32[2,2] [1,2,9,9]"},
      {"select a b c",
       {"bool[2] [0,1]", R"(string[] "t")", R"(string[2] ["f","g"])"},
       R"(string[2] ["f","t"])"},
  });
}

// The texts of numbers, and the numbers of texts, are those that ONNX Runtime gives.
TEST(Primitives, Casts) {
  expect_results({
      {"cast a i32", {"f32[3] [-1.9,1.9,nan]"}, "i32[3] [-1,1,0]"},
      {"cast a i8", {"i16[] 200"}, "i8[] -56"},
      {"cast a bool", {"f32[3] [-0.0,0.1,nan]"}, "bool[3] [0,1,1]"},
      {"cast a f64", {"u64[] 18446744073709551615"}, "f64[] 18446744073709551616"},
      {"cast a f8e4m3fn", {"f32[] 1000"}, "f8e4m3fn[] 448"},
      {"cast a false f8e4m3fn", {"f32[] 1000"}, "f8e4m3fn[] nan"},
      {"cast a string",
       {"f32[7] [1,0.1,0.33333334,123456789,1e-7,-inf,nan]"},
       R"(string[7] ["1","0.1","0.33333334","1.2345679e+08","1e-07","-INF","NaN"])"},
      {"cast a string", {"i8[2] [65,-3]"}, R"(string[2] ["65","-3"])"},
      {"cast a string", {"bool[2] [1,0]"}, R"(string[2] ["1","0"])"},
      {"cast a f32",
       {R"(string[5] [" 12","1E3","+INF","-inf","NaN"])"},
       "f32[5] [12,1000,inf,-inf,nan]"},
      {"cast a i64",
       {R"(string[3] ["100.5","+3","9007199254740993"])"},
       "i64[3] [100,3,9007199254740993]"},
      {"bitcast a u32", {"f32[2] [1,-2]"}, "u32[2] [1065353216,3221225472]"},
  });
}

TEST(Primitives, QuantizeAndDequantize) {
  expect_results({
      {"quantize a b c u8",
       {"f32[6] [1,3,5,-9,1000,inf]", "f32[] 3", "f32[] 2"},
       "u8[6] [3,5,5,0,255,255]"},
      {"quantize a b c i8",
       {"f32[2,3] [-3,nan,5,-inf,1e30,-2.5]", "f32[2,1] [1,-1]", "f32[1,3] [2,1,0.5]"},
       "i8[2,3] [-1,0,11,-128,127,-6]"},
      {"quantize a b c u8",
       {"f32[2,2,2] [1,3,5,7,2,6,10,14]", "f32[1,1,1] 10", "f32[2,1,1] [2,4]"},
       "u8[2,2,2] [10,12,12,14,10,12,12,14]"},
      {"quantize a b c i4",
       {"f64[2,2] [-99,3,8,99]", "f64[2,1] [0,1]", "f64[2,1] [1,4]"},
       "i4[2,2] [-8,3,3,7]"},
      {"quantize a b f8e5m2", {"f32[2] [0.5,1e9]", "f32[] 1"}, "f8e5m2[2] [1.5,57344]"},
      {"quantize a b false f8e4m3fn", {"f32[] 1e9", "f32[] 1"}, "f8e4m3fn[] nan"},
      {"dequantize a b c",
       {"u4[2,2] [0,15,8,9]", "f32[] 8", "f32[2,1] [0.5,2]"},
       "f32[2,2] [-4,3.5,0,2]"},
      {"dequantize a b", {"i8[2] [-128,127]", "i32[] 127"}, "i32[2] [-255,0]"},
  });
}

TEST(Primitives, ComputeTypes) {
  // Two blocks, with steps of 2 and of 1/64. Halves go to even: 3 to 4, 5 to 4, and 1/128 to 0.
  std::string row = "f32[1,64] [254,3,5,0.9";
  for (int i = 4; i < 61; ++i) row += ",0";
  row += ",-1.984375,0.0078125,0.5]";
  const std::string tie = "1.00390625";  // Halfway between two bf16.
  expect_results({
      {"matmul a b int8_blocks", {row, "f32[64,1] 1"}, "f32[1,1] 260.515625"},
      {"matmul a b bf16", {"f32[1,3] " + tie, "f32[3,1] " + tie}, "f32[1,1] 3"},
      {"convolution a b [3] [1] [1] [0] 1 bf16 [1]",
       {"f32[1,1,3] " + tie, "f32[1,1,3] " + tie},
       "f32[1,1,1] 3"},
      // Released programs hold this text, and have never rounded.
      {"matmul a b true : f32[1,1]", {"f32[1,32] " + tie, "f32[32,1] 1"}, "f32[1,1] 32.125"},
  });
}

TEST(Primitives, Views) {
  expect_results({
      {"reshape a [3,2]", {kTwoByThree}, "f32[3,2] [1,2,3,4,5,6]"},
      {"transpose a [1,0]", {kTwoByThree}, "f32[3,2] [1,4,2,5,3,6]"},
      {"transpose a [2,0,1]", {"u8[2,2,2] [0,1,2,3,4,5,6,7]"}, "u8[2,2,2] [0,2,4,6,1,3,5,7]"},
      {"transpose a [1,0]", {"f32[0,1099511627776] []"}, "f32[1099511627776,0] []"},
      {"broadcast a [2,2,2]", {"f16[2,1] [1,2]"}, "f16[2,2,2] [1,1,2,2,1,1,2,2]"},
      {"broadcast a [2]",
       {R"(c128[] base64"AQIDBAUGBwgJCgsMDQ4PEA")"},
       R"(c128[2] base64"AQIDBAUGBwgJCgsMDQ4PEAECAwQFBgcICQoLDA0ODxA")"},
      {"slice a [1,2] [-1,-2] [2,2]", {kTwoByThree}, "f32[2,2] [6,4,3,1]"},
      {"slice a [1,0] [9223372036854775807,1] [1,3]", {kTwoByThree}, "f32[1,3] [4,5,6]"},
      {"slice a [0,3] [1,1] [2,0]", {kTwoByThree}, "f32[2,0] []"},
      {"pad a b [1,0] [0,1]", {"f32[2,1] [1,2]", "f32[] 9"}, "f32[3,2] [9,9,1,9,2,9]"},
      {"pad a b [1] [1]", {"f32[0] []", "f32[] 9"}, "f32[2] [9,9]"},
      {"concat a b c 1",
       {"f32[2,1] [7,8]", "f32[2,0] []", kTwoByThree},
       "f32[2,4] [7,1,2,3,8,4,5,6]"},
  });
}

TEST(Primitives, Indexing) {
  expect_results({
      {"gather a b [-1,1] [2,3]", {kTwoByThree, "i64[2,1] [-1,0]"}, "f32[2,3] [4,5,6,1,2,3]"},
      {"gather a b [0,-1] [2,2]", {kTwoByThree, "i32[2,2] [2,0,1,-3]"}, "f32[2,2] [3,1,5,4]"},
      {"gather a b c [-1,-1] []", {kTwoByThree, "i64[] 1", "i64[] 2"}, "f32[] 6"},
      {"gather a [0,0] [2]", {kTwoByThree}, "f32[2] [1,5]"},
      {"gather a b [-1] [0]", {"f32[0] []", "i64[0] []"}, "f32[0] []"},
      {"scatter a b c [-1] replace",
       {"f32[3] [1,2,3]", "f32[3] [7,8,9]", "i64[3] [0,-1,0]"},
       "f32[3] [9,2,8]"},
      {"scatter a b c [-1] add",
       {"f32[3] [1,2,3]", "f32[3] [7,8,9]", "i64[3] [0,-1,0]"},
       "f32[3] [17,2,11]"},
      {"scatter a b c [-1,1] max",
       {kTwoByThree, "f32[1,2] [0,9]", "i64[1,1] [1]"},
       "f32[2,3] [1,2,3,4,9,6]"},
      {"scatter a b c [-1] replace",
       {R"(string[2] ["p","q"])", R"(string[1] ["r"])", "i64[1] [1]"},
       R"(string[2] ["p","r"])"},
  });
}

TEST(Primitives, Reductions) {
  expect_results({
      {"reduce a add [0]", {kTwoByThree}, "f32[1,3] [5,7,9]"},
      {"reduce a multiply [1]", {kTwoByThree}, "f32[2,1] [6,120]"},
      {"reduce a add [0]", {"f32[4] [1e8,1,1,-1e8]"}, "f32[1] [2]"},
      {"reduce a add [0,2]", {"u8[2,2,2] [100,100,1,2,100,0,3,4]"}, "u8[1,2,1] [44,10]"},
      {"reduce a max [0]", {"f32[3] [1,nan,2]"}, "f32[1] [nan]"},
      {"reduce a max [1]", {"f32[2,0] []"}, "f32[2,1] [-inf,-inf]"},
      {"reduce a max [0]", {"i8[0] []"}, "i8[1] [-128]"},
      {"reduce a max [0]", {"i64[0] []"}, "i64[1] [" + kLowest + "]"},
      {"reduce a min [0]", {"u16[0] []"}, "u16[1] [65535]"},
      {"reduce a min [0]", {"bool[0] []"}, "bool[1] [1]"},
      {"reduce a multiply [0]", {"f32[0] []"}, "f32[1] [1]"},
      {"arg_reduce a max 1", {"f32[2,3] [2,2,1,0,nan,nan]"}, "i64[2,1] [0,1]"},
      {"arg_reduce a max 1 true", {"f32[2,3] [2,2,1,nan,nan,9]"}, "i64[2,1] [1,1]"},
      {"arg_reduce a min 0", {"i32[3,2] [5,7,4,8,6,7]"}, "i64[1,2] [1,0]"},
      {"scan a add 1", {kTwoByThree}, "f32[2,3] [1,3,6,4,9,15]"},
      {"scan a multiply 0", {kTwoByThree}, "f32[2,3] [1,2,3,4,10,18]"},
      {"window_reduce a max [2] [2] [1] [1] [4]",
       {"i8[1,1,4] [-1,-2,-3,-4]"},
       "i8[1,1,4] [-1,-2,-4,-128]"},
      {"window_reduce a add [1099511627776] [1] [1] [549755813888] [1]",
       {"f32[1,1,2] [1,2]"},
       "f32[1,1,1] [3]"},
      {"window_reduce a add [1] [1] [1] [1] [2]", {"f32[1,1,0] []"}, "f32[1,1,2] [0,0]"},
  });
}

TEST(Primitives, Contractions) {
  expect_results({
      {"matmul a b", {kTwoByThree, "f32[3,1] [1,10,100]"}, "f32[2,1] [321,654]"},
      {"matmul a b", {"f32[1,3] [1e8,1,-1e8]", "f32[3,1] [1,1,1]"}, "f32[1,1] [1]"},
      {"matmul a b", {"f32[2,0] []", "f32[0,1] []"}, "f32[2,1] [0,0]"},
      {"matmul a b", {"i32[1,2] [65536,-3]", "i32[2,1] [65536,2]"}, "i32[1,1] [-6]"},
      {"matmul a b",
       {"i64[1,1] [9007199254740993]", "i64[1,1] [-1]"},
       "i64[1,1] [-9007199254740993]"},
      {"convolution a b [2] [1] [1] [1] 1 [3]",
       {"f32[1,1,2] [1,2]", "f32[1,1,2] [inf,1]"},
       "f32[1,1,3] [nan,inf,inf]"},
      {"convolution a b [1] [1] [1] [0] 1 [2]",
       {"f32[1,0,2] []", "f32[1,0,1] []"},
       "f32[1,1,2] [0,0]"},
      {"convolution a b [1] [1] [1] [1] 1 [2]",
       {"f32[1,1,0] []", "f32[1,1,1] [3]"},
       "f32[1,1,2] [0,0]"},
  });
}

TEST(Primitives, RefuseBadValues) {
  const Case cases[] = {
      {"gather a b [-1] [1]",
       {"f32[57] 0", "i64[1] [30522]"},
       "index-out-of-range: index 30522 is out of range for an axis of 57 elements"},
      {"gather a b [-1] []",
       {"f32[2] 0", "i64[] " + kLowest},
       "index-out-of-range: index " + kLowest + " is out of range for an axis of 2 elements"},
      {"scatter a b c [-1] add",
       {"f32[0] []", "f32[1] [1]", "i64[1] [0]"},
       "index-out-of-range: index 0 is out of range for an axis of 0 elements"},
      {"cast a f32",
       {R"(string[] "a\x0ab")"},
       R"(invalid-value: cannot read the string "a\x0ab" as f32)"},
      {"cast a i64",
       {R"(string[] "99999999999999999999")"},
       R"(invalid-value: cannot read the string "99999999999999999999" as i64)"},
  };
  for (const Case& test : cases) EXPECT_EQ(show(failure_of([&] { run(test); })), test.expected);
}

}  // namespace
}  // namespace onnxc::inline ir

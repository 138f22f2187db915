#include "opt/passes/quantise.h"

#include <gtest/gtest.h>

#include <string>

#include "ir/text.h"
#include "opt/passes/dot_products.h"
#include "opt/passes/simplify.h"
#include "unit/opt/passes/expect_rewrite.h"

namespace onnxc::opt {
namespace {

// The scales are powers of two, so that floats are exact and round as the integers do.
const std::string kValues = R"(
    q = input u8[n,4]; x = input f32[n,4]; given = input f32[1,1]
    w = constant i8[4,2] [1,-2,3,-4,5,-6,127,-128]
    zero = constant f32[1,1] 0; z = constant f32[1,1] 3; s = constant f32[1,1] 0.5
    columns = constant f32[1,2] [0.25,2]; rows = constant f32[4,1] [1,2,4,8]
)";

// Statements that compute `y`.
struct Case {
  std::string before;
  std::string after;  // Empty if the pass must not fire.
};

template <class Pass>
void expect_all(Pass pass, const std::string& values, std::initializer_list<Case> cases) {
  const auto whole = [&](const std::string& body) { return values + body + "; return y"; };
  for (const auto& [before, after] : cases)
    expect_rewrite([&](const auto& graph) { return pass(*graph); }, whole(before),
                   whole(after.empty() ? before : after));
}

TEST(Quantise, RaisesSpelledOutDequantizes) {
  expect_all(form_integer_contractions, kValues,
             {
                 {"c = cast q f32; d = subtract c z; y = multiply d s", "y = dequantize q z s"},
                 {"c = cast q f32; y = multiply s c", "y = dequantize q zero s"},
                 {"c = cast q i32; k = constant i32[1,1] 3; y = subtract c k",
                  "k = constant i32[1,1] 3; y = dequantize q k"},
                 {"c = cast q f32; d = subtract z c; y = multiply d s"},
                 {"c = cast q f32; y = multiply c x"},
                 {"h = cast q i16; c = cast h f32; y = multiply c s"},
             });
}

TEST(Quantise, ViewsWorkOnQuantisedValues) {
  expect_all(form_integer_contractions, kValues,
             {
                 {"d = dequantize q z s; y = slice d [0,1] [1,1] [n,2]",
                  "v = slice q [0,1] [1,1] [n,2]; y = dequantize v z s"},
                 {"d = dequantize w zero columns; y = transpose d [1,0]",
                  "t = transpose columns [1,0]; v = transpose w [1,0]; y = dequantize v zero t"},
                 {"d = dequantize w zero columns; y = reshape d [8]"},
                 {"d = dequantize q z given; y = transpose d [1,0]"},
             });
}

TEST(Quantise, OnlyAPositiveScaleFollowsAMaximum) {
  const std::string pool = " max [2] [1] [1] [0] [3]";
  expect_all(form_integer_contractions,
             "q = input i8[1,2,4]; z = constant f32[1,1,1] 3; s = constant f32[1,1,1] 0.5;"
             "negative = constant f32[1,1,1] -0.5;",
             {
                 {"d = dequantize q z s; y = window_reduce d" + pool,
                  "p = window_reduce q" + pool + "; y = dequantize p z s"},
                 {"d = dequantize q z negative; y = window_reduce d" + pool},
             });
}

TEST(Quantise, QuantizesThePartsOfAConcatenation) {
  const std::string joined = "e = negate x; c = concat x e 1;";
  expect_all(form_integer_contractions, kValues,
             {
                 {joined + "y = quantize c z s u8",
                  "e = negate x; a = quantize x z s u8; b = quantize e z s u8; y = concat a b 1"},
                 {joined + "t = constant f32[1,8] [1,2,4,8,1,2,4,8]; y = quantize c z t u8",
                  "e = negate x; t = constant f32[1,8] [1,2,4,8,1,2,4,8];"
                  "u = slice t [0,0] [1,1] [1,4]; a = quantize x z u u8;"
                  "v = slice t [0,4] [1,1] [1,4]; b = quantize e z v u8; y = concat a b 1"},
                 {joined + "a = quantize c z s u8; b = quantize c zero s u8; y = add a b"},
             });
}

const std::string kProduct = "a = dequantize q z s; b = dequantize w zero columns; p = matmul a b;";
const std::string kSums = R"(
    za = cast z i32; a = dequantize q za; zb = cast zero i32; b = dequantize w zb
    sums = matmul a b int8; scale = multiply columns s; real = cast sums f32
)";

TEST(Quantise, ContractsIntegers) {
  const std::string right = "; b = dequantize w zero columns; y = matmul a b";
  expect_all(form_integer_contractions, kValues,
             {
                 {kProduct + "y = negate p", kSums + "p = multiply real scale; y = negate p"},
                 {"a = negate x" + right},
                 {"a = dequantize q z given" + right},
                 {"a = dequantize q s s" + right},  // No byte is 0.5.
                 {"t = constant f32[1,1] 256; a = dequantize q t s" + right},
                 {"t = constant f32[1,1] 1e-13; a = dequantize q z t" + right},
                 {"t = constant f32[1,4] [1,2,4,8]; a = dequantize q z t" + right},
                 {"a = dequantize q z s; b = dequantize w zero rows; y = matmul a b"},
             });
}

TEST(Quantise, LeavesSumsThatMayOverflow) {
  const std::string product =
      "z = constant f32[1,1] 3; s = constant f32[1,1] 0.5;"
      "a = dequantize p z s; b = dequantize q z s; y = matmul a b";
  expect_all(form_integer_contractions, "p = input u8[1,k]; q = input u8[k,1];", {{product}});
  expect_all(form_integer_contractions, "p = input u8[1,33026]; q = input u8[33026,1];",
             {{product}});
}

TEST(Quantise, FoldsTheOutputScaleIntoThatOfTheSums) {
  const std::string scaled = kSums + "p = multiply real scale;";
  expect_all(form_integer_contractions, kValues,
             {
                 {kProduct + "r = max p zero; y = quantize r z s i8",
                  kSums + "t = divide scale s; p = multiply real t; floor = divide zero s;"
                          "r = max p floor; y = quantize r z i8"},
                 {scaled + "y = quantize p z columns i8",
                  kSums + "t = divide scale columns; p = multiply real t; y = quantize p z i8"},
                 {scaled + "k = input u8[n,2]; d = dequantize k z s; r = add p d;"
                           "y = quantize r z columns i8",
                  kSums + "k = input u8[n,2]; t = divide scale columns; p = multiply real t;"
                          "u = divide s columns; d = dequantize k z u; r = add p d;"
                          "y = quantize r z i8"},
                 {"d = dequantize q z s; r = add d d; y = quantize r z s i8"},
             });
}

TEST(Quantise, OtherDivisorsAfterScaledSumsBecomeFactors) {
  const std::string scaled = kSums + "p = multiply real scale; r = abs p;";
  const std::string one = "one = constant f32[1,1] 1;";
  expect_all(form_integer_contractions, kValues,
             {
                 {scaled + "y = quantize r z s i8",
                  scaled + one + "f = divide one s; m = multiply r f; y = quantize m z i8"},
                 {scaled + "y = divide r s", scaled + "f = constant f32[1,1] 2; y = multiply r f"},
                 {scaled + "d = divide r z; y = floor d"},
                 {scaled + "y = quantize r z zero i8"},
                 {"r = abs x; y = quantize r z s i8"},
             });
}

TEST(Quantise, ScalesAndBiasesAfterTheSumsAreOneMultiplyAdd) {
  const std::string biased = kSums + "p = multiply real scale; r = add p columns;";
  expect_all(form_integer_contractions, kValues,
             {
                 {biased + "y = subtract r z",
                  kSums + "p = multiply real scale; c = subtract columns z; y = add p c"},
                 {biased + "y = multiply columns r",
                  kSums + "t = multiply scale columns; p = multiply real t;"
                          "c = multiply columns columns; y = add p c"},
                 {biased + "t = constant f32[1,1] inf; y = multiply r t"},
                 {biased + "t = multiply r z; y = add t r"},
                 {kSums + "p = multiply real scale; r = add p z; y = subtract r z"},
             });
}

TEST(Quantise, DropsWhatSaturationDoesAnyway) {
  const std::string clipped = "six = constant f32[1,1] 6; f = max x zero; c = min f six;";
  const std::string fine = "t = constant f32[1,1] 0.015625;";
  expect_all(form_integer_contractions, kValues,
             {
                 {clipped + fine + "y = quantize c zero t u8", fine + "y = quantize x zero t u8"},
                 {clipped + "y = quantize c zero s u8",
                  "six = constant f32[1,1] 6; c = min x six; y = quantize c zero s u8"},
                 {clipped + fine + "y = quantize c zero t i8",
                  fine + "f = max x zero; y = quantize f zero t i8"},
                 {clipped + "y = quantize c z s u8"},
                 {"t = constant f32[1,1] -1; f = max x zero; y = quantize f zero t u8"},
             });
}

TEST(Quantise, ARoundTripOnOneGridChangesNothing) {
  expect_all(form_integer_contractions,
             kValues + "t = constant f32[1,1] 0.1; d = dequantize q z t;",
             {
                 {"r = quantize d z t u8; y = not r", "y = not q"},
                 {"y = quantize d z s u8"},
                 {"y = quantize d zero t u8"},
                 {"y = quantize d z t i8"},
             });
}

TEST(Quantise, QuantizesBeforeElementsMove) {
  const std::string pool = " max [2] [2] [1] [1] [3]";
  const std::string fill = "fill = constant f32[] 0;";
  expect_all(
      form_integer_contractions,
      "q = input i8[n,2,4]; x = input f32[n,2,4]; z = constant f32[1,1,1] 3; e = cast q f32;"
      "s = constant f32[1,2,1] [0.5,4]; i = constant i64[1,1,6] [0,0,1,2,2,3];",
      {
          {"p = window_reduce e" + pool + "; y = quantize p z s u8",
           "b = quantize e z s u8; y = window_reduce b" + pool},
          {"g = gather e i [0,1,-1] [n,2,6]; y = quantize g z s u8",
           "b = quantize e z s u8; y = gather b i [0,1,-1] [n,2,6]"},
          {"t = transpose e [2,0,1]; u = constant f32[1,1,2] [0.5,4]; y = quantize t z u u8",
           "u = constant f32[1,1,2] [0.5,4]; v = transpose u [1,2,0]; b = quantize e z v u8;"
           "y = transpose b [2,0,1]"},
          {fill + "p = pad e fill [0,0,1] [0,0,1]; y = quantize p z s u8",
           fill + "b = quantize e z s u8; r = reshape z : f32[]; f = quantize fill r u8;"
                  "y = pad b f [0,0,1] [0,0,1]"},
          {"fill = constant f32[] 8; p = pad e fill [0,0,1] [0,0,1]; y = quantize p z s u8"},
          {"r = reshape e [n,4,2]; u = constant f32[1,1,2] [0.5,4]; y = quantize r z u u8"},
          {"a = abs x; p = window_reduce a" + pool + "; y = quantize p z s u8"},  // It may be NaN.
          {"u = negate s; p = window_reduce e" + pool + "; y = quantize p z u u8"},
          {"g = gather x i [0,1,-1] [n,2,6]; y = quantize g z s u8"},
      });
}

TEST(Quantise, FindsTheRangeOfALargeTensorByRows) {
  expect_all(
      form_integer_contractions, "x = input f32[2,n,128]; image = input f32[n,32,3,4];",
      {
          {"y = reduce x min [0,1,2]", "r = reduce x min [2]; y = reduce r min [0,1]"},
          {"y = reduce image max [1,2,3]", "r = reduce image max [1,3]; y = reduce r max [2]"},
          {"y = reduce x add [0,1,2]"},
          {"y = reduce x max [2]"},
      });
}

TEST(Quantise, ANormMultipliesOnlyInAGraphThatRounds) {
  const std::string root = "m = reduce x max [1]; v = add m s; r = sqrt v;";
  expect_all(form_integer_contractions, kValues,
             {
                 {root + "d = divide x r; y = quantize d z s u8",
                  root + "one = constant f32[1,1] 1; f = divide one r; d = multiply x f;"
                         "y = quantize d z s u8"},
                 {root + "y = divide x r"},
             });
}

TEST(Quantise, WorkOnAScalarMovesAboveItsReshape) {
  expect_all(expand_quantize_primitives, kValues + "a = abs given; r = reshape a [];",
             {{"y = cast r i32", "c = cast a i32; y = reshape c []"}});
}

TEST(Quantise, ExpandsAllButConstantWeights) {
  expect_all(expand_quantize_primitives, kValues,
             {
                 {"y = dequantize q z s", "c = cast q f32; d = subtract c z; y = multiply d s"},
                 {"y = quantize x z s i4",
                  "d = divide x s; r = round d; a = add r z; least = constant f32[1,1] -8;"
                  "b = max a least; most = constant f32[1,1] 7; c = min b most; y = cast c i4"},
                 {"y = quantize x z false f8e5m2", "a = add x z; y = cast a false f8e5m2"},
                 {"b = dequantize w zero columns; y = matmul x b"},
                 {"large = constant f32[130,130] 1.25; y = quantize large z s i8"},
             });
}

TEST(Quantise, SimplifiedWeightsAreADequantizeAndTakeNoScale) {
  std::string weights = "w = constant i8[1,300] [0";  // Too many to fold.
  for (int i = 1; i < 300; ++i) weights += "," + std::to_string(i % 7);
  expect_all(simplify, "x = input f32[n,1];" + weights + "];",
             {
                 {"c = cast w f32; t = constant f32[1,1] 4; b = divide c t; y = matmul x b",
                  "z = constant f32[1,1] 0; s = constant f32[1,1] 0.25; b = dequantize w z s;"
                  "y = matmul x b"},
                 {"z = constant f32[1,1] 0; s = constant f32[1,1] 0.25; b = dequantize w z s;"
                  "p = matmul x b; gains = cast w f32; y = multiply p gains"},
             });
}

auto for_dot(IntegerDot dot) {
  return [dot](const Graph& graph) { return convert_integer_operands(graph, dot); };
}

const std::string kAdjusted = R"(
    q = input u8[n,4]; w = input i8[4,2]; given = input i32[1,1]
    zero = constant i32[1,1] 0; z = constant i32[1,1] 3
)";

TEST(DotProducts, SymmetricWeightsTakeBytes) {
  expect_all(for_dot(IntegerDot::MixedBytes), kAdjusted + "rows = input u8[n,1];",
             {
                 {"a = dequantize q zero; b = dequantize w zero; y = matmul a b",
                  "y = matmul q w int8 : i32[n,2]"},
                 {"a = dequantize q z; b = cast w i32; y = matmul a b",
                  "c = cast w i32; totals = reduce c add [0]; excess = multiply totals z;"
                  "p = matmul q w int8 : i32[n,2]; y = subtract p excess"},
                 {"t = cast rows i32; a = dequantize q t; b = cast w i32; y = matmul a b",
                  "t = cast rows i32; c = cast w i32; totals = reduce c add [0];"
                  "excess = multiply totals t; p = matmul q w int8 : i32[n,2];"
                  "y = subtract p excess"},
             });
}

// The element type of the left operand that the pass gives the contraction, which keeps the
// results.
DType stored_type(IntegerDot dot, const std::string& text) {
  const std::shared_ptr<Graph> before = parse_graph(text + "; return y");
  const std::shared_ptr<Graph> after = convert_integer_operands(*before, dot);
  expect_same_results(*before, *after);
  for (ValueId id = 0; id < after->size(); ++id)
    if (is_contraction(after->at(id).op())) return after->value(id).operand(0).dtype();
  return DType::Bool;
}

TEST(DotProducts, ZeroPointsThatAreTheSameAlongTheSumTakeBytes) {
  const auto adjusted = [](const std::string& name, const std::string& type,
                           const std::string& values, const std::string& zero_point) {
    return name + "q = input " + type + values + ";" + name + "z = input " + type + zero_point +
           ";" + name + "c = cast " + name + "z i32;" + name + " = dequantize " + name + "q " +
           name + "c;";
  };
  const std::string product = "y = matmul a b";
  const std::string turned = "t = transpose b [1,0]; r = reshape t [1,6,64]; y = matmul a r";
  const std::string convolved = "y = convolution a b [3] [2] [1] [1] 1 [3]";
  for (const std::string type : {"u8", "i8"}) {
    const auto a = [&](const char* values, const char* z) {
      return adjusted("a", type, values, z);
    };
    const auto b = [&](const char* values, const char* z) {
      return adjusted("b", type, values, z);
    };
    const std::pair<std::string, bool> cases[] = {
        {a("[n,6]", "[n,1]") + b("[6,64]", "[1,64]") + product, true},
        {a("[2,n,6]", "[2,1,1]") + b("[2,6,64]", "[2,1,1]") + product, true},
        {a("[2,n,6]", "[2,n,1]") + b("[64,6]", "[64,1]") + turned, true},
        {a("[n,3,5]", "[1,1,1]") + b("[64,3,3]", "[64,1,1]") + convolved, true},
        {a("[n,6]", "[1,6]") + b("[6,64]", "[1,1]") + product, false},
        {a("[n,6]", "[1,1]") + b("[6,64]", "[6,1]") + product, false},
        {a("[2,3,5]", "[2,1,1]") + b("[64,3,3]", "[1,1,1]") + convolved, false},
    };
    for (const auto& [text, takes_bytes] : cases) {
      SCOPED_TRACE(text);
      EXPECT_EQ(stored_type(IntegerDot::MixedBytes, text), takes_bytes ? DType::U8 : DType::I16);
      EXPECT_EQ(stored_type(IntegerDot::SignedBytes, text), takes_bytes ? DType::I8 : DType::I16);
    }
  }
}

TEST(DotProducts, OtherBytesTakeSixteenBits) {
  const std::string halves = "c = cast a i16; d = cast b i16; y = matmul c d int8 : i32[n,2]";
  const std::string symmetric = "a = dequantize q z; b = dequantize w zero;";
  const std::string asymmetric = "a = dequantize q z; b = dequantize w z;";
  expect_all(for_dot(IntegerDot::Pairs), kAdjusted,
             {{symmetric + "y = matmul a b", symmetric + halves}});
  expect_all(for_dot(IntegerDot::SignedBytes), kAdjusted,
             {{asymmetric + "y = matmul a b", asymmetric + halves}});
}

TEST(DotProducts, LeavesWhatMayNotFit) {
  const std::string right = "; b = dequantize w zero; y = matmul a b";
  expect_all(for_dot(IntegerDot::Pairs), kAdjusted,
             {
                 {"a = dequantize q given" + right},
                 {"t = constant i32[1,1] -1; a = dequantize q t" + right},
                 {"t = constant i32[1,1] 999; a = dequantize q z t" + right},
                 {"h = cast q u16; a = dequantize h z" + right},
             });
}

TEST(DotProducts, NarrowGroupsKeepTheirBytes) {
  expect_all(for_dot(IntegerDot::Pairs), "q = input u8[1,2,5]; w = input i8[2,1,3];",
             {{"a = cast q i32; b = cast w i32; y = convolution a b [3] [1] [1] [0] 2 [3]",
               "y = convolution q w [3] [1] [1] [0] 2 int8 : i32[1,2,3]"}});
}

}  // namespace
}  // namespace onnxc::opt

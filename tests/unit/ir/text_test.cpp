#include "ir/text.h"

#include <gtest/gtest.h>

#include <limits>
#include <random>

#include "ir/builder.h"
#include "ir/verify.h"

namespace onnxc::inline ir {
namespace {

std::string print_all(const Graph& graph) { return print_graph(graph, {.large_constants = true}); }

const Primitive& first_result(const Graph& graph) { return graph.at(graph.root().results.at(0)); }

TEST(Text, InfersTypes) {
  const auto graph = parse_graph(
      "x = input f32[n,3,8]; t = transpose x [2,0,1]  # A comment.\n"
      "c = constant f32[1,1,3] [1, 2.5, -inf]; y = less t c; dead = exp x; return y");
  EXPECT_EQ(print_all(*graph), R"(symbol n
v0 = input "x" f32[n,3,8] binds [n:0]
v1 = transpose v0 [2,0,1] : f32[8,n,3]
v2 = constant f32[1,1,3] [1,2.5,-inf]
v3 = less v1 v2 : bool[8,n,3]
return v3
)");
}

TEST(Text, InfersEachKindOfPrimitive) {
  constexpr std::pair<const char*, const char*> kCases[] = {
      {"reshape x [n*4,6]", "f32[4*n,6]"},
      {"cast x f16", "f16[n,4,6]"},
      {"cast x false nearest f8e8m0", "f8e8m0[n,4,6]"},
      {"bitcast x i32", "i32[n,4,6]"},
      {"broadcast zero [2,n]", "f32[2,n]"},
      {"slice x [0,3,0] [1,-1,2] [n,2,3]", "f32[n,2,3]"},
      {"pad x zero [0,1,0] [0,2,0]", "f32[n,7,6]"},
      {"concat x x 0", "f32[2*n,4,6]"},
      {"iota [n]", "i64[n]"},
      {"dims_as_value [n,4]", "i64[2]"},
      {"gather x ids [0,-1,2] [n,2,6]", "f32[n,2,6]"},
      {"scatter x x zeros [0,-1,2] add", "f32[n,4,6]"},
      {"reduce x max [1,2]", "f32[n,1,1]"},
      {"arg_reduce x min 1 true", "i64[n,1,6]"},
      {"scan x add 2", "f32[n,4,6]"},
      {"window_reduce x max [2] [2] [1] [0] [3]", "f32[n,4,3]"},
      {"convolution x w [3] [1] [1] [1] 1 [6]", "f32[n,5,6]"},
      {"matmul x m", "f32[n,4,2]"},
      {"quantize x zero zero u4", "u4[n,4,6]"},
      {"dequantize ids zero", "f32[1,2,1]"},
      {"composite x softmax [2] { a = input f32[n,4,6]; e = exp a; return e }", "f32[n,4,6]"},
  };
  for (const auto& [primitive, type] : kCases) {
    SCOPED_TRACE(primitive);
    const auto graph = parse_graph(
        "x = input f32[n,4,6]; w = input f32[5,4,3]; m = input f32[6,2]; ids = input i64[1,2,1];"
        "zeros = constant i64[1,1,1] 0; zero = constant f32[] 0; y = " +
        std::string(primitive) + "; return y");
    EXPECT_EQ(to_string(first_result(*graph).type), type);
    verify(*graph);
    EXPECT_EQ(print_all(*parse_graph(print_all(*graph))), print_all(*graph));
  }
}

TEST(Text, PrintsWhatItParsed) {
  constexpr const char* kTexts[] = {
      // Symbols, guards and nodes.
      R"(symbol n [1,64] "rows of \x22x\x22"
symbol k [-9223372036854775808,9223372036854775807]
v0 = input "x" f32[n] binds [n:0]
v1 = input "\x00\x0a\xff é" i64[]
node 0 "a\x5cb" "Reshape" 13
guard n-2 shape-mismatch ["only "," rows"] [n] @0
node 1 "" "Range" 11
v2 = value_as_dim v1 : i64[] binds [k:value] @1 @0
v3 = iota : i64[max(k,0)] @1
return v3, v0
)",
      // Branches of different ranks, and one that fails.
      R"(v0 = input "c" bool[]
v1 = input "x" f32[2]
v2 = if v0 {
  v3 = if v0 {
    return v1
  } {
    guard -1 invalid-value ["never"] []
    return
  }
  v4 = result v3 0 : f32[2]
  return v4
} {
  v5 = reshape v1 : f32[1,2]
  return v5
}
v6 = result v2 0 : f32[*]
return v6
)",
      // A value that grows in a loop.
      R"(symbol inner
symbol outer
v0 = input "iterations" i64[]
v1 = input "x" i4[3]
v2 = constant bool[] [1]
v3 = loop v0 v2 v1 {
  v4 = input "iteration" i64[]
  v5 = input "sofar" i4[inner] binds [inner:0]
  v6 = concat v5 v1 0 : i4[inner+3]
  return v2, v6
}
v7 = result v3 0 : i4[outer] binds [outer:0]
return v7
)",
      // Containers and wholes.
      R"(v0 = input "s" optional<sequence<f32[?,3]>>
v1 = input "m" sequence<map<string,f64[]>>
v2 = library_call v0 v1 "name" ["a"=i64[] [-1],"b"=string[2] ["x",""]] false
v3 = result v2 1 : sequence<string[*]>
v4 = deferred v3 "\x08\x01" "unknown rank"
v5 = result v4 0 : u64[*]
v6 = constant u64[2] [18446744073709551615,0]
return v5, v6
)",
  };
  for (const char* text : kTexts) {
    const auto graph = parse_graph(text);
    verify(*graph);
    EXPECT_EQ(print_all(*graph), text);
  }
}

TEST(Text, ReadsComputeTypesAndTheFlagThatSavedProgramsHave) {
  constexpr std::pair<const char*, ComputeType> kCases[] = {
      {"matmul x x false : f32[2,2]", ComputeType::Full},
      {"matmul x x true : f32[2,2]", ComputeType::AllowInt8},
      {"matmul x x bf16", ComputeType::Bf16},
      {"convolution x x [] [] [] [] 1 : f32[2,2]", ComputeType::Full},
      {"convolution x x [] [] [] [] 1 bf16 []", ComputeType::Bf16},
  };
  for (const auto& [primitive, compute] : kCases) {
    const auto graph =
        parse_graph(std::string("x = input f32[2,2]; y = ") + primitive + "; return y");
    EXPECT_EQ(compute_type(first_result(*graph).operation), compute) << primitive;
    EXPECT_EQ(compute_type(first_result(*parse_graph(print_all(*graph))).operation), compute);
  }
}

TEST(Text, GivesTheNamesOfValuesForStatementsThatFollow) {
  text::Scanner in("x = input f32[2]; dead = log x; y = exp x; return y\nfusion y");
  ValueNames ids;
  const auto graph = parse_graph(in, &ids);
  EXPECT_EQ(ids, (ValueNames{{"x", 0}, {"dead", 1}, {"y", 2}}));
  EXPECT_EQ(in.word(), "fusion");
  std::vector<std::string> names;
  print_graph(*graph, {}, &names);
  EXPECT_EQ(names, (std::vector<std::string>{"v0", "", "v1"}));
}

Tensor round_trip(const Tensor& tensor) {
  Graph graph;
  graph.set_results({{constant(graph, tensor)}});
  return std::get<Constant>(first_result(*parse_graph(print_all(graph))).operation).tensor;
}

TEST(Text, KeepsEveryBitOfEveryType) {
  std::mt19937 random(1);
  for (int64_t number = 0; number < 64; ++number) {
    const std::optional<DType> dtype = dtype_from_onnx(number);
    if (!dtype || dtype == DType::String) continue;
    for (int trial = 0; trial < 100; ++trial) {
      Tensor tensor = Tensor::zeros(*dtype, {trial % 5 == 0 ? trial * 4 : 4});
      for (int64_t i = 0; i < tensor.byte_size(); ++i)
        tensor.mutable_bytes()[i] =
            static_cast<std::byte>(random() % (dtype == DType::Bool ? 2 : 256));
      ASSERT_TRUE(round_trip(tensor) == tensor) << describe(tensor) << ", trial " << trial;
    }
  }
}

TEST(Text, KeepsSpecialFloats) {
  // Both zeros and infinities, quiet and signalling NaNs, the smallest number, and one whose
  // shortest digits round to its neighbour when they are read as a double first.
  for (const uint32_t bits : {0U, 0x80000000U, 0x7f800000U, 0xff800000U, 0x7fc00000U, 0xffc00000U,
                              0x7f800001U, 0x7fc12345U, 1U, 0x15ae43fdU}) {
    const Tensor tensor = Tensor::borrow(DType::F32, {}, &bits, nullptr);
    EXPECT_TRUE(round_trip(tensor) == tensor) << std::hex << bits;
  }
}

TEST(Text, KeepsStringsOfAnyBytes) {
  std::vector<std::string> strings = {"", "", std::string(5000, '\xfe'), "\\x41 # ; }"};
  for (int byte = 0; byte < 256; ++byte) strings[1] += static_cast<char>(byte);
  const Tensor tensor = Tensor::of_strings({4}, strings);
  EXPECT_TRUE(round_trip(tensor) == tensor);
}

TEST(Text, ElidesLargeConstantsOrPacksThem) {
  const auto graph = parse_graph("w = constant f32[100,30] 0.1; return w");
  EXPECT_EQ(print_graph(*graph), "v0 = constant f32[100,30] ...\nreturn v0\n");
  EXPECT_LT(print_all(*graph).size(), (100 * 30 * sizeof(float) * 4 / 3) + 64);
}

// Each expression is made of earlier ones, so as trees they grow exponentially.
Shape tangled_dims(Shape dims, int count, std::mt19937& random) {
  constexpr int64_t kConstants[] = {
      -3, -1, 2, 7, std::numeric_limits<int64_t>::min(), std::numeric_limits<int64_t>::max()};
  constexpr DimParts::Op kOps[] = {DimParts::Op::Add, DimParts::Op::Multiply,
                                   DimParts::Op::FloorDivide, DimParts::Op::Min, DimParts::Op::Max};
  const auto pick = [&]() -> Dim {
    if (random() % 4 == 0) return kConstants[random() % (random() % 8 == 0 ? 6 : 4)];
    return dims[dims.size() - 1 - (random() % std::min<size_t>(dims.size(), 6))];
  };
  while (std::ssize(dims) < count) {
    const DimParts::Op op = kOps[random() % std::size(kOps)];
    const Dim left = pick();
    const Dim dim = combine(op, left, pick());
    if (!dim.is_constant()) dims.push_back(dim);
  }
  return dims;
}

TEST(Text, KeepsTheValuesOfDimensions) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 300; ++trial) {
    Graph graph;
    const Shape symbols = input(graph, "x", {DType::F32, Shape(3, kUnknownExtent)}).shape();
    const Shape dims = tangled_dims(symbols, 14, random);
    graph.set_results({{graph.add(DimsAsValue{dims}, {}, {DType::I64, {14}})}});
    const std::string text = print_all(graph);
    const auto parsed = parse_graph(text);
    const Shape& read = std::get<DimsAsValue>(first_result(*parsed).operation).elements;
    for (const Extents& values : {Extents{0, 1, 2}, Extents{5, 3, 0}, Extents{4, 4, 9}})
      for (size_t i = 0; i < dims.size(); ++i)
        ASSERT_EQ(evaluate(read[i], values), evaluate(dims[i], values)) << i << " in " << text;
  }
}

TEST(Text, NamesSharedExpressions) {
  constexpr int kDepth = 2000;
  Graph graph;
  const Value x = input(graph, "x", {DType::F32, Shape(2, kUnknownExtent)});
  Dim dim = x.dim(0);
  for (int i = 0; i < kDepth; ++i) dim = min((dim + x.dim(1)) / 2, max(dim / 3, x.dim(0)));
  graph.set_results({{graph.add(Iota{}, {}, {DType::I64, {dim}})}});
  const std::string text = print_all(graph);
  EXPECT_LT(text.size(), 200 * kDepth);
  EXPECT_EQ(evaluate(first_result(*parse_graph(text)).type.shape[0], Extents{90, 1000}),
            evaluate(dim, Extents{90, 1000}));
}

std::string error_from(const std::string& text) {
  try {
    parse_graph(text);
  } catch (const Error& error) {
    EXPECT_EQ(error.diagnostics().front().kind, Kind::BadIrText) << text;
    return error.diagnostics().front().message;
  }
  return "";
}

TEST(Text, NamesTheLineOfAnError) {
  const std::pair<std::string, const char*> cases[] = {
      {"y = exp z", "unknown value 'z'"},
      {"y = frobnicate x", "unknown operation 'frobnicate'"},
      {"x = exp x", "'x' is defined twice"},
      {"y = add x", "needs 2 operands"},
      {"y = exp x x", "needs 1 operand"},
      {"y = reshape x [m]", "unknown symbol 'm'"},
      {"y = reshape x [5]", "5"},
      {"y = reshape x [$0]", "before it is defined"},
      {"y = exp x @1", "before it is declared"},
      {"y = exp x : f31[2]", "expected an element type, found 'f31[2]'"},
      {"y = gather x [-1] [2]", "cannot add"},
      {"y = gather x [5] [2]", "cannot add"},
      {"y = slice x [] [] []", "cannot add"},
      {"y = reshape : i64[1]; z = negate y", "needs 1 operand"},
      {"y = input f32[-1]; z = negate y", "dimensions that a tensor can have"},
      {"y = cast x", "needs an element type"},
      {"y = reshape x", "needs a shape"},
      {"y = value_as_dim x", "needs its type"},
      {"y = input f32[n] binds [n:1]", "no axis 1"},
      {"y = constant f32[3] [1,2]", "expected 3 elements, found 2"},
      {"y = constant f32[1] base64\"AA\"", "expected 4 bytes, found 1"},
      {"y = constant f32[99] ...", "left out"},
      {"y = constant i64[] 9223372036854775808", "out of range"},
      {"y = constant string[] \"\\q\"", "backslash"},
      {"y = if x { z = exp x; return z } { return z }", "unknown value 'z'"},
      {"guard 1 bad-input [] []", "one more text"},
      {"return x; y = exp x", "nothing after"},
      {"y = iota [" + std::string(100000, '(') + "]", "too deeply"},
  };
  for (const auto& [statement, expected] : cases) {
    const std::string message = error_from("x = input f32[2]\n" + statement + "\nreturn x");
    EXPECT_TRUE(message.starts_with("line 2: ")) << message;
    EXPECT_NE(message.find(expected), std::string::npos) << message;
  }
}

TEST(Text, RefusesEveryTruncation) {
  const std::string text =
      "symbol n [1,9] \"m\"; node 0 \"a\" \"B\" 1; c = input bool[]; x = input f32[n,?];"
      "k = constant f16[2] base64\"AAAAAA\"; dim $0 = max(n-1,2)/2; require n >= $0 @0;"
      "(y) = if c { e = exp x; return e } { return x }; return";
  EXPECT_EQ(error_from(text), "");
  for (size_t length = 0; length < text.size(); ++length)
    EXPECT_NE(error_from(text.substr(0, length)), "") << length;
}

}  // namespace
}  // namespace onnxc::inline ir

#include "opt/passes/simplify.h"

#include <gtest/gtest.h>

#include <random>

#include "ir/evaluator/evaluate.h"
#include "ir/formula.h"
#include "ir/text.h"
#include "unit/opt/passes/expect_rewrite.h"

namespace onnxc::opt {
namespace {

// Statements that compute `y`. Where they have types, it is to keep the builder from simplifying.
struct Case {
  std::string before;
  const char* after = nullptr;  // If no rule may apply.
  Runs runs = Runs::OnSomeInputs;
};

void expect_all(const std::string& inputs, std::initializer_list<Case> cases) {
  const auto whole = [&](const std::string& body) {
    const bool returns = body.starts_with("return");
    return inputs + ";" + body + (returns ? "" : "; return y");
  };
  for (const auto& [before, after, runs] : cases)
    expect_simplified(whole(before), whole(after != nullptr ? after : before.c_str()), runs);
}

TEST(Simplify, FoldsSmallConstants) {
  expect_all(
      "x = input f32[2]; a = constant f32[2] [1,4]",
      {
          {"b = sqrt a; c = add a b; y = multiply x c",
           "c = constant f32[2] [2,6]; y = multiply x c"},
          {"i = iota : i64[3]; y = add i i : i64[3]", "y = constant i64[3] [0,2,4]"},
          {"z = subtract a a; y = exp z", "c = constant f32[1] 1; y = broadcast c : f32[2]"},
          {"c = constant f32[200,100] 3; y = transpose c [1,0]",
           "c = constant f32[1,1] 3; y = broadcast c : f32[100,200]"},
          // Too large, an expansion, and an error.
          {"i = iota : i64[20000]; y = negate i : i64[20000]"},
          {"r = constant f32[1,2] [1,4]; b = broadcast r : f32[200,2]; y = transpose b [1,0]"},
          {"i = constant i64[1] 2; y = gather a i [-1] : f32[1]", nullptr, Runs::Never},
      });
}

TEST(Simplify, LeavesNarrowWeightsNarrow) {
  Graph graph;
  std::vector<int64_t> numbers(1000);
  numbers[7] = 1;
  graph.set_results(
      {{cast(constant(graph, Tensor::of_integers(DType::I8, {1000}, numbers)), DType::F32)}});
  EXPECT_EQ(print_graph(*simplify(graph)), print_graph(graph));
}

TEST(Simplify, SlicesOnePartOfAConcatenation) {
  expect_all("a = input f32[n,4]; b = input f32[n,3]; c = concat a b 1",
             {
                 {"y = slice c [0,4] [1,1] [n,3]", "return b"},
                 {"y = slice c [0,1] [1,1] [n,2]", "y = slice a [0,1] [1,1] [n,2]"},
                 {"y = slice c [0,3] [1,1] [n,2]"},
                 {"y = slice c [0,2] [1,2] [n,2]"},
             });
}

TEST(Simplify, ScattersBlocksWithoutIndices) {
  expect_all(
      "x = input f32[3,4]; u = input f32[2,3]; v = input f32[3,4]; r = constant i64[2,1] [1,2]",
      {
          {"c = constant i64[1,4] [0,1,2,3]; y = scatter x v c [0,-1] replace", "return v"},
          {"c = constant i64[1,4] [0,1,2,3]; y = scatter x v c [0,-1] add", "y = add x v"},
          {"c = constant i64[1,3] [0,1,2]; y = scatter x u r c [-1,-1] replace",
           "p = slice x [1,3] [1,1] [2,1]; q = concat u p 1; t = slice x [0,0] [1,1] [1,4];"
           "y = concat t q 0"},
          {"c = constant i64[1,3] [0,1,3]; y = scatter x u r c [-1,-1] replace"},
          {"c = constant i64[1,1] 2; y = scatter x u r c [-1,-1] add"},
      });
}

TEST(Simplify, MergesViews) {
  expect_all(
      "x = input f32[n,4,6]",
      {
          {"t = transpose x [2,0,1]; y = transpose t [1,2,0] : f32[n,4,6]", "return x"},
          {"t = transpose x [2,0,1]; y = transpose t [0,2,1] : f32[6,4,n]",
           "y = transpose x [2,1,0]"},
          {"r = reshape x [4*n,6]; y = reshape r : f32[n,24]", "y = reshape x [n,24]"},
          {"s = slice x [0,0,5] [1,1,-1] [n,4,5]; y = slice s [0,1,4] [1,2,-2] : f32[n,2,3]",
           "y = slice x [0,1,1] [1,2,2] [n,2,3]"},
          {"s = slice x [0,3,0] [1,-1,1] [n,4,6]; y = slice s [0,3,0] [1,-1,1] : f32[n,4,6]",
           "return x"},
          {"r = reshape x [1,1,24*n]; b = broadcast r [2,1,24*n]; y = broadcast b : f32[2,5,24*n]",
           "r = reshape x [1,1,24*n]; y = broadcast r [2,5,24*n]"},
          {"z = constant f32[] 0; p = pad x z [0,0,0] : f32[n,4,6]; y = concat p 1 : f32[n,4,6]",
           "return x"},
          {"r = reshape x [n,1,24]; y = transpose r [1,0,2] : f32[1,n,24]",
           "y = reshape x [1,n,24]"},
          {"r = reshape x [n,1,24]; y = transpose r [2,1,0]"},
          {"y = slice x [0,3,0] [1,-1,1] [n,4,6]"},
      });
}

TEST(Simplify, DropsViewsThatALaterGuardMakesIdle) {
  expect_simplified(
      "x = input f32[n]; w = input f32[m]; b = broadcast x : f32[m]; y = add b w; require n == m;"
      "return y",
      "symbol n; symbol m; x = input f32[n]; w = input f32[n] binds [m:0]; require n == m;"
      "y = add x w; return y");
}

TEST(Simplify, TransposesWithoutMergingAxes) {
  expect_all("x = input f32[n,2,5,4]",
             {
                 {"r = reshape x [2*n,5,4]; t = transpose r [0,2,1]; y = reshape t [n,2,4,5]",
                  "y = transpose x [0,1,3,2]"},
                 {"r = reshape x [n,1,10,4]; t = transpose r [1,3,0,2]; y = reshape t [4,n,2,5]",
                  "y = transpose x [3,0,1,2]"},
                 {"r = reshape x [n,10,4]; t = transpose r [0,2,1]; y = reshape t [n,4,5,2]"},
                 {"r = reshape x [n,4,10]; t = transpose r [0,2,1]; y = reshape t [n,2,5,4]"},
             });
}

TEST(Simplify, SlicesInsteadOfGathering) {
  expect_all(
      "x = input f32[n,6]",
      {
          {"i = constant i64[1] -2; y = gather x i [0,-1] : f32[n]",
           "s = slice x [0,4] [1,1] [n,1]; y = reshape s [n]"},
          {"i = constant i32[1,3] [-1,3,1]; y = gather x i [0,-1] : f32[n,3]",
           "y = slice x [0,5] [1,-2] [n,3]"},
          {"i = iota [min(n,6)]; r = reshape i [1,min(n,6)]; y = gather x r [0,-1] : "
           "f32[n,min(n,6)]",
           "y = slice x [0,0] [1,1] [n,min(n,6)]"},
          // Uneven, out of range, perhaps out of range, and with the axes swapped.
          {"i = constant i64[1,3] [0,1,3]; y = gather x i [0,-1] : f32[n,3]"},
          {"i = constant i64[1,2] [5,6]; y = gather x i [0,-1] : f32[n,2]", nullptr, Runs::Never},
          {"i = constant i64[1] 0; y = gather x i [-1,0] : f32[6]"},
          {"i = iota [n]; r = reshape i [1,n]; y = gather x r [0,-1] : f32[n,n]"},
          {"i = constant i64[2,1] [0,1]; y = gather x i [1,-1] : f32[2,n]"},
      });
}

TEST(Simplify, BroadcastsImplicitly) {
  expect_all(
      "x = input f32[n,4]; r = input f32[1,4]; u = input f32[m,4]",
      {
          {"b = broadcast r [n,4]; y = add x b : f32[n,4]", "y = add x r"},
          {"b = broadcast r [n,4]; y = exp b : f32[n,4]", "e = exp r; y = broadcast e [n,4]"},
          {"b = broadcast u [n,4]; y = add x b : f32[n,4]"},
      });
}

TEST(Simplify, DropsNeutralOperands) {
  expect_all("x = input f32[1,4]; zero = constant f32[1,1] 0; one = constant f32[1,1] 1",
             {
                 {"a = add zero x; b = subtract a zero; c = multiply one b; d = divide c one; y = "
                  "power d one",
                  "return x"},
                 {"ones = constant f32[5000,4] 1; y = multiply x ones", "y = broadcast x [5000,4]"},
                 {"y = multiply x zero"},
                 {"y = subtract zero x"},
                 {"y = divide one x"},
             });
}

TEST(Simplify, ExpandsPowers) {
  expect_all(
      "x = input f32[32]; k = input i32[4]",
      {
          {"e = constant f32[1] 2; y = power x e", "y = multiply x x"},
          {"e = constant i32[1] 3; y = power k e", "s = multiply k k; y = multiply s k"},
          {"e = constant f32[1] -1; y = power x e", "one = constant f32[1] 1; y = divide one x"},
          {"e = constant f32[1] 0.5; y = power x e",
           "s = sqrt x; a = abs s; low = constant f32[1] -inf; c = equal x low;"
           "high = constant f32[1] inf; y = select c high a"},
          {"e = constant f32[1] 4; y = power x e"},
          {"e = constant i32[1] -1; y = power k e"},
      });
}

TEST(Simplify, MergesConstantArithmetic) {
  expect_all(
      "x = input f32[2]; h = input f16[2]; k = input i32[2]; c = constant f32[1] 41",
      {
          {"d = constant f32[2] [4,5]; y = divide x d",
           "d = constant f32[2] [0.25,0.2]; y = multiply x d"},
          {"d = constant f32[2] [4,0]; y = divide x d"},
          {"d = constant f32[1] 3e38; y = divide x d"},
          {"d = constant f16[1] 3; y = divide h d"},
          {"d = constant i32[1] 3; y = divide k d"},
          {"q = divide x c; a = abs q; y = floor a"},
          {"d = constant f32[1] 4; q = divide x d; y = floor q",
           "d = constant f32[1] 0.25; q = multiply x d; y = floor q"},
          {"y = max c x", "y = max x c"},
          {"y = less c x"},
          {"a = multiply x c; y = multiply c a", "d = constant f32[1] 1681; y = multiply x d"},
          {"a = add x c; y = add a c", "d = constant f32[1] 82; y = add x d"},
          {"a = add x c; y = multiply a c"},
          {"a = add x c; b = add a c; y = subtract a b"},
          {"d = constant f32[1] 1e30; a = multiply x d; y = multiply a d"},
          {"d = constant f32[1] 3e38; e = constant f32[1] 1e-30; a = multiply x d; y = multiply a "
           "e"},
          {"d = constant f32[1] 1e7; e = constant f32[1] -9e6; a = add x d; y = add a e"},
      });
}

TEST(Simplify, ShortensLosslessCasts) {
  expect_all("x = input f32[4]; k = input i32[4]; b = input bool[4]; e = input f8e5m2[16]",
             {
                 {"y = cast x : f32[4]", "return x"},
                 {"d = cast x f64; y = cast d : f32[4]", "return x"},
                 {"d = cast k i64; y = cast d : f32[4]", "y = cast k f32"},
                 {"d = cast b i64; y = cast d : f32[4]", "y = cast b f32"},
                 {"d = cast x f16; y = cast d : f32[4]"},
                 {"d = cast k f32; y = cast d : i32[4]"},
                 {"d = cast k u64; y = cast d : f32[4]"},
                 {"d = cast k f64; y = cast d : u64[4]"},
                 {"d = cast k f64; y = cast d : string[4]"},
                 {"d = cast e f32; y = cast d : f8e5m2[16]"},
             });
}

TEST(Simplify, DecidesSelects) {
  expect_all("x = input f32[2,4]; r = input f32[1,4]; c = input bool[2,4]",
             {
                 {"t = constant bool[2,4] 1; y = select t x r : f32[2,4]", "return x"},
                 {"f = constant bool[1,1] 0; y = select f x r : f32[2,4]", "y = broadcast r [2,4]"},
                 {"y = select c x x : f32[2,4]", "return x"},
                 {"m = constant bool[2,1] [0,1]; y = select m x r"},
             });
}

TEST(Simplify, ClearsViewsOutOfEpilogues) {
  expect_all(
      "x = input f32[n,5,3]; w = input f32[1,3,4]; m = matmul x w",
      {
          {"r = reshape m [n,5,2,2]; t = transpose r [0,2,1,3]; s = constant f32[1,1,1,1] 3;"
           "a = multiply t s; y = less s a",
           "s = constant f32[1,1,1] 3; a = multiply m s; l = less s a; r = reshape l [n,5,2,2];"
           "y = transpose r [0,2,1,3]"},
          {"t = transpose m [0,2,1]; e = exp t; y = add e t"},
          {"t = transpose m [0,2,1]; s = constant f32[1,4,1] [1,2,3,4]; y = add t s"},
          {"t = transpose x [0,2,1]; y = exp t"},
          {"r = reshape m [5*n,4]; b = constant f32[1,4] [1,2,3,4]; a = add r b; s = sigmoid a;"
           "g = multiply a s; y = reshape g [n,5,4]",
           "b = constant f32[1,1,4] [1,2,3,4]; a = add m b; s = sigmoid a; y = multiply a s"},
          {"r = reshape m [n,10,2]; b = constant f32[1,1,2] [1,2]; a = add r b; y = reshape a "
           "[n,5,4]"},
      });
}

TEST(Simplify, FoldsScalesIntoWeights) {
  expect_all(
      "x = input f32[n,2,3]; v = input f32[2,2,1]; w = constant f32[2,2,1] [1,2,3,4];"
      "s = constant f32[1,2,1] [2,-3]; b = constant f32[1,2,1] [1,2]",
      {
          {"c = convolution x w [1] [1] [1] [0] 1 [3]; a = add c b; m = multiply a s; y = add m b",
           "k = constant f32[2,2,1] [2,4,-9,-12]; c = convolution x k [1] [1] [1] [0] 1 [3];"
           "d = constant f32[1,2,1] [3,-4]; y = add c d"},
          {"k = constant f32[1,3,2] [1,2,3,4,5,6]; m = matmul x k; t = constant f32[1,1,2] [2,3];"
           "y = multiply t m",
           "k = constant f32[1,3,2] [2,6,6,12,10,18]; y = matmul x k"},
          {"k = constant f32[1,3,2] [1,2,3,4,5,6]; m = matmul x k; y = multiply m s"},
          {"c = convolution x v [1] [1] [1] [0] 1 [3]; y = multiply c s"},
          {"c = convolution x w [1] [1] [1] [0] 1 [3]; m = multiply c s; y = add m c"},
          {"c = convolution x w [1] [1] [1] [0] 1 [3]; t = constant f32[1,1,1] 2; y = multiply c "
           "t"},
          {"c = convolution x w [1] [1] [1] [0] 1 [3]; t = constant f32[1,2,1] [1,inf]; y = "
           "multiply c t"},
      });
}

TEST(Simplify, MergesParallelConvolutions) {
  const std::string inputs =
      "x = input f32[1,1,n]; z = input f32[1,1,n]; w = constant f32[1,1,3] [1,2,3];"
      "v = constant f32[1,1,1] -4; u = constant f32[1,1,2] [5,6]; b = constant f32[1,1,1] 5;";
  const std::pair<std::string, std::vector<double>> cases[] = {
      {"c = convolution x w [3] [1] [1] [1] 1 [n]; d = convolution x v [1] [1] [1] [0] 1 [n];"
       "e = add z d; f = add c b; y = add e f",
       {1, -2, 3}},
      {"c = convolution x w [3] [2] [2] [3] 1 [n]; d = convolution x v [1] [2] [1] [-1] 1 [n];"
       "y = add c d",
       {1, 2, -1}},
      {"c = convolution x u [2] [1] [1] [1] 1 [n]; d = convolution x v [1] [1] [1] [0] 1 [n];"
       "e = convolution x w [3] [1] [1] [1] 1 [n]; f = add c d; y = add f e",
       {6, 4, 3}},
  };
  for (const auto& [sum, filters] : cases) {
    const auto before = parse_graph(inputs + sum + "; return y");
    const auto after = simplify(*before);
    expect_same_results(*before, *after);
    std::vector<std::vector<double>> found;
    for (const ValueId id : after->root().primitives)
      if (after->at(id).op() == Op::Convolution)
        found.push_back(evaluate_constant(*after, after->at(id).operands[1]).to_floats());
    EXPECT_EQ(found, std::vector<std::vector<double>>{filters}) << sum;
  }
}

TEST(Simplify, LeavesConvolutionsThatAreNotParallel) {
  const std::string wide = "c = convolution x w [3] [1] [1] [1] 1 [n];";
  expect_all(
      "x = input f32[1,1,n]; z = input f32[1,1,n]; w = constant f32[1,1,3] [1,2,3];"
      "v = constant f32[1,1,1] 4",
      {
          // Another input, another stride, a tap beyond or between the others, a second user.
          {wide + "d = convolution z v [1] [1] [1] [0] 1 [n]; y = add c d"},
          {wide + "d = convolution x v [1] [2] [1] [0] 1 [n]; y = add c d"},
          {wide + "d = convolution x v [1] [1] [1] [2] 1 [n]; y = add c d"},
          {wide + "d = convolution x v [1] [1] [1] [-2] 1 [n]; y = add c d"},
          {"c = convolution x w [3] [1] [2] [1] 1 [n]; d = convolution x v [1] [1] [1] [0] 1 [n];"
           "y = add c d"},
          {wide + "d = convolution x v [1] [1] [1] [0] 1 [n]; s = add c d; y = multiply s d"},
          {wide + "u = input f32[1,1,1]; d = convolution x u [1] [1] [1] [0] 1 [n]; y = add c d"},
      });
}

TEST(Simplify, PadsWithTheWindow) {
  expect_all("x = input f32[1,2,n]; w = constant f32[1,2,2] [1,2,3,4]; zero = constant f32[] 0",
             {
                 {"p = pad x zero [0,0,2] [0,0,1]; y = convolution p w [2] [1] [1] [1] 1 [n+3]",
                  "y = convolution x w [2] [1] [1] [3] 1 [n+3]"},
                 {"one = constant f32[] 1; p = pad x one [0,0,1] [0,0,0];"
                  "y = convolution p w [2] [1] [1] [0] 1 [n]"},
                 {"p = pad x zero [1,0,1] [0,0,0]; y = convolution p w [2] [1] [1] [0] 1 [n]"},
             });
}

TEST(Simplify, WorksThroughRegions) {
  expect_all(
      "x = input f32[n]; c = input bool[]; one = constant f32[] 1; yes = equal one one",
      {
          // The branch's guard and extent take the place of the result's symbol.
          {"(r) = if yes { require n >= 2; e = concat x x 0; return e } { return x }; y = exp r",
           "require n >= 2; e = concat x x 0; y = exp e"},
          {"(r) = if yes { return x } { e = concat x x 0; return e }; y = iota : i64[n]",
           "y = iota [n]"},
          {"(y) = if c { r = reshape x : f32[n]; return r } { e = exp x; return e }",
           "(y) = if c { return x } { e = exp x; return e }"},
      });
}

TEST(Simplify, CutsABranchThatALaterGuardDooms) {
  expect_simplified(
      "x = input f32[n]; c = input bool[];"
      "(y) = if c { require n >= 5; s = slice x [0] [1] [n-5]; return s } { return x };"
      "require n == 3; return y",
      R"(symbol n; x = input f32[3] binds [n:0]; c = input bool[]
         guard min(n-3,3-n) shape-mismatch [""," differs from 3"] [n]
         t = if c { guard n-5 shape-mismatch [""," is less than 5"] [n]; return } { return x }
         y = result t 0 : f32[extent]; return y)");
}

TEST(Simplify, ReportsAGuardThatInliningDooms) {
  const auto graph = parse_graph(R"(
      node 0 "sum" "Add" 14
      a = constant f32[2] [1,2]; b = constant f32[3] [1,2,3]; yes = constant bool[] 1
      t = if yes { return a } { return b }; r = result t 0 : f32[k]
      require k == 3 @0; y = add r b : f32[3]; return y)");
  try {
    simplify(*graph);
    FAIL();
  } catch (const Error& error) {
    EXPECT_EQ(error.diagnostics().front().message, "2 differs from 3");
    EXPECT_EQ(error.diagnostics().front().node.name, "sum");
  }
}

TEST(Simplify, BlamesTheConvolutionForAFoldedScale) {
  const auto graph = parse_graph(R"(
      node 0 "conv" "Conv" 11; node 1 "norm" "BatchNormalization" 15
      x = input f32[1,1,3]; w = constant f32[2,1,1] [1,2]; s = constant f32[1,2,1] [3,4]
      c = convolution x w [1] [1] [1] [0] 1 [3] @0; y = multiply c s @1; return y)");
  const auto simplified = simplify(*graph);
  EXPECT_EQ(simplified->at(simplified->root().results[0]).origins, (std::vector{0, 1}));
}

TEST(Simplify, TakesALongChainInStride) {
  Graph graph;
  const Value x = input(graph, "x", {DType::F32, {2, 3}});
  Value y = x;
  for (int i = 0; i < 20000; ++i)
    y = graph.add(Transpose{{1, 0}}, {&y, 1}, {DType::F32, {y.dim(1), y.dim(0)}});
  graph.set_results({&y, 1});
  EXPECT_EQ(simplify(graph)->size(), 1);
}

// Grows a graph from the patterns that the rules look for.
class RandomGraph {
 public:
  RandomGraph(Graph& graph, unsigned seed) : graph_(graph), random_(seed) {
    values_.push_back(input(graph, "x", {DType::F32, {kUnknownExtent, 1, 4, 6}}));
    for (int i = 0; i < 10; ++i) values_.push_back(step(values_[pick(4) == 0 ? pick(i + 1) : i]));
    graph.set_results({{values_.back(), values_[pick(values_.size())]}});
  }

 private:
  int pick(size_t count) { return static_cast<int>(random_() % count); }

  Value constant_of(const Extents& extents) {
    constexpr double kNumbers[] = {1, 2, -0.5, 0.25};
    std::vector<double> numbers(element_count(extents));
    for (double& number : numbers) number = kNumbers[pick(4)];
    return constant(graph_, Tensor::of_floats(DType::F32, extents, numbers));
  }

  Value operand_for(Value x) {
    Extents extents;
    for (const Dim dim : x.shape())
      extents.push_back(dim.is_constant() && pick(3) == 0 ? dim.constant() : 1);
    return pick(4) == 0 ? broadcast_to(constant_of(extents), x.shape()) : constant_of(extents);
  }

  Value reshape_at_random(Value x) {
    const Shape earlier = values_[pick(values_.size())].shape();
    if (product(earlier) == product(x.shape())) return reshape(x, earlier);
    return unsqueeze(x, {pick(x.rank())});
  }

  Value merge_two_axes(Value x) {
    if (x.rank() < 3) return x;
    Shape shape = x.shape();
    const int axis = pick(x.rank() - 1);
    shape[axis] = shape[axis] * shape[axis + 1];
    shape.erase(shape.begin() + axis + 1);
    return reshape(x, shape);
  }

  Value transpose_at_random(Value x) {
    Axes order;
    for (int axis = 0; axis < x.rank(); ++axis) order.insert(order.begin() + pick(axis + 1), axis);
    return transpose(x, order);
  }

  Value take_at_random(Value x) {
    const int axis = pick(x.rank());
    if (!x.dim(axis).is_constant()) return x;
    std::vector<int64_t> indices(1 + pick(3));
    for (int64_t& index : indices)
      index = pick(2 * x.dim(axis).constant()) - x.dim(axis).constant();
    return take(
        x, constant(graph_, Tensor::of_integers(DType::I64, {std::ssize(indices)}, indices)), axis);
  }

  Value step(Value x) {
    switch (pick(10)) {
      case 0:
      case 1:
        return reshape_at_random(x);
      case 2:
        return merge_two_axes(x);
      case 3:
        return transpose_at_random(x);
      case 4:
        return take_at_random(x);
      case 5:
        return operand_for(x) + x;
      case 6:
        return x * operand_for(x);
      case 7:
        return x / operand_for(x);
      case 8:
        return x.dim(-1).is_constant() ? matmul(x, constant_of({x.dim(-1).constant(), 2})) : x;
      default:
        return tanh(x);
    }
  }

  Graph& graph_;
  std::mt19937 random_;
  std::vector<Value> values_;
};

TEST(Simplify, KeepsTheResultsOfRandomGraphsAndSettles) {
  for (unsigned seed = 0; seed < 500 && !HasFailure(); ++seed) {
    Graph graph;
    const RandomGraph grown(graph, seed);
    SCOPED_TRACE(print_graph(graph));
    const auto simplified = simplify(graph);
    expect_same_results(graph, *simplified);
    EXPECT_EQ(print_graph(*simplify(*simplified)), print_graph(*simplified));
  }
}

}  // namespace
}  // namespace onnxc::opt

#include <gtest/gtest.h>

#include "ir/formula.h"

namespace onnxc::inline ir {
namespace {

constexpr int64_t kLargest = std::numeric_limits<int64_t>::max();
constexpr int64_t kSmallest = std::numeric_limits<int64_t>::min();
using Values = std::vector<Value>;

struct Builder : testing::Test {
  Graph graph;
  Value x = tensor("x", {kUnknownExtent, kUnknownExtent, 8});
  Dim n = x.dim(0);
  Dim m = x.dim(1);
  Value flag = tensor("flag", {}, DType::Bool);

  Value tensor(const char* name, Shape shape, DType dtype = DType::F32) {
    return input(graph, name, {dtype, std::move(shape)});
  }

  Value integers(const Extents& numbers, DType dtype = DType::I64) {
    return constant(graph, Tensor::of_integers(dtype, {std::ssize(numbers)}, numbers));
  }

  std::vector<Guard> guards(RegionId region = kRootRegion) {
    std::vector<Guard> found;
    for (const ValueId id : graph.region(region).primitives) {
      if (const auto* guard = graph.value(id).as<Guard>()) found.push_back(*guard);
    }
    return found;
  }

  // The message of the first guard that fails, or nothing.
  std::string failure_at(const Extents& symbols) {
    for (const auto& [condition, kind, message] : guards()) {
      if (evaluate(condition, symbols) >= 0) continue;
      std::string text = message.texts[0];
      for (size_t i = 0; i < message.values.size(); ++i)
        text += std::to_string(evaluate(message.values[i], symbols)) + message.texts[i + 1];
      return text;
    }
    return "";
  }

  RegionId branch(const std::function<Value()>& build) {
    return graph.add_region([&] {
      try {
        return Values{build()};
      } catch (const RegionFails&) {
        return Values();
      }
    });
  }

  Value non_zero(Value operand) {
    const Type type{DType::I64, {kUnknownExtent}};
    return library_call(graph, {"non_zero"}, {&operand, 1}, {&type, 1})[0];
  }
};

std::string type_of(Value value) { return to_string(value.type()); }

std::string elements_of(Value value) {
  const auto known = known_dims(value);
  if (!known) return "unknown";
  std::string text;
  for (const Dim dim : *known) text += (text.empty() ? "" : " ") + to_string(dim);
  return text;
}

Window window(int64_t size) { return {{size}, {1}, {1}, {0}}; }

TEST_F(Builder, InfersTypes) {
  const Value row = tensor("row", {8});
  const Value ids = tensor("ids", {2, 3}, DType::I32);
  const Value half = tensor("half", {2, 4, 9}, DType::F16);
  const std::pair<Value, const char*> cases[] = {
      {x + row, "f32[x_0,x_1,8]"},
      {row < 1.0, "bool[8]"},
      {reshape(x, {n * m, 2, 4}), "f32[x_0*x_1,2,4]"},
      {transpose(x, {-1, 0, 1}), "f32[8,x_0,x_1]"},
      {broadcast_to(row, {n, 8}), "f32[x_0,8]"},
      {slice(x, -1, 7, 4, -2), "f32[x_0,x_1,4]"},
      {pad(x, scalar_like(x, 0), {0, 2, -3}, {0, 1, 1}), "f32[x_0,x_1+3,6]"},
      {concat(Values{x, x}, 1), "f32[x_0,2*x_1,8]"},
      {unsqueeze(row, {-1, 0}), "f32[1,8,1]"},
      {squeeze(reduce_sum(x, {1, 0}), {0}), "f32[1,8]"},
      {take(x, ids, 1), "f32[x_0,2,3,8]"},
      {arg_reduce(Combiner::Max, x, 2, false), "i64[x_0,x_1,1]"},
      {window_reduce(Combiner::Max, x, window(3), {6}), "f32[x_0,x_1,6]"},
      {matmul(x, row), "f32[x_0,x_1]"},
      {matmul(row, row), "f32[]"},
      {matmul(row, tensor("w", {5, 8, 3})), "f32[5,3]"},
      {matmul(x, tensor("w", {2, 1, 8, 3})), "f32[2,x_0,x_1,3]"},
      {convolution(half, tensor("w", {6, 2, 3}, DType::F16), window(3), 2, {7}), "f16[2,6,7]"},
      {iota(graph, x.shape(), 1), "i64[1,x_1,1]"},
  };
  for (const auto& [value, type] : cases) EXPECT_EQ(type_of(value), type);
  EXPECT_TRUE(guards().empty());
}

TEST_F(Builder, PassesInferTypesWithoutGuardsOrFolding) {
  const Value row = tensor("row", {1, 1, 8});
  EXPECT_EQ(type_of(add_inferred(Binary{BinaryOp::Add}, {row, x})), "f32[x_0,x_1,8]");
  EXPECT_EQ(type_of(add_inferred(Reshape{}, {x}, {.shape = Shape{64}})), "f32[64]");
  EXPECT_EQ(add_inferred(Unary{UnaryOp::Negate}, {integers({1})}).op(), Op::Unary);
  EXPECT_TRUE(guards().empty());
  EXPECT_THROW(add_inferred(Reshape{}, {x}), InternalError);
}

TEST_F(Builder, RefusesWhatIsCertainToFail) {
  const Value a = tensor("a", {2, 3});
  const Value image = tensor("image", {1, 4, 9});
  struct Case {
    std::function<void()> build;
    Kind kind;
    const char* text;
  };
  const Case cases[] = {
      {[&] { a + x; }, Kind::ShapeMismatch, "[2,3] with [x_0,x_1,8]\nthe dimensions 3 and 8"},
      {[&] { a + integers({1}); }, Kind::TypeMismatch, "f32[2,3] and i64[1]"},
      {[&] { exp(integers({1})); }, Kind::TypeMismatch, "must be floats"},
      {[&] { exp(input(graph, "u", Type::unranked(DType::F32))); }, Kind::TypeMismatch, "f32[*]"},
      {[&] { matmul(a, a); }, Kind::ShapeMismatch, "by f32[2,3]\nthe inner dimensions are 3 and 2"},
      {[&] { reshape(a, {4, 2}); }, Kind::ShapeMismatch, "6 and 8 elements"},
      {[&] { reshape(a, {-2, -3}); }, Kind::ShapeMismatch, "negative dimension -2"},
      {[&] { reshape(x, Shape(33, 1)); }, Kind::LimitExceeded, "rank 33"},
      {[&] { full(flag, {kMaxExtent, kMaxExtent}); }, Kind::LimitExceeded, "too large"},
      {[&] { iota(graph, kLargest); }, Kind::LimitExceeded, "too large"},
      {[&] { pad(a, scalar_like(a, 0), {kLargest, 0}, {-kLargest, 0}); }, Kind::LimitExceeded,
       "padding"},
      {[&] { transpose(a, {1, 1}); }, Kind::InvalidAttribute, "axis 1 is listed twice"},
      {[&] { reduce_sum(a, {2}); }, Kind::InvalidAttribute, "axis 2 is out of range"},
      {[&] { squeeze(a, {0}); }, Kind::ShapeMismatch, "its size is 2"},
      {[&] { concat(Values{a, transpose(a, {1, 0})}, 0); }, Kind::ShapeMismatch, "3 and 2"},
      {[&] { take(a, integers({-3}), 0); }, Kind::IndexOutOfRange, "index -3"},
      {[&] { convolution(image, tensor("w", {6, 3, 3}), window(3), 2, {7}); }, Kind::ShapeMismatch,
       "has 4 channels, and the filters take 6"},
      {[&] { convolution(image, tensor("w", {5, 2, 3}), window(3), 2, {7}); }, Kind::ShapeMismatch,
       "5 filters do not divide into 2 groups"},
  };
  for (const Case& test : cases) {
    try {
      test.build();
      ADD_FAILURE() << "accepted: " << test.text;
    } catch (const Error& error) {
      EXPECT_EQ(error.diagnostics()[0].kind, test.kind) << error.what();
      EXPECT_NE(error.diagnostics()[0].message.find(test.text), std::string::npos) << error.what();
    }
  }
}

TEST_F(Builder, ComputesOnKnownElements) {
  const Value shape = dims_value(graph, x.shape());
  const Value square = reshape(integers({1, 2, 3, 4}), {2, 2});
  const Value minus_one = integers({-1});
  const Value real = cast(shape, DType::F32);
  const Value batch =
      cast(dim_value(graph, tensor("images", {kUnknownExtent, 3, 224, 224}).dim(0)), DType::F32);
  const std::pair<Value, const char*> cases[] = {
      {concat(Values{take(shape, integers({-2, 0}), 0), minus_one}, 0), "x_1 x_0 -1"},
      {slice(shape, 0, 2, 2, -2), "8 x_0"},
      {pad(shape, minus_one, {-1}, {2}), "x_1 8 -1 -1"},
      {pad(shape, minus_one, {-4}, {3}), "-1 -1"},
      {transpose(square, {1, 0}), "1 3 2 4"},
      {reduce_sum(square, {0}), "4 6"},
      {reduce(Combiner::Multiply, shape, {0}), "8*x_0*x_1"},
      {select(is_equal(shape, minus_one), integers({1}), shape), "x_0 x_1 8"},
      {cast(shape * 2.0 - 1.0, DType::I32), "2*x_0-1 2*x_1-1 15"},
      {shape / 3.0, "x_0/3 x_1/3 2"},
      {abs(-shape), "x_0 x_1 8"},
      {iota(graph, 3), "0 1 2"},
      {integers({7, -7, 7, kSmallest}) / integers({-2, 2, 0, -1}), "-3 -3 0 -9223372036854775808"},
      {binary(BinaryOp::Remainder, integers({7, -7, 7}), integers({-2, 2, 0})), "1 -1 0"},
      {integers({kLargest}) + 1.0, "-9223372036854775808"},
      {integers({1 << 30}, DType::I32) * 6.0, "-2147483648"},
      {~integers({0, 5}), "-1 -6"},
      {~(integers({0, 5}) < 3.0) | (minus_one > 0.0), "0 1"},
      {shape + integers({kLargest}), "unknown"},
      {cast(floor(batch * 0.5), DType::I64), "images_0/2"},
      {cast(unary(UnaryOp::Ceil, batch / 3.0), DType::I64), "(images_0+2)/3"},
      {cast(floor(real * 0.5), DType::I64), "unknown"},
      {cast(shape, DType::I32) * 65599.0, "unknown"},
      {cast(batch * 0.1, DType::I64), "unknown"},
      {cast(batch / 3.0 * 3.0, DType::I64), "unknown"},
      {cast(cast(integers({(1 << 24) + 1}), DType::F32), DType::I64), "unknown"},
  };
  for (const auto& [value, elements] : cases) EXPECT_EQ(elements_of(value), elements);
}

TEST_F(Builder, DividesKnownElementsTowardsZero) {
  const Value dividend = dim_value(graph, n - 7);
  const Value divisor = dim_value(graph, m + 1);
  const Dim quotient = known_dims(dividend / divisor).value()[0];
  const Dim rest = known_dims(binary(BinaryOp::Remainder, dividend, divisor)).value()[0];
  for (int64_t a = -7; a < 8; ++a) {
    for (int64_t b = 1; b < 5; ++b) {
      EXPECT_EQ(evaluate(quotient, Extents{a + 7, b - 1}), a / b);
      EXPECT_EQ(evaluate(rest, Extents{a + 7, b - 1}), a % b);
    }
  }
}

TEST_F(Builder, BindsUnknownElementsOnce) {
  const Value unknown = tensor("size", {1}, DType::I32);
  const Value sizes = concat(Values{dims_value(graph, {n}), cast(unknown, DType::I64)}, 0);
  const Shape dims = as_dims(sizes);
  EXPECT_EQ(to_string(dims), "[x_0,value]");
  EXPECT_EQ(as_dims(sizes), dims);
  EXPECT_EQ(as_dims(unknown)[0].range().max, std::numeric_limits<int32_t>::max());
  EXPECT_EQ(as_dims(integers(Extents(100, 3))), Shape(100, 3));
}

TEST_F(Builder, FindsUniformNumbers) {
  Extents numbers(200, 3);
  EXPECT_EQ(uniform_number(integers(numbers)), 3.0);
  numbers.back() = 4;
  EXPECT_EQ(uniform_number(integers(numbers)), std::nullopt);
  EXPECT_EQ(uniform_number(full(scalar_like(x, 0.5), x.shape())), 0.5);
  EXPECT_EQ(uniform_number(integers({kLargest, kLargest - 1})), std::nullopt);
  EXPECT_EQ(uniform_number(x), std::nullopt);
}

TEST_F(Builder, LeavesNoNeedlessViews) {
  for (const Value same : {reshape(reshape(x, {n * m * 8}), x.shape()), transpose(x, {0, 1, 2}),
                           broadcast_to(x, x.shape()), slice(x, 1, 0, m), cast(x, DType::F32),
                           pad(x, scalar_like(x, 0), Shape(3, 0), Shape(3, 0)),
                           concat(Values{x, slice(x, 2, 0, 0)}, 2)})
    EXPECT_EQ(same, x);
  const Tensor weights = Tensor::zeros(DType::F32, {1000});
  const Value matrix = reshape(constant(graph, weights), {10, 100});
  EXPECT_EQ(matrix.as<Constant>()->tensor.bytes(), weights.bytes());
  EXPECT_EQ(pad(x, scalar_like(x, 0), {0, -1, 0}, Shape(3, 0)).op(), Op::Slice);
}

TEST_F(Builder, BroadcastsUnknownDimensionsEitherWay) {
  const Value sum = x + tensor("y", {kUnknownExtent, 1});
  EXPECT_EQ(type_of(sum), "f32[x_0,broadcast(x_1,y_0),8]");
  EXPECT_EQ(sum.operand(0).op(), Op::Broadcast);
  EXPECT_EQ(type_of(sum.operand(1)), "f32[1,broadcast(x_1,y_0),1]");
  for (const Extents& symbols : {Extents{2, 3, 3}, {2, 1, 0}, {2, 3, 1}})
    EXPECT_EQ(failure_at(symbols), "");
  EXPECT_EQ(failure_at({2, 3, 4}),
            "cannot broadcast [2,3,8] with [4,1]\nthe dimensions 3 and 4 differ, and neither is 1\n"
            "3 is dimension 1 of input 'x'\n4 is dimension 0 of input 'y'");
}

TEST_F(Builder, MergesGuardedEqualities) {
  const Value keys = tensor("keys", {kUnknownExtent, kUnknownExtent});
  const Value scores = matmul(x, keys);
  EXPECT_EQ(type_of(scores.operand(1)), "f32[1,8,keys_1]");
  EXPECT_EQ(type_of(exp(keys)), "f32[8,keys_1]");
  EXPECT_EQ(matmul(x, keys), scores);
  EXPECT_EQ(guards().size(), 1U);
  EXPECT_EQ(graph.merges(kRootRegion).size(), 1U);
  EXPECT_EQ(failure_at({1, 2, 80, 5}),
            "MatMul cannot multiply f32[1,2,8] by f32[80,5]\nthe inner dimensions are 8 and 80\n"
            "80 is dimension 0 of input 'keys'");
}

TEST_F(Builder, ReplacesOnlyWhatIsBoundNoEarlier) {
  const Dim late = non_zero(x).dim(0);
  graph.merge(n, 2 * late);
  graph.merge(m, m * n);
  EXPECT_EQ(graph.resolve(Shape{n, m}), (Shape{n, m}));
  graph.merge(broadcast(n, m), m);
  graph.merge(late, broadcast(n, m) + 1);
  EXPECT_EQ(graph.resolve(late), m + 1);
  graph.merge(4, m);
  EXPECT_EQ(graph.resolve(2 * late), 10);
}

TEST_F(Builder, NothingDelaysTheGuardOfAnEquality) {
  const Dim late = non_zero(x).dim(0);
  require(graph, equal(n, m) && at_least(late, 1), Kind::ShapeMismatch, "{} of {}", {m, late});
  ASSERT_EQ(guards().size(), 2U);
  EXPECT_EQ(guards()[0].condition.newest_symbol(), m.newest_symbol());
  EXPECT_EQ(failure_at({1, 2, 3}), "2 of extent\n2 is dimension 1 of input 'x'");
  EXPECT_EQ(failure_at({1, 1, 0}), "1 of 0");
}

TEST_F(Builder, SharesEqualPrimitivesWithinARegionChain) {
  const Value outer = exp(x);
  Value inner;
  branch([&] {
    EXPECT_EQ(exp(x), outer);
    graph.merge(n, 3);
    return inner = log(x);
  });
  EXPECT_EQ(inner.dim(0), 3);
  EXPECT_EQ(log(x).dim(0), n);
  branch([&] { return inner = sqrt(x); });
  EXPECT_NE(sqrt(x), inner);

  EXPECT_EQ(integers({1, 2}), integers({1, 2}));
  EXPECT_NE(scalar_like(x, 0.0), scalar_like(x, -0.0));
  EXPECT_NE(tensor("y", {1}), tensor("y", {1}));
  EXPECT_EQ(non_zero(x), non_zero(x));
  const auto random = [&] {
    return library_call(graph, {.name = "random", .pure = false}, {}, {&x.type(), 1})[0];
  };
  EXPECT_NE(random(), random());
}

TEST_F(Builder, IfKeepsWhatBothBranchesAgreeOn) {
  const auto choice = [&](const std::function<Value()>& a, const std::function<Value()>& b) {
    const RegionId first = branch(a);
    return type_of(if_else(flag, first, branch(b))[0]);
  };
  const auto whole = [&] { return x; };
  const auto failing = [&] { return squeeze(x, {2}); };
  EXPECT_EQ(choice(whole, [&] { return slice(x, 2, 0, 4); }), "f32[x_0,x_1,extent]");
  EXPECT_EQ(choice(whole, [&] { return unsqueeze(x, {0}); }), "f32[*]");
  EXPECT_EQ(choice(failing, whole), "f32[x_0,x_1,8]");
  EXPECT_EQ(choice([&] { return non_zero(x); }, failing), "i64[extent_3]");
  EXPECT_TRUE(guards().empty());
  EXPECT_EQ(guards(branch(failing)).at(0).condition, -1);
  EXPECT_THROW(choice(failing, failing), Error);
  EXPECT_THROW(choice(whole, [&] { return flag; }), Error);
  EXPECT_EQ(graph.current_region(), kRootRegion);
}

TEST_F(Builder, LoopForgetsWhatItsBodyBinds) {
  const Value always = scalar(graph, DType::Bool, 1);
  const auto grow = [&](Value condition) {
    const RegionId body = graph.add_region([&] {
      tensor("iteration", {}, DType::I64);
      const Value carried = tensor("carried", {n, kUnknownExtent, 8});
      return Values{condition, concat(Values{carried, x}, 1), reduce_sum(carried, {1})};
    });
    return while_loop(dim_value(graph, m), always, {&x, 1}, body);
  };
  const Values counted = grow(always);
  EXPECT_EQ(type_of(counted[0]), "f32[x_0,extent,8]");
  EXPECT_EQ(type_of(counted[1]), "f32[x_1,x_0,1,8]");
  EXPECT_EQ(type_of(grow(flag)[1]), "f32[extent_3,x_0,1,8]");
}

TEST_F(Builder, InputBindsEachNamedSymbolOnce) {
  const Dim side = graph.dims().new_symbol("side");
  const std::vector<Binding> bindings = tensor("y", {n, side, side}).primitive().bindings;
  ASSERT_EQ(bindings.size(), 1U);
  EXPECT_EQ(bindings[0].symbol, side.newest_symbol());
  EXPECT_EQ(bindings[0].axis, 1);
  EXPECT_TRUE(tensor("z", {side}).primitive().bindings.empty());
}

}  // namespace
}  // namespace onnxc::inline ir

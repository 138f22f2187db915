// Operators that draw random numbers. All are formulas over uniform ones.
#include <bit>
#include <numbers>

#include "base/support/random_streams.h"
#include "frontend/operators/families.h"
#include "frontend/operators/shared/formulas.h"
#include "ir/library/library.h"

namespace onnxc::frontend {
namespace {

// From the node's name, which stays the same when a deferred subgraph is defined again.
int64_t number_of(const Node& node) {
  const Graph& graph = node.graph();
  uint64_t number = 0;
  for (const char c : graph.info().nodes[graph.origins().front()].source.name)
    number = random_bits(number, static_cast<uint8_t>(c));
  return static_cast<int64_t>(number);
}

// From 0 up to but not including 1: f64 if `dtype` is, and f32 otherwise.
Value draw(const Node& node, const Shape& shape, DType dtype, Attributes attributes = {}) {
  attributes.push_back(attribute("dtype", dtype == DType::F64 ? dtype : DType::F32));
  attributes.push_back(attribute("node", number_of(node)));
  if (node.has("seed"))
    attributes.push_back(attribute("seed", std::bit_cast<int64_t>(node.number("seed"))));
  const Value size = size_operand(node.graph(), product(shape));
  return reshape(call_library(node.graph(), "random_uniform", {&size, 1}, attributes)[0], shape);
}

Value uniform(const Node& node, const Shape& shape, DType dtype) {
  const double low = node.number("low", 0);
  return (draw(node, shape, dtype) * (node.number("high", 1) - low)) + low;
}

// The Box-Muller transform.
Value normal(const Node& node, const Shape& shape, DType dtype) {
  const Value pairs = draw(node, {2, product(shape)}, dtype);
  const Value radius = sqrt(-2 * log(1 - slice(pairs, 0, 0, 1)));
  const Value wave = unary(UnaryOp::Cos, slice(pairs, 0, 1, 1) * (2 * std::numbers::pi));
  return reshape((radius * wave * node.number("scale", 1)) + node.number("mean", 0), shape);
}

using Distribution = Value (*)(const Node&, const Shape&, DType);

Value sample(const Node& node, Distribution distribution, const Shape& shape, DType if_missing) {
  const DType dtype = node.dtype("dtype", if_missing);
  if (!kFloats.contains(dtype)) Node::reject("dtype", "must be f16, bf16, f32 or f64");
  return cast(distribution(node, shape, dtype), dtype);
}

template <Distribution kDistribution>
Value of_shape(Node& node) {
  const Integers& extents = node.integers("shape");
  for (const int64_t extent : extents) {
    if (extent < 0) Node::reject("shape", "must have no negative sizes");
  }
  return sample(node, kDistribution, to_shape(extents), DType::F32);
}

template <Distribution kDistribution>
Value like_input(Node& node) {
  const Value x = node.input(0);
  return sample(node, kDistribution, x.shape(), x.dtype());
}

Value bernoulli(Node& node) {
  const Value chance = node.input(0, kFloats);
  const DType dtype = node.dtype("dtype", chance.dtype());
  if (!kNumbersAndBools.contains(dtype))
    Node::reject("dtype", "must be a type of numbers, or bool");
  return cast(draw(node, chance.shape(), chance.dtype()) < widen(chance), dtype);
}

// A sample is the number of classes whose running weight it has reached.
Value multinomial(Node& node) {
  const Value logits = cast(node.input_of_rank(0, 2, kFloats), DType::F64);
  const auto [batch, classes] = node.dims<2>(logits);
  node.require(at_least(classes, 1), Kind::ShapeMismatch, "there is no class to choose");
  const DType dtype = node.dtype("dtype", DType::I32);
  if (!kIndices.contains(dtype)) Node::reject("dtype", "must be i32 or i64");
  const Value running =
      unsqueeze(scan(Combiner::Add, exp(logits - reduce_max(logits, {1})), 1), {1});
  const Value samples = draw(node, {batch, node.positive("sample_size", 1), 1}, DType::F64);
  const Value reached =
      slice(running, 2, 0, classes - 1) <= samples * slice(running, 2, classes - 1, 1);
  return squeeze(reduce_sum(cast(reached, dtype), {2}), {2});
}

// Before opset 12 it never trains, in ONNX Runtime.
bool may_drop(const Node& node) {
  if (!node.has_input(2)) return false;
  return node.dim_of(node.scalar_input(2, kBools)) != 0;
}

Values dropout(Node& node) {
  Graph& graph = node.graph();
  const Value x = node.input(0, kAllFloats);
  if (!may_drop(node)) {
    if (!node.wants(1)) return {x};
    return {x, full(scalar(graph, node.opset() < 10 ? x.dtype() : DType::Bool, 1), x.shape())};
  }
  const Value wide = widen(x);
  const Value zero = scalar_like(wide, 0);
  const Value given = node.has_input(1) ? cast(node.scalar_input(1, kAllFloats), wide.dtype())
                                        : scalar_like(wide, 0.5);
  const Value ratio = select(node.scalar_input(2), given, zero);
  node.require(equal(node.dim_of((ratio >= 0) & (ratio < 1)), 1), Kind::InvalidValue,
               "the ratio must be at least 0 and less than 1");
  // As in ONNX Runtime, a run that drops nothing leaves the stream where it is.
  const RegionId dropping = graph.add_region([&] {
    return Values{draw(node, x.shape(), wide.dtype(), {attribute("shares", 1)}) >= ratio};
  });
  const RegionId keeping =
      graph.add_region([&] { return Values{full(scalar(graph, DType::Bool, 1), x.shape())}; });
  const Value kept = if_else(ratio > 0, dropping, keeping)[0];
  return {cast(select(kept, wide * (1 / (1 - ratio)), zero), x.dtype()), kept};
}

}  // namespace

constexpr Family kRandomOperators = {
    {"Bernoulli", 15, 1, 1, bernoulli},
    {"Dropout", 1, 1, 3, dropout},
    {"Multinomial", 7, 1, 1, multinomial},
    {"RandomNormal", 1, 0, 0, of_shape<normal>},
    {"RandomNormalLike", 1, 1, 1, like_input<normal>},
    {"RandomUniform", 1, 0, 0, of_shape<uniform>},
    {"RandomUniformLike", 1, 1, 1, like_input<uniform>},
};

}  // namespace onnxc::frontend

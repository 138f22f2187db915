#include "frontend/importer/node.h"

#include <fmt/core.h>

#include <numeric>
#include <utility>

#include "base/support/limits.h"
#include "frontend/importer/importer.h"
#include "ir/library/library.h"

namespace onnxc::frontend {
namespace {

Value with_rank(Value unranked, int rank) {
  return call_library(unranked.graph(), "with_rank", {&unranked, 1}, {attribute("rank", rank)})[0];
}

}  // namespace

Axes checked_axes(std::span<const int64_t> axes, int rank) {
  Axes result;
  std::vector<bool> seen(rank);
  for (const int64_t given : axes) {
    const int axis = checked_axis(given, rank);
    if (seen[axis]) throw Error(Kind::InvalidValue, fmt::format("axis {} is named twice", axis));
    seen[axis] = true;
    result.push_back(axis);
  }
  return result;
}

Axes axis_range(int first, int end) {
  Axes axes(std::max(end - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Node::Node(Importer& importer, const Site& site)
    : AttributeReader(site.node), importer_(importer), site_(site) {}

Graph& Node::graph() const { return importer_.graph(); }
int64_t Node::opset() const { return importer_.source(site_.record).opset; }
int Node::output_count() const { return static_cast<int>(site_.node.outputs.size()); }
int Node::input_count() const { return static_cast<int>(site_.operands.size()); }
bool Node::has_input(int index) const { return index < input_count() && site_.operands[index]; }

bool Node::wants(int output) const {
  return output < output_count() && !site_.node.outputs[output].empty();
}

Value Node::operand(int index) const {
  if (!has_input(index))
    throw Error(Kind::InvalidGraph, fmt::format("input {} is required, but is left out", index));
  return site_.operands[index];
}

Values Node::operands(int first) const {
  Values values;
  for (int i = first; i < input_count(); ++i) values.push_back(operand(i));
  return values;
}

Value Node::tensor_operand(int index, TypeSet types) const {
  const Value x = operand(index);
  if (x.type().is_tensor() && types.contains(x.dtype())) return x;
  const std::string expected =
      x.type().is_tensor() ? fmt::format("hold {}", types.description()) : "be a tensor";
  throw Error(Kind::TypeMismatch, fmt::format("input {} must {}, but is {}", index, expected,
                                              x.type().is_tensor() ? std::string(name_of(x.dtype()))
                                                                   : to_string(x.type())));
}

Value Node::input(int index, TypeSet types) const {
  const Value x = tensor_operand(index, types);
  if (!x.type().ranked) throw NeedsRunTime{fmt::format("the rank of input {} is unknown", index)};
  return x;
}

Values Node::inputs(TypeSet types) const {
  Values values;
  for (int i = 0; i < input_count(); ++i) values.push_back(input(i, types));
  return values;
}

Value Node::input_like(int index, Value other) const {
  expect_same_dtype(other, tensor_operand(index, kAnyType));
  return input(index);
}

Value Node::input_of_rank(int index, int rank, TypeSet types) const {
  const Value x = tensor_operand(index, types);
  if (!x.type().ranked) return with_rank(x, rank);
  // A probe has only guessed the rank, unless it is a constant's, and now knows better.
  if (importer_.probe() != nullptr && x.rank() != rank && !constant(index))
    return with_rank(x, rank);
  expect_rank(x, rank);
  return x;
}

Value Node::scalar_input(int index, TypeSet types) const {
  return as_scalar(tensor_operand(index, types));
}

Value Node::as_scalar(Value value) const {
  if (!value.type().is_ranked_tensor()) return with_rank(value, 0);
  require(equal(product(value.shape()), 1), Kind::ShapeMismatch, "{} must have a single element",
          value);
  return reshape(value, {});
}

void Node::expect_same_dtype(Value a, Value b) const {
  if (a.dtype() == b.dtype()) return;
  throw Error({.kind = Kind::TypeMismatch,
               .message = fmt::format("the operands must have one element type, but have {} and {}",
                                      name_of(a.dtype()), name_of(b.dtype())),
               .advice = "ONNX converts no types by itself: add a Cast"});
}

bool Node::may_refuse_copy(Value x, int axis, Dim given) const {
  return importer_.probe() == nullptr &&
         importer_.context().zero_sizes.may_refuse_copy(graph(), {site_.record, axis}, given,
                                                        graph().resolve(x.dim(axis)),
                                                        graph().resolve(product(x.shape())));
}

void Node::expect_rank(Value x, int rank) const {
  if (x.rank() == rank) return;
  throw Error(Kind::ShapeMismatch, fmt::format("{} must have rank {}", to_string(x.type()), rank));
}

void Node::expect_rank_at_least(Value x, int rank) const {
  if (x.rank() >= rank) return;
  throw Error(Kind::ShapeMismatch,
              fmt::format("{} must have rank {} or more", to_string(x.type()), rank));
}

std::optional<Tensor> Node::constant(int index) const { return folded(operand(index)); }

// Of a shape or a list of axes. None in a probe, which has to guess it.
std::optional<int64_t> Node::list_length(int index) const {
  const Dim length = graph().resolve(product(input(index, kIntegers).shape()));
  if (!length.is_constant()) {
    defer(fmt::format("the length of input {} is unknown", index), Ranks::Same);
    return std::nullopt;
  }
  if (length.constant() > kMaxRank) {
    throw Error(Kind::LimitExceeded,
                fmt::format("input {} lists a number for each axis of rank {}, and the limit is {}",
                            index, length.constant(), kMaxRank));
  }
  return length.constant();
}

Shape Node::dims(int index) const {
  const std::optional<int64_t> length = list_length(index);
  if (length) return dims(index, *length);
  const Type guessed = {DType::I64, {importer_.probe()->guess_length()}};
  return as_dims(onnxc::input(graph(), "guess", guessed));
}

Shape Node::dims(int index, int64_t length) const {
  const bool ranked = operand(index).type().ranked;
  const Value list = ranked ? input(index, kIntegers) : input_of_rank(index, 1, kIntegers);
  require(equal(product(list.shape()), length), Kind::ShapeMismatch,
          "input {} must list {} numbers, but is {}", index, length, list);
  if (const std::optional<Tensor> known = constant(index)) return to_shape(known->to_integers());
  return as_dims(reshape(list, {length}));
}

Shape Node::extents(int index) const {
  Shape shape = dims(index);
  for (const Dim dim : shape) {
    require(at_least(dim, 0), Kind::InvalidValue, "the sizes {} must not be negative", shape);
  }
  return shape;
}

Dim Node::dim_of(Value scalar) const {
  const std::optional<Tensor> known = folded(scalar);
  return known ? Dim(known->to_integers().at(0)) : as_dims(cast(scalar, DType::I64)).at(0);
}

Integers Node::axis_list(int index) const {
  const Shape elements = dims(index);
  Integers axes;
  for (const Dim element : elements) {
    const Dim resolved = graph().resolve(element);
    if (resolved.is_constant()) axes.push_back(resolved.constant());
  }
  if (axes.size() == elements.size()) return axes;
  defer(fmt::format("the axes in input {} are unknown", index), Ranks::Same);
  axes.resize(elements.size());
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

std::optional<Integers> Node::axis_list(std::string_view name, int index, int64_t since) const {
  if (opset() >= since && has_input(index)) return axis_list(index);
  // The form of another opset must not pass for "all axes".
  if (has_input(index)) {
    throw Error(Kind::InvalidGraph,
                fmt::format("'{}' is an attribute before opset {}, not an input", name, since));
  }
  if (!has(name)) return std::nullopt;
  if (opset() >= since) reject(name, fmt::format("is an input from opset {} on", since));
  return integers(name);
}

int Node::axis(std::string_view name, std::optional<int64_t> if_missing, int rank) const {
  return checked_axis(integer(name, if_missing), rank);
}

int Node::boundary(std::string_view name, int64_t if_missing, int rank) const {
  return integer(name, if_missing) == rank ? rank : axis(name, if_missing, rank);
}

void Node::defer(std::string reason, Ranks ranks) const {
  if (importer_.probe() == nullptr) throw NeedsRunTime{std::move(reason)};
  if (ranks == Ranks::Unknown) importer_.probe()->ranks_unknown = true;
}

Values Node::inline_body(std::string_view name, std::span<const Value> inputs) const {
  return importer_.import_body(site_, name, body(name), inputs);
}

std::optional<Values> Node::try_body(std::string_view name, std::span<const Value> inputs) const {
  try {
    return inline_body(name, inputs);
  } catch (const RegionFails&) {
    return std::nullopt;
  } catch (const AlreadyReported&) {
    return std::nullopt;
  }
}

std::vector<Type>& Node::remembered_types() const {
  return importer_.remembered_types(site_.record);
}

}  // namespace onnxc::frontend

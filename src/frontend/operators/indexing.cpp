// Gathers and scatters, and operators that choose elements or positions by their values.
#include <algorithm>

#include "frontend/importer/node.h"
#include "frontend/operators/families.h"
#include "frontend/operators/shared/formulas.h"
#include "ir/library/library.h"

namespace onnxc::frontend {
namespace {

Value gather_along_axis(Node& node) {
  const Value data = node.input(0);
  return take(data, node.input(1, kIndices), node.axis("axis", 0, data.rank()));
}

Values non_zero(Node& node) { return call_library(node.graph(), "nonzero", node.operands()); }

// Where a gather reads, or a scatter writes.
struct Places {
  Axes follows;
  Values indices;
  Shape shape;

  Value read(Value data) const { return gather(data, follows, indices, shape); }
  Value write(Value data, Value updates, Combiner combiner) const {
    return scatter(data, follows, indices, updates, combiner);
  }
};

Places places_along(int axis, Value indices, const Shape& shape) {
  Axes follows = axis_range(0, static_cast<int>(shape.size()));
  follows[axis] = kIndexed;
  return {follows, {indices}, shape};
}

// The last axis of `tuples` holds positions along the `length` axes of `data` after the batch's.
Places places_of_tuples(Value data, Value tuples, int batch_axes, int length) {
  const int last = tuples.rank() - 1;
  Places places = {
      axis_range(0, batch_axes), {}, {tuples.shape().begin(), tuples.shape().end() - 1}};
  Shape index_shape = places.shape;
  places.follows.resize(batch_axes + length, kIndexed);
  for (int axis = batch_axes + length; axis < data.rank(); ++axis) {
    places.follows.push_back(static_cast<int>(places.shape.size()));
    places.shape.push_back(data.dim(axis));
    index_shape.emplace_back(1);
  }
  for (int i = 0; i < length; ++i)
    places.indices.push_back(reshape(slice(tuples, last, i, 1), index_shape));
  return places;
}

Value gather_elements(Node& node) {
  const Value data = node.input(0);
  const Value indices = node.input_of_rank(1, data.rank(), kIndices);
  return places_along(node.axis("axis", 0, data.rank()), indices, indices.shape()).read(data);
}

// It decides the rank of the result.
int tuple_length(const Node& node, Value tuples, int most) {
  const Dim length = node.graph().resolve(tuples.dim(-1));
  node.require(at_least(length, 1) && at_most(length, most), Kind::ShapeMismatch,
               "the last dimension of the indices {} must be from 1 to {}", tuples, most);
  if (length.is_constant()) return static_cast<int>(length.constant());
  if (most > 1) node.defer("the last dimension of the indices is unknown", Node::Ranks::Unknown);
  return 1;
}

Value gather_nd(Node& node) {
  const Value data = node.input(0);
  const Value tuples = node.input(1, kIndices);
  const int64_t given = node.integer("batch_dims", 0);
  node.require(at_least(given, 0) && at_most(given, std::min(data.rank(), tuples.rank()) - 1),
               Kind::ShapeMismatch, "{} cannot be indexed by {} with {} batch dimensions", data,
               tuples, given);
  const int batch_axes = static_cast<int>(given);
  for (int axis = 0; axis < batch_axes; ++axis) {
    node.require(equal(data.dim(axis), tuples.dim(axis)), Kind::ShapeMismatch,
                 "the batch dimensions of {} and {} differ", data, tuples);
  }
  const int length = tuple_length(node, tuples, data.rank() - batch_axes);
  return places_of_tuples(data, tuples, batch_axes, length).read(data);
}

// Rounds down. Quotients and remainders are summed apart, so that nothing overflows.
Value integer_mean(const Places& places, Value data, Value updates, Value counts) {
  const auto remainder = [](Value a, Value b) { return binary(BinaryOp::Remainder, a, b); };
  const Value shares = places.read(counts);
  const Value whole = places.write(data / counts, updates / shares, Combiner::Add);
  const Value rest =
      places.write(remainder(data, counts), remainder(updates, shares), Combiner::Add);
  return whole + (rest / counts) - cast(remainder(rest, counts) < 0, data.dtype());
}

Value scatter_mean(const Places& places, Value data, Value updates) {
  const DType integer = is_signed_integer(data.dtype()) ? DType::I64 : DType::U64;
  const DType wide = is_float(data.dtype()) ? DType::F64 : integer;
  const Value one = scalar(data.graph(), wide, 1);
  const Value counts =
      places.write(full(one, data.shape()), full(one, updates.shape()), Combiner::Add);
  const Value mean =
      is_float(wide) ? places.write(cast(data, wide), cast(updates, wide), Combiner::Add) / counts
                     : integer_mean(places, cast(data, wide), cast(updates, wide), counts);
  return cast(mean, data.dtype());
}

Value scatter_with_reduction(const Node& node, const Places& places, Value updates) {
  for (int axis = 0; axis < updates.rank(); ++axis) {
    node.require(equal(updates.dim(axis), places.shape[axis]), Kind::ShapeMismatch,
                 "the updates are {}, but the indices call for {}", updates, places.shape);
  }
  const std::string_view reduction =
      node.choice("reduction", {"none", "add", "mul", "max", "min", "mean"});
  if (reduction == "none") return places.write(node.input(0), updates, Combiner::Replace);
  if (reduction == "mean") return scatter_mean(places, node.input(0, kNumbers), updates);
  const Value data = node.input(0, kNumbersAndBools);
  const bool logical = data.dtype() == DType::Bool;
  if (reduction == "add")
    return places.write(data, updates, logical ? Combiner::Max : Combiner::Add);
  if (reduction == "mul" && !logical) return places.write(data, updates, Combiner::Multiply);
  return places.write(data, updates, reduction == "max" ? Combiner::Max : Combiner::Min);
}

Value scatter_elements(Node& node) {
  const Value data = node.input(0);
  const Value indices = node.input_of_rank(1, data.rank(), kIndices);
  const Value updates = node.input_of_rank(2, data.rank());
  node.expect_same_dtype(data, updates);
  const int axis = node.axis("axis", 0, data.rank());
  return scatter_with_reduction(node, places_along(axis, indices, indices.shape()), updates);
}

Value scatter_nd(Node& node) {
  const Value data = node.input(0);
  const Value tuples = node.input(1, kIndices);
  const Value updates = node.input_like(2, data);
  node.expect_rank_at_least(tuples, 1);
  const int length = tuples.rank() - 1 + data.rank() - updates.rank();
  node.require(at_least(length, 0) && at_most(length, data.rank()) && equal(tuples.dim(-1), length),
               Kind::ShapeMismatch, "the indices {} cannot place the updates {} in {}", tuples,
               updates, data);
  return scatter_with_reduction(node, places_of_tuples(data, tuples, 0, length), updates);
}

// For each sample of the batch, the first position that TensorScatter writes.
Value first_positions(const Node& node, Value cache) {
  if (!node.has_input(2)) return dim_value(node.graph(), 0);
  const Value starts = cast(node.input_of_rank(2, 1, kIndices), DType::I64);
  node.require(equal(starts.dim(0), cache.dim(0)), Kind::ShapeMismatch,
               "there are {} write indices for a batch of {}", starts.dim(0), cache.dim(0));
  return along_axis(starts, 0, cache.rank());
}

Value tensor_scatter(Node& node) {
  const Value cache = node.input(0);
  const Value update = node.input_of_rank(1, cache.rank());
  node.expect_same_dtype(cache, update);
  const int axis = node.axis("axis", -2, cache.rank());
  if (axis == 0) Node::reject("axis", "must not be the axis of the batch");
  for (int i = 0; i < cache.rank(); ++i) {
    node.require(
        i == axis ? at_most(update.dim(i), cache.dim(i)) : equal(update.dim(i), cache.dim(i)),
        Kind::ShapeMismatch, "the update {} does not fit the cache {}", update, cache);
  }
  const Value starts = first_positions(node, cache);
  Value positions = starts + iota(node.graph(), update.shape(), axis);
  if (node.choice("mode", {"linear", "circular"}) == "circular") {
    // A negative remainder counts from the end, which is the same place.
    positions = binary(BinaryOp::Remainder, positions, dim_like(positions, cache.dim(axis)));
  } else {
    require_between(node, starts, 0, cache.dim(axis) - update.dim(axis), "a write index");
  }
  return places_along(axis, positions, update.shape()).write(cache, update, Combiner::Replace);
}

Value reverse_sequence(Node& node) {
  const Value x = node.input(0);
  node.expect_rank_at_least(x, 2);
  const int64_t given = node.integer("time_axis", 0);
  if (given != 0 && given != 1) Node::reject("time_axis", "must be 0 or 1");
  const int time = static_cast<int>(given);
  const int batch = 1 - time;
  if (node.integer("batch_axis", 1) != batch)
    Node::reject("batch_axis", "must be 0 or 1, and not the time axis");
  const Value lengths = cast(node.input_of_rank(1, 1, kIndices), DType::I64);
  node.require(equal(lengths.dim(0), x.dim(batch)), Kind::ShapeMismatch,
               "there are {} sequence lengths for a batch of {}", lengths.dim(0), x.dim(batch));
  require_between(node, lengths, 0, x.dim(time), "a sequence length");
  const Value length = along_axis(lengths, batch, x.rank());
  const Value step = iota(node.graph(), x.shape(), time);
  return places_along(time, select(step < length, length - 1 - step, step), x.shape()).read(x);
}

// The results are always sorted, which `sorted` = 0 allows too.
Values top_k(Node& node) {
  const Value x = node.input(0, kNumbers);
  const int axis = node.axis("axis", -1, x.rank());
  const Dim k =
      node.opset() < 10 ? Dim(node.integer("k")) : node.dim_of(node.scalar_input(1, kIndices));
  node.require(at_least(k, 0) && at_most(k, x.dim(axis)), Kind::InvalidValue,
               "k is {}, but axis {} of {} has {} elements", k, axis, x, x.dim(axis));
  const int last = x.rank() - 1;
  const Values operands = {move_axis(widen(x), axis, last), size_operand(node.graph(), k)};
  const Value found = call_library(node.graph(), "top_k", operands,
                                   {attribute("largest", node.flag("largest", true))})[0];
  const Value indices = move_axis(found, last, axis);
  Axes follows = axis_range(0, x.rank());
  follows[axis] = kIndexed;
  return {gather(x, follows, {&indices, 1}, indices.shape()), indices};
}

// An operand, and the axis to choose along. Without the attribute, the operand is flattened.
std::pair<Value, int> choices_of(const Node& node) {
  const Value x = node.input(0);
  if (!node.has("axis")) return {flatten_all(x), 0};
  return {x, node.axis("axis", {}, x.rank())};
}

// As in ONNX Runtime, what a condition has beyond the length of the axis is ignored.
Value compress(Node& node) {
  const auto [x, axis] = choices_of(node);
  const Value condition = node.input_of_rank(1, 1, kBools);
  const Value used = slice(condition, 0, 0, min(condition.dim(0), x.dim(axis)));
  return take(x, flatten_all(call_library(node.graph(), "nonzero", {&used, 1})[0]), axis);
}

Values unique(Node& node) {
  const auto [x, axis] = choices_of(node);
  const Value items = move_axis(x, axis, 0);
  const Value rows = reshape(items, {items.dim(0), product(std::span(items.shape()).subspan(1))});
  const Values found = call_library(node.graph(), "unique_rows", {&rows, 1},
                                    {attribute("sorted", node.flag("sorted", true))});
  const Value firsts = flatten_all(slice(found[0], 0, 0, 1));
  const Value counts = flatten_all(slice(found[0], 0, 1, 1));
  return {take(x, firsts, axis), firsts, found[1], counts};
}

Value one_hot(Node& node) {
  const Value given = cast(node.input(0, kNumbers), DType::I64);
  const Dim depth = node.dim_of(node.scalar_input(1, kNumbers));
  node.require(at_least(depth, 1), Kind::InvalidValue, "the depth must be positive, but is {}",
               depth);
  const Value values = node.input_of_rank(2, 1);
  node.require(equal(values.dim(0), 2), Kind::ShapeMismatch,
               "the values must be two, for off and on, but are {}", values);
  const int axis = node.axis("axis", -1, given.rank() + 1);
  const Value hot = unsqueeze(select(given < 0, given + dim_like(given, depth), given), {axis});
  const Value classes = along_axis(iota(node.graph(), depth), axis, hot.rank());
  return select(is_equal(classes, hot), slice(values, 0, 1, 1), slice(values, 0, 0, 1));
}

}  // namespace

constexpr Family kIndexingOperators = {
    {"Compress", 9, 2, 2, compress},
    {"Gather", 1, 2, 2, gather_along_axis},
    {"GatherElements", 11, 2, 2, gather_elements},
    {"GatherND", 11, 2, 2, gather_nd},
    {"NonZero", 9, 1, 1, non_zero},
    {"OneHot", 9, 3, 3, one_hot},
    {"ReverseSequence", 10, 2, 2, reverse_sequence},
    {"Scatter", 9, 3, 3, scatter_elements},
    {"ScatterElements", 11, 3, 3, scatter_elements},
    {"ScatterND", 11, 3, 3, scatter_nd},
    {"TensorScatter", 24, 2, 3, tensor_scatter},
    {"TopK", 1, 1, 2, top_k},
    {"Unique", 11, 1, 1, unique},
};

}  // namespace onnxc::frontend

#include "ir/verify_types.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "ir/text/words.h"
#include "ir/walk.h"

namespace onnxc::inline ir {
namespace {

bool is_scalar(const Type& type, DType dtype) { return type == Type{.dtype = dtype}; }

bool same_kind(const Type& a, const Type& b) {
  return a.dtype == b.dtype && a.containers == b.containers;
}

// A visitor of operations.
class TypeRules {
 public:
  TypeRules(const Graph& graph, ValueId id, const std::function<bool(Dim, Dim)>& agree)
      : graph_(graph), id_(id), primitive_(graph.at(id)), type_(primitive_.type), agree_(agree) {}

  void operator()(const Input&) { takes(0); }
  void operator()(const Guard& op) {
    takes(0);
    check(op.message.texts.size() == op.message.values.size() + 1, "one more text than values");
  }

  void operator()(const Constant& op) {
    takes(0);
    check(type_ == Type{op.tensor.dtype(), to_shape(op.tensor.extents())}, "its tensor's type");
  }

  void operator()(const Iota&) {
    takes_tensors(0);
    check(type_.dtype == DType::I64 && rank() == 1, "the type i64[n]");
  }

  void operator()(const DimsAsValue& op) {
    takes_tensors(0);
    check(is_integer(type_.dtype) || type_.dtype == DType::Bool, "an integer or bool type");
    check(product(type_.shape) == std::ssize(op.elements), "one dimension for each element");
  }

  void operator()(const ValueAsDim&) {
    takes(1);
    check(is_scalar(operand(0), DType::I64) && type_ == operand(0), "an i64 scalar in and out");
  }

  void operator()(const Unary& op) {
    elementwise(1);
    keeps_dtype(0);
    check(op.op < UnaryOp::Round || is_float(type_.dtype), "a float type");
  }

  void operator()(const Binary&) {
    elementwise(2);
    keeps_dtype(0);
    keeps_dtype(1);
  }

  void operator()(const Compare&) {
    elementwise(2);
    check(type_.dtype == DType::Bool, "a bool result");
    check(operand(0).dtype == operand(1).dtype, "operands of one element type");
  }

  void operator()(const Select&) {
    elementwise(3);
    check(operand(0).dtype == DType::Bool, "a bool condition");
    keeps_dtype(1);
    keeps_dtype(2);
  }

  void operator()(const Cast&) { elementwise(1); }
  void operator()(const Bitcast&) {
    elementwise(1);
    check(bit_width(type_.dtype) == bit_width(operand(0).dtype), "types of one width");
  }

  void operator()(const Reshape&) {
    takes_tensors(1);
    keeps_dtype(0);
    check(agree_(product(operand(0).shape), product(type_.shape)),
          "as many elements as it is given");
  }

  void operator()(const Transpose& op) {
    keeps_rank_and_dtype(1);
    Axes identity(rank());
    std::iota(identity.begin(), identity.end(), 0);
    check(std::is_permutation(op.order.begin(), op.order.end(), identity.begin(), identity.end()),
          "a permutation of the axes");
    for (int axis = 0; axis < rank(); ++axis) has_dim(axis, operand(0).shape[op.order[axis]]);
  }

  void operator()(const Broadcast&) {
    keeps_rank_and_dtype(1);
    for (int axis = 0; axis < rank(); ++axis) {
      const Dim from = operand(0).shape[axis];
      check(agree_(from, 1) || agree_(from, type_.shape[axis]), "dimensions that are 1 or its own");
    }
  }

  void operator()(const Slice& op) {
    keeps_rank_and_dtype(1);
    check(std::ssize(op.starts) == rank() && std::ssize(op.steps) == rank(),
          "a start and a step for each axis");
    if (!at_least(product(type_.shape), 1).proved()) return;
    for (int axis = 0; axis < rank(); ++axis) {
      const Dim last = op.starts[axis] + ((type_.shape[axis] - 1) * op.steps[axis]);
      for (const Dim position : {op.starts[axis], last}) {
        check(may_hold(at_least(position, 0)) &&
                  may_hold(at_most(position + 1, operand(0).shape[axis])),
              "positions within its operand");
      }
    }
  }

  void operator()(const Pad& op) {
    keeps_rank_and_dtype(2);
    check(is_scalar(operand(1), type_.dtype), "a scalar to fill with");
    check(std::ssize(op.before) == rank(), "an offset for each axis");
    for (int axis = 0; axis < rank(); ++axis) {
      check(may_hold(at_least(op.before[axis], 0)) &&
                may_hold(at_most(op.before[axis] + operand(0).shape[axis], type_.shape[axis])),
            "room for its operand");
    }
  }

  void operator()(const Concat& op) {
    keeps_rank_and_dtype(std::max(count(), 1));
    check(is_axis(op.axis), "an axis within its rank");
    Dim total = 0;
    for (int i = 0; i < count(); ++i) {
      keeps_dtype(i);
      keeps_rank(i);
      total = total + operand(i).shape[op.axis];
      for (int axis = 0; axis < rank(); ++axis)
        if (axis != op.axis) has_dim(axis, operand(i).shape[axis]);
    }
    has_dim(op.axis, total);
  }

  void operator()(const Gather& op) { indexes(op.follows, 1); }
  void operator()(const Scatter& op) {
    indexes(op.follows, 2);
    keeps_dtype(1);
    reduces({});
  }

  void operator()(const Reduce& op) {
    keeps_rank_and_dtype(1);
    check(op.combiner != Combiner::Replace, "a combiner other than replace");
    check(std::adjacent_find(op.axes.begin(), op.axes.end(), std::greater_equal()) == op.axes.end(),
          "sorted axes");
    reduces(op.axes);
  }

  void operator()(const ArgReduce& op) {
    takes_tensors(1);
    check(op.combiner == Combiner::Min || op.combiner == Combiner::Max, "the combiner min or max");
    check(type_.dtype == DType::I64, "an i64 result");
    reduces({op.axis});
  }

  void operator()(const Scan& op) {
    keeps_rank_and_dtype(1);
    check(op.combiner != Combiner::Replace, "a combiner other than replace");
    check(is_axis(op.axis), "an axis within its rank");
    reduces({});
  }

  void operator()(const WindowReduce& op) {
    keeps_rank_and_dtype(1);
    check(op.combiner != Combiner::Replace, "a combiner other than replace");
    slides(op.window);
    has_dim(1, operand(0).shape[1]);
  }

  void operator()(const MatMul&) {
    contracts();
    check(rank() >= 2, "a rank of at least 2");
    const int rows = rank() - 2;
    const int columns = rank() - 1;
    for (int i = 0; i < 2; ++i)
      for (int axis = 0; axis < rows; ++axis) stretches(operand(i).shape[axis], type_.shape[axis]);
    has_dim(rows, operand(0).shape[rows]);
    has_dim(columns, operand(1).shape[columns]);
    check(agree_(operand(0).shape[columns], operand(1).shape[rows]), "equal inner dimensions");
  }

  void operator()(const Convolution& op) {
    contracts();
    slides(op.window);
    const Shape& weights = operand(1).shape;
    has_dim(1, weights[0]);
    check(op.groups >= 1 && agree_(operand(0).shape[1], weights[1] * op.groups) &&
              may_hold(divides(op.groups, weights[0])),
          "channels that fit its groups");
    for (int axis = 2; axis < rank(); ++axis)
      check(agree_(weights[axis], op.window.sizes[axis - 2]), "a window the size of its weights");
  }

  void operator()(const Result& op) {
    takes(1);
    check(op.index >= 0, "an index that is not negative");
    const Primitive& tuple = graph_.at(primitive_.operands[0]);
    const size_t position = op.index + (tuple.op() == Op::Loop ? 1 : 0);
    for (const RegionId region : regions_of(tuple)) {
      const std::vector<ValueId>& results = graph_.region(region).results;
      if (results.empty()) continue;
      check(position < results.size(), "an index that its region gives");
      check(same_kind(graph_.at(results[position]).type, type_), "the type that its region gives");
    }
  }

  void operator()(const If& op) {
    takes(1);
    check(is_scalar(operand(0), DType::Bool), "a bool scalar for its condition");
    const Region& a = graph_.region(op.then_region);
    const Region& b = graph_.region(op.else_region);
    check(a.inputs.empty() && b.inputs.empty(), "branches without inputs");
    check(a.results.empty() || b.results.empty() || a.results.size() == b.results.size(),
          "as many results from one branch as from the other");
  }

  void operator()(const Loop& op) {
    const Region& body = graph_.region(op.body);
    check(count() >= 2 && is_scalar(operand(0), DType::I64) && is_scalar(operand(1), DType::Bool),
          "an iteration limit and a condition");
    check(std::ssize(body.inputs) == count() - 1 && is_scalar(type_of(body.inputs[0]), DType::I64),
          "a body that takes the iteration and the carried values");
    for (int i = 2; i < count(); ++i)
      check(same_kind(type_of(body.inputs[i - 1]), operand(i)),
            "carried values of its body's types");
    if (body.results.empty()) return;
    check(body.results.size() >= body.inputs.size() &&
              is_scalar(type_of(body.results[0]), DType::Bool),
          "a body that gives a condition and the carried values");
    for (size_t i = 1; i < body.inputs.size(); ++i)
      check(same_kind(type_of(body.inputs[i]), type_of(body.results[i])),
            "a body that keeps types");
  }

  void operator()(const LibraryCall&) {}
  void operator()(const Deferred&) {}

 private:
  void check(bool holds, std::string_view rule) const { check_rule(graph_, id_, holds, rule); }
  static bool may_hold(const Condition& condition) { return !condition.disproved(); }
  const Type& type_of(ValueId id) const { return graph_.at(id).type; }
  const Type& operand(int index) const { return type_of(primitive_.operands[index]); }
  int count() const { return static_cast<int>(primitive_.operands.size()); }
  int rank() const { return static_cast<int>(type_.shape.size()); }
  bool is_axis(int axis) const { return axis >= 0 && axis < rank(); }

  void takes(int operands) const { check(count() == operands, "another number of operands"); }

  void takes_tensors(int operands) const {
    takes(operands);
    check(type_.is_ranked_tensor(), "a ranked tensor for its result");
    for (int i = 0; i < operands; ++i) check(operand(i).is_ranked_tensor(), "ranked operands");
  }

  void keeps_dtype(int i) const { check(operand(i).dtype == type_.dtype, "its operand's dtype"); }
  void keeps_rank(int i) const {
    check(std::ssize(operand(i).shape) == rank(), "its operand's rank");
  }

  void keeps_rank_and_dtype(int operands) const {
    takes_tensors(operands);
    keeps_dtype(0);
    keeps_rank(0);
  }

  void has_dim(int axis, Dim dim) const {
    if (!agree_(type_.shape[axis], dim))
      check(false, fmt::format("{} as dimension {}", to_string(dim), axis));
  }

  void stretches(Dim from, Dim to) const {
    check(from == 1 || agree_(from, to), "operands whose dimensions are its own or a plain 1");
  }

  void stretches(const Shape& from, const Shape& to) const {
    check(from.size() == to.size(), "operands of its own rank");
    for (size_t axis = 0; axis < from.size(); ++axis) stretches(from[axis], to[axis]);
  }

  void elementwise(int operands) const {
    takes_tensors(operands);
    for (int i = 0; i < operands; ++i) stretches(operand(i).shape, type_.shape);
  }

  // The result has the first operand's shape, but for 1 along `axes`.
  void reduces(const Axes& axes) const {
    keeps_rank(0);
    Shape shape = operand(0).shape;
    for (const int axis : axes) {
      check(is_axis(axis), "axes within its rank");
      shape[axis] = 1;
    }
    for (int axis = 0; axis < rank(); ++axis) has_dim(axis, shape[axis]);
  }

  void indexes(const Axes& follows, int first_index) const {
    takes_tensors(first_index +
                  static_cast<int>(std::count(follows.begin(), follows.end(), kIndexed)));
    keeps_dtype(0);
    const Shape& data = operand(0).shape;
    const Shape& positions = first_index == 1 ? type_.shape : operand(1).shape;
    check(follows.size() == data.size(), "an entry in `follows` for each axis of the data");
    for (size_t axis = 0; axis < data.size(); ++axis) {
      if (follows[axis] == kIndexed) continue;
      check(follows[axis] >= 0 && follows[axis] < std::ssize(positions) &&
                may_hold(at_most(positions[follows[axis]], data[axis])),
            "to follow only axes that are no longer than the data's");
    }
    for (int i = first_index; i < count(); ++i) {
      check(operand(i).dtype == DType::I32 || operand(i).dtype == DType::I64, "i32 or i64 indices");
      stretches(operand(i).shape, positions);
    }
  }

  void slides(const Window& window) const {
    const int spatial = rank() - 2;
    check(std::ssize(window.sizes) == spatial && std::ssize(window.strides) == spatial &&
              std::ssize(window.dilations) == spatial && std::ssize(window.before) == spatial,
          "a window over the axes after the first two");
    has_dim(0, operand(0).shape[0]);
  }

  void contracts() const {
    takes(2);
    keeps_rank(0);
    keeps_rank(1);
    const DType left = operand(0).dtype;
    const DType right = operand(1).dtype;
    const bool bytes = (left == DType::U8 || left == DType::I8) && right == DType::I8;
    const bool narrow = type_.dtype == DType::I32
                            ? bytes || (left == DType::I16 && right == left)
                            : type_.dtype == DType::F32 && left == DType::BF16 && right == left;
    check(narrow || (left == type_.dtype && right == left),
          "operands of its own type, or those of a dot product");
    check((is_float(type_.dtype) || is_integer(type_.dtype)) && bit_width(type_.dtype) >= 32,
          "numbers of 32 or 64 bits");
  }

  const Graph& graph_;
  ValueId id_;
  const Primitive& primitive_;
  const Type& type_;
  const std::function<bool(Dim, Dim)>& agree_;
};

}  // namespace

void check_rule(const Graph& graph, ValueId id, bool holds, std::string_view rule) {
  if (holds) return;
  const Primitive& primitive = graph.at(id);
  std::string text(text::keyword_of(primitive.operation));
  for (const ValueId operand : primitive.operands)
    text += ' ' + (operand >= 0 && operand < id ? to_string(graph.at(operand).type) : "?");
  const SourceNode node = graph.source_of(id);
  const std::string from = node.op_type.empty() ? "" : fmt::format(" of node '{}'", node.name);
  throw InternalError(printable(fmt::format("primitive {}{} ({} : {}) needs {}", id, from, text,
                                            to_string(primitive.type), rule)));
}

void verify_types(const Graph& graph, ValueId id, const std::function<bool(Dim, Dim)>& agree) {
  std::visit(TypeRules(graph, id, agree), graph.at(id).operation);
}

}  // namespace onnxc::inline ir

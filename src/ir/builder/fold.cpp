// Computes primitives on small tensors whose elements are known as dimensions.
#include <algorithm>

#include "ir/builder/emit.h"
#include "ir/dim/node.h"

namespace onnxc::inline ir::builder {
namespace {

using Position = std::vector<int64_t>;
using Element = std::optional<Dim>;

// The types in which shapes are computed.
bool is_shape_type(DType dtype) {
  return dtype == DType::I64 || dtype == DType::I32 || dtype == DType::Bool;
}

Dim wrapped(Dim dim, DType dtype) {
  return dtype == DType::I32 && dim.is_constant() ? static_cast<int32_t>(dim.constant()) : dim;
}

bool can_overflow(const Operation& operation) {
  return std::holds_alternative<Binary>(operation) || std::holds_alternative<Unary>(operation) ||
         std::holds_alternative<Reduce>(operation) || std::holds_alternative<Cast>(operation);
}

Dim truth(const Condition& condition) { return choose(condition, 1, 0); }

// Tensors wrap where dimensions saturate.
Element ring_operation(BinaryOp op, Dim a, Dim b) {
  const auto apply = [op](auto x, auto y) {
    if (op == BinaryOp::Multiply) return x * y;
    return op == BinaryOp::Add ? x + y : x - y;
  };
  if (a.is_constant() && b.is_constant())
    return static_cast<int64_t>(
        apply(static_cast<uint64_t>(a.constant()), static_cast<uint64_t>(b.constant())));
  return dims::is_wild(a) || dims::is_wild(b) ? Element() : apply(a, b);
}

// Tensors cut towards zero where dimensions round down.
Element quotient(Dim a, Dim b) {
  if (b == -1) return ring_operation(BinaryOp::Multiply, a, b);
  if (a.is_constant() && b.is_constant()) return b == 0 ? 0 : a.constant() / b.constant();
  if (dims::is_wild(a) || dims::is_wild(b) || b.range().min < 0) return std::nullopt;
  return max(a, 0) / b - max(-a, 0) / b;
}

Element remainder(Dim a, Dim b) {
  if (b == 0) return 0;
  const Element whole = b.is_constant() || b.range().min > 0 ? quotient(a, b) : std::nullopt;
  const Element taken = whole ? ring_operation(BinaryOp::Multiply, *whole, b) : std::nullopt;
  return taken ? ring_operation(BinaryOp::Subtract, a, *taken) : std::nullopt;
}

Element fold_binary(BinaryOp op, Dim a, Dim b, DType dtype) {
  const bool logical = dtype == DType::Bool;
  switch (op) {
    case BinaryOp::Add:
    case BinaryOp::Subtract:
    case BinaryOp::Multiply:
      return ring_operation(op, a, b);
    case BinaryOp::Divide:
      return quotient(a, b);
    case BinaryOp::Remainder:
      return remainder(a, b);
    case BinaryOp::Min:
      return min(a, b);
    case BinaryOp::Max:
      return max(a, b);
    case BinaryOp::And:
      return logical ? min(a, b) : Element();
    case BinaryOp::Or:
      return logical ? max(a, b) : Element();
    case BinaryOp::Xor:
      return logical ? truth(!equal(a, b)) : Element();
    case BinaryOp::Power:
    case BinaryOp::ShiftLeft:
    case BinaryOp::ShiftRight:
      break;
  }
  return std::nullopt;
}

struct KnownTensor {
  Extents extents;
  std::vector<Dim> elements;

  Element at(const Position& position) const {
    int64_t index = 0;
    for (size_t axis = 0; axis < extents.size(); ++axis) {
      if (position[axis] < 0 || position[axis] >= extents[axis]) return std::nullopt;
      index = (index * extents[axis]) + position[axis];
    }
    return elements[index];
  }

  Element broadcast_at(Position position) const {
    for (size_t axis = 0; axis < extents.size(); ++axis) {
      if (extents[axis] == 1) position[axis] = 0;
    }
    return at(position);
  }
};

Position position_of(int64_t index, const Extents& extents) {
  Position position(extents.size());
  for (size_t axis = extents.size(); axis-- > 0; index /= extents[axis])
    position[axis] = index % extents[axis];
  return position;
}

// Gives one element of an operation's result.
struct ElementFolder {
  const std::vector<KnownTensor>& operands;
  DType dtype;
  int64_t index;
  Position position;

  Dim operand(int number) const { return operands[number].broadcast_at(position).value(); }

  template <class Other>
  Element operator()(const Other&) const {
    return std::nullopt;
  }

  Element operator()(const Iota&) const { return index; }

  Element operator()(const Unary& unary) const {
    const Dim x = operand(0);
    if (unary.op == UnaryOp::Not)
      return ring_operation(BinaryOp::Subtract, dtype == DType::Bool ? 1 : -1, x);
    if (unary.op == UnaryOp::Sign) return min(max(x, -1), 1);
    const Element negated = ring_operation(BinaryOp::Subtract, 0, x);
    if (unary.op == UnaryOp::Negate) return negated;
    return unary.op == UnaryOp::Abs && negated ? max(x, *negated) : Element();
  }

  Element operator()(const Binary& binary) const {
    return fold_binary(binary.op, operand(0), operand(1), dtype);
  }

  Element operator()(const Compare& compare) const {
    switch (compare.op) {
      case CompareOp::Equal:
        return truth(equal(operand(0), operand(1)));
      case CompareOp::NotEqual:
        return truth(!equal(operand(0), operand(1)));
      case CompareOp::Less:
        return truth(!at_least(operand(0), operand(1)));
      case CompareOp::LessOrEqual:
        return truth(at_most(operand(0), operand(1)));
    }
    ONNXC_UNREACHABLE();
  }

  Element operator()(const Select&) const {
    return choose(at_least(operand(0), 1), operand(1), operand(2));
  }

  Element operator()(const Cast&) const {
    return dtype == DType::Bool ? truth(!equal(operand(0), 0)) : operand(0);
  }

  Element operator()(const Reshape&) const {
    const std::vector<Dim>& elements = operands[0].elements;
    return index < std::ssize(elements) ? elements[index] : Element();
  }

  Element operator()(const Broadcast&) const { return operands[0].broadcast_at(position); }

  Element operator()(const Transpose& transpose) const {
    Position source(position.size());
    for (size_t axis = 0; axis < source.size(); ++axis)
      source[transpose.order[axis]] = position[axis];
    return operands[0].at(source);
  }

  Element operator()(const Slice& slice) const {
    Position source;
    for (size_t axis = 0; axis < position.size(); ++axis) {
      const Dim place = slice.starts[axis] + slice.steps[axis] * position[axis];
      if (!place.is_constant()) return std::nullopt;
      source.push_back(place.constant());
    }
    return operands[0].at(source);
  }

  Element operator()(const Pad& pad) const {
    Position source = position;
    for (size_t axis = 0; axis < source.size(); ++axis) {
      if (!pad.before[axis].is_constant()) return std::nullopt;
      source[axis] -= pad.before[axis].constant();
    }
    return operands[0].at(source).value_or(operands[1].elements[0]);
  }

  Element operator()(const Concat& concat) const {
    Position source = position;
    for (const KnownTensor& part : operands) {
      if (const Element element = part.at(source)) return element;
      source[concat.axis] -= part.extents[concat.axis];
    }
    return std::nullopt;
  }

  Element operator()(const Gather& gather) const {
    Position source;
    int next_index = 1;
    for (const int follows : gather.follows) {
      const Dim place = follows == kIndexed ? operand(next_index++) : position[follows];
      if (!place.is_constant()) return std::nullopt;
      const int64_t extent = operands[0].extents[source.size()];
      source.push_back(place.constant() + (place.constant() < 0 ? extent : 0));
    }
    return operands[0].at(source);
  }

  Element operator()(const Reduce& reduce) const {
    const KnownTensor& x = operands[0];
    Element total;
    for (int64_t i = 0; i < std::ssize(x.elements); ++i) {
      Position target = position_of(i, x.extents);
      for (const int axis : reduce.axes) target[axis] = 0;
      if (target != position) continue;
      total = total ? fold_binary(binary_op(reduce.combiner), *total, x.elements[i], dtype)
                    : x.elements[i];
      if (!total) return std::nullopt;
    }
    if (!total && reduce.combiner == Combiner::Add) return 0;
    return !total && reduce.combiner == Combiner::Multiply ? 1 : total;
  }
};

}  // namespace

std::optional<std::vector<Dim>> fold(const Operation& operation, std::span<const Value> operands,
                                     const Type& type) {
  if (!is_shape_type(type.dtype) || !type.is_static()) return std::nullopt;
  const int64_t count = product(type.shape).constant();
  if (count > kMaxFoldedElements) return std::nullopt;
  const auto are_secured = [&](const std::vector<Dim>& elements) {
    return std::all_of(elements.begin(), elements.end(), [&](Dim element) {
      return secure_integer(operands[0].graph(), element, type.dtype);
    });
  };
  if (std::holds_alternative<Cast>(operation) && is_float(operands[0].dtype())) {
    auto whole = type.dtype == DType::Bool ? std::nullopt : truncated_dims(operands[0]);
    return whole && are_secured(*whole) ? whole : std::nullopt;
  }

  std::vector<KnownTensor> known;
  for (const Value operand : operands) {
    std::optional<std::vector<Dim>> elements = known_dims(operand);
    if (!elements) return std::nullopt;
    known.push_back({operand.type().extents(), std::move(*elements)});
  }
  const Extents extents = type.extents();
  std::vector<Dim> result;
  for (int64_t index = 0; index < count; ++index) {
    const Element element =
        std::visit(ElementFolder{known, type.dtype, index, position_of(index, extents)}, operation);
    if (!element) return std::nullopt;
    result.push_back(wrapped(*element, type.dtype));
  }
  if (can_overflow(operation) && !are_secured(result)) return std::nullopt;
  return result;
}

}  // namespace onnxc::inline ir::builder

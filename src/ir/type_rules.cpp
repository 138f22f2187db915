#include "ir/type_rules.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "ir/type_checks.h"
#include "ir/walk.h"

namespace onnxc::inline ir {
namespace {

using builder::check_dtype;
using builder::check_same_dtype;

// A visitor of operations.
struct TypeRules : TypeChecks {
  // ---- Sources

  Type operator()(const Input&) const {
    takes(0);
    return declared();
  }

  Type operator()(const Constant& op) const {
    takes(0);
    return {op.tensor.dtype(), to_shape(op.tensor.extents())};
  }

  Type operator()(const Iota&) const {
    takes(0);
    needs(given(hint.shape).size() == 1, "a shape of rank 1");
    return {DType::I64, as_extents(*hint.shape)};
  }

  Type operator()(const DimsAsValue& op) const {
    takes(0);
    const Dim size = std::ssize(op.elements);
    Type result = {hint.dtype.value_or(DType::I64), hint.shape.value_or(Shape{size})};
    needs(is_bits(result.dtype), "an integer or bool type");
    needs(product(result.shape) == size, "one dimension for each element");
    return result;
  }

  Type operator()(const ValueAsDim&) const {
    takes(1);
    needs(declared() == type(0) && is_scalar(type(0), DType::I64), "an i64 scalar in and out");
    return type(0);
  }

  // ---- Element-wise

  Type operator()(const Unary& op) const {
    takes(1);
    if (op.op == UnaryOp::Not) holds(0, is_bits(dtype(0)), "integers or bools");
    if (op.op > UnaryOp::Round) holds(0, is_float(dtype(0)), "floats");
    if (op.op != UnaryOp::Not) holds(0, is_number(dtype(0)), "numbers");
    return elementwise(dtype(0));
  }

  Type operator()(const Binary& op) const {
    takes(2);
    check_same_dtype(type(0), type(1));
    if (op.op <= BinaryOp::Power) {
      holds(0, is_number(dtype(0)), "numbers");
    } else if (op.op <= BinaryOp::Max) {
      holds(0, is_real(dtype(0)), "numbers or bools");
    } else if (op.op <= BinaryOp::Xor) {
      holds(0, is_bits(dtype(0)), "integers or bools");
    } else {
      holds(0, is_integer(dtype(0)), "integers");
    }
    return elementwise(dtype(0));
  }

  Type operator()(const Compare& op) const {
    takes(2);
    check_same_dtype(type(0), type(1));
    const bool orders = op.op == CompareOp::Less || op.op == CompareOp::LessOrEqual;
    holds(0, is_real(dtype(0)) || (!orders && dtype(0) == DType::String), "numbers or bools");
    return elementwise(DType::Bool);
  }

  Type operator()(const Select&) const {
    takes(3);
    holds(0, dtype(0) == DType::Bool, "bools");
    check_same_dtype(type(1), type(2));
    return elementwise(dtype(1));
  }

  Type operator()(const Cast&) const {
    takes(1);
    for (const DType end : {dtype(0), given(hint.dtype)}) {
      if (!is_real(end) && end != DType::String)
        throw Error(Kind::TypeMismatch,
                    fmt::format("cannot cast {} to {}", to_string(type(0)), name_of(*hint.dtype)));
    }
    return elementwise(*hint.dtype);
  }

  Type operator()(const Bitcast&) const {
    takes(1);
    if (bit_width(dtype(0)) != bit_width(given(hint.dtype)) || dtype(0) == DType::String)
      throw Error(Kind::TypeMismatch, fmt::format("cannot take the bits of {} as {}",
                                                  to_string(type(0)), name_of(*hint.dtype)));
    return elementwise(*hint.dtype);
  }

  Type operator()(const Quantize&) const {
    takes(count() > 2 ? 3 : 2);
    holds(0, dtype(0) == DType::F32 || dtype(0) == DType::F64, "f32 or f64");
    for (int i = 1; i < count(); ++i) check_same_dtype(type(0), type(i));
    const DType to = given(hint.dtype);
    needs(is_number(to) && bit_width(to) <= (is_float(to) ? 8 : 16), "a narrow result");
    return elementwise(to);
  }

  Type operator()(const Dequantize&) const {
    takes(count() > 2 ? 3 : 2);
    holds(0, is_number(dtype(0)), "numbers");
    holds(1, dtype(1) == DType::F32 || dtype(1) == DType::I32, "f32 or i32");
    check_same_dtype(type(1), type(count() - 1));
    return elementwise(dtype(1));
  }

  // ---- Views and indexing

  Type operator()(const Reshape&) const {
    takes(1);
    const Shape& to = as_extents(given(hint.shape));
    if (checks_dims()) {
      const Dim before = product(shape(0));
      const Dim after = product(to);
      require(equal(before, after), "cannot reshape {} to {}\nthey have {} and {} elements",
              {type(0), to, before, after});
    }
    return {dtype(0), to};
  }

  Type operator()(const Transpose& op) const {
    takes(1);
    Axes identity(rank(0));
    std::iota(identity.begin(), identity.end(), 0);
    needs(std::ranges::is_permutation(op.order, identity), "a permutation of the axes");
    Type result = {dtype(0)};
    for (const int axis : op.order) result.shape.push_back(type(0).shape[axis]);
    return result;
  }

  Type operator()(const Broadcast&) const {
    const Shape& to = resized(1);
    for (int axis = 0; verified && axis < rank(0); ++axis) {
      const Dim from = type(0).shape[axis];
      needs(agree(from, 1) || agree(from, to[axis]), "dimensions that are 1 or its own");
    }
    return {dtype(0), to};
  }

  Type operator()(const Slice& op) const {
    const Shape& to = resized(1);
    needs(op.starts.size() == to.size() && op.steps.size() == to.size(),
          "a start and a step for each axis");
    const bool reads = verified && at_least(product(to), 1).proved();
    for (int axis = 0; reads && axis < rank(0); ++axis) {
      for (const Dim place : {op.starts[axis], op.starts[axis] + (to[axis] - 1) * op.steps[axis]})
        needs(may_fit(place, 1, type(0).shape[axis]), "positions within its operand");
    }
    return {dtype(0), to};
  }

  Type operator()(const Pad& op) const {
    const Shape& to = resized(2);
    needs(is_scalar(type(1), dtype(0)), "a scalar to fill with");
    needs(op.before.size() == to.size(), "an offset for each axis");
    for (int axis = 0; verified && axis < rank(0); ++axis)
      needs(may_fit(op.before[axis], type(0).shape[axis], to[axis]), "room for its operand");
    return {dtype(0), to};
  }

  Type operator()(const Concat& op) const {
    takes(std::max(count(), 1));
    Shape joined = without({op.axis}, 0);
    for (int i = 0; i < count(); ++i) {
      check_same_dtype(type(0), type(i));
      if (rank(i) != rank(0))
        refuse("cannot concatenate {} and {}, whose ranks differ", {type(0), type(i)});
      const Shape part = shape(i);
      joined[op.axis] = joined[op.axis] + part[op.axis];
      for (int axis = 0; checks_dims() && axis < rank(0); ++axis) {
        if (axis == op.axis || part[axis] == joined[axis]) continue;
        require(equal(joined[axis], part[axis]),
                "cannot concatenate {} and {} along axis {}\nalong axis {} they have {} and {}",
                {type(0), type(i), Dim(op.axis), Dim(axis), joined[axis], part[axis]});
      }
    }
    return {dtype(0), joined};
  }

  Type operator()(const Gather& op) const {
    takes(1 + static_cast<int>(std::ranges::count(op.follows, kIndexed)));
    indexes(op.follows, 1, as_extents(given(hint.shape)));
    return {dtype(0), *hint.shape};
  }

  Type operator()(const Scatter& op) const {
    takes(2 + static_cast<int>(std::ranges::count(op.follows, kIndexed)));
    check_same_dtype(type(0), type(1));
    if (op.combiner != Combiner::Replace) combines(op.combiner);
    indexes(op.follows, 2, shape(1));
    return type(0);
  }

  // ---- Reductions and contractions

  Type operator()(const Reduce& op) const {
    takes(1);
    combines(op.combiner);
    needs(std::ranges::adjacent_find(op.axes, std::greater_equal()) == op.axes.end(),
          "sorted axes");
    return {dtype(0), without(op.axes)};
  }

  Type operator()(const ArgReduce& op) const {
    takes(1);
    needs(op.combiner == Combiner::Min || op.combiner == Combiner::Max, "the combiner min or max");
    combines(op.combiner);
    const Shape to = without({op.axis});
    if (checks_dims())
      require(at_least(shape(0)[op.axis], 1) || at_most(product(to), 0),
              "axis {} of {} is empty, so it has no extreme", {Dim(op.axis), type(0)});
    return {DType::I64, to};
  }

  Type operator()(const Scan& op) const {
    takes(1);
    combines(op.combiner);
    needs(op.axis >= 0 && op.axis < rank(0), "an axis within its rank");
    return type(0);
  }

  Type operator()(const WindowReduce& op) const {
    takes(1);
    combines(op.combiner);
    return {dtype(0), slides(op.window)};
  }

  Type operator()(const MatMul& op) const {
    takes(2);
    needs(rank(0) >= 2 && rank(1) == rank(0), "operands of one rank, of at least 2");
    const int batch = rank(0) - 2;
    const Dim depth = type(0).shape.back();
    equals(depth, type(1).shape[batch], "equal inner dimensions");
    if (op.compute == ComputeType::Int8Blocks)
      needs(dtype(0) == DType::F32 && divides(kInt8Block, depth).proved(), "whole blocks of f32");
    if (op.compute == ComputeType::Int8Rows || op.compute == ComputeType::Int7Rows)
      needs(dtype(0) == DType::F32, "f32 operands to round to bytes");
    Shape to = spanned(batch);
    to.insert(to.end(), {type(0).shape[batch], type(1).shape.back()});
    for (int i = 0; verified && i < 2; ++i)
      stretches({type(i).shape.begin(), type(i).shape.end() - 2}, {to.begin(), to.end() - 2});
    return {contracts(op.compute), to};
  }

  Type operator()(const Convolution& op) const {
    takes(std::clamp(count(), 2, 3));
    const bool has_grouped_bytes =
        op.groups > 1 && (dtype(0) == DType::U8 || dtype(0) == DType::I8);
    needs(count() == 2 || (has_grouped_bytes && is_scalar(type(2), dtype(0))),
          "groups of bytes, and a byte to pad them with");
    needs(op.compute != ComputeType::Int8Blocks && op.compute != ComputeType::Int8Rows &&
              op.compute != ComputeType::Int7Rows,
          "another compute type");
    Shape to = slides(op.window);
    if (op.groups < 1)
      throw Error(Kind::InvalidAttribute,
                  fmt::format("the number of groups is {}, but must be positive", op.groups));
    const std::string problem = "cannot convolve {} with filters {}";
    if (rank(1) != rank(0)) refuse(problem + ", whose rank differs", {type(0), type(1)});
    const Shape filters = shape(1);
    const Dim channels = std::exchange(to[1], filters[0]);
    if (!checks_dims()) return {contracts(op.compute, has_grouped_bytes), to};
    const Dim groups = op.groups;
    require(equal(channels, filters[1] * groups),
            problem + "\nthe input has {} channels, and the filters take {} " +
                "({} for each group, of {})",
            {type(0), type(1), channels, filters[1] * groups, filters[1], groups});
    require(divides(groups, filters[0]), problem + "\n{} filters do not divide into {} groups",
            {type(0), type(1), filters[0], groups});
    for (size_t axis = 0; axis < op.window.sizes.size(); ++axis)
      require(equal(filters[axis + 2], op.window.sizes[axis]),
              "the filters {} do not have the kernel's shape, {}", {type(1), op.window.sizes});
    return {contracts(op.compute, has_grouped_bytes), to};
  }

  // ---- Control and wholes

  Type operator()(const Guard& op) const {
    takes(0);
    needs(op.message.texts.size() == op.message.values.size() + 1, "one more text than values");
    return {};
  }

  Type operator()(const Result& op) const {
    takes_values(1);
    needs(op.index >= 0, "an index that is not negative");
    const Primitive& tuple = graph.at(operands[0]);
    const size_t position = op.index + (tuple.op() == Op::Loop ? 1 : 0);
    for (const RegionId region : regions_of(tuple)) {
      const std::vector<ValueId>& results = graph.region(region).results;
      if (results.empty()) continue;
      needs(position < results.size(), "an index that its region gives");
      check_same_kind(type_of(results[position]), declared());
    }
    return declared();
  }

  Type operator()(const If& op) const {
    takes(1);
    needs(is_scalar(type(0), DType::Bool), "a bool scalar for its condition");
    const Region& a = graph.region(op.then_region);
    const Region& b = graph.region(op.else_region);
    needs(a.inputs.empty() && b.inputs.empty(), "branches without inputs");
    if (!a.results.empty() && !b.results.empty() && a.results.size() != b.results.size())
      throw Error(Kind::InvalidGraph, fmt::format("one branch gives {} results, and the other {}",
                                                  a.results.size(), b.results.size()));
    return {};
  }

  Type operator()(const Loop& op) const {
    needs(count() >= 2 && is_scalar(type(0), DType::I64) && is_scalar(type(1), DType::Bool),
          "an iteration limit and a condition");
    const Region& body = graph.region(op.body);
    const bool fails = body.results.empty();
    if (std::ssize(body.inputs) != count() - 1 ||
        (!fails && body.results.size() < body.inputs.size()))
      throw Error(Kind::InvalidGraph,
                  fmt::format("the body of a loop does not take and give its {} carried values",
                              count() - 2));
    for (int i = 1; i + 1 < count(); ++i) {
      check_same_kind(type_of(body.inputs[i]), type(i + 1));
      if (!fails) check_same_kind(type_of(body.inputs[i]), type_of(body.results[i]));
    }
    needs(is_scalar(type_of(body.inputs[0]), DType::I64), "a body that takes the iteration");
    if (fails) return {};
    const Type& condition = type_of(body.results[0]);
    check_dtype(condition.dtype == DType::Bool, condition, "bool");
    needs(!verified || is_scalar(condition, DType::Bool), "a body that gives a scalar condition");
    return {};
  }

  Type operator()(const LibraryCall&) const { return {}; }
  Type operator()(const Deferred&) const { return {}; }

  Type operator()(const Composite& op) const {
    const Region& body = graph.region(op.body);
    takes(static_cast<int>(body.inputs.size()));
    needs(body.results.size() == 1, "a body with one result");
    for (int i = 0; i < count(); ++i) {
      const Type& taken = type_of(body.inputs[i]);
      constexpr std::string_view kRule = "a body that takes its operands";
      needs(taken.dtype == dtype(i) && std::ssize(taken.shape) == rank(i), kRule);
      for (int axis = 0; axis < rank(i); ++axis)
        equals(taken.shape[axis], type(i).shape[axis], kRule);
    }
    return type_of(body.results[0]);
  }
};

Type apply_naming_operation(TypeChecks checks, const Operation& operation) {
  try {
    return apply_rule(std::move(checks), operation);
  } catch (const InternalError& broken) {
    throw InternalError(fmt::format("{}: {}", keyword_of(operation), broken.what()));
  }
}

}  // namespace

Type apply_rule(TypeChecks checks, const Operation& operation) {
  return std::visit(TypeRules{std::move(checks)}, operation);
}

Type infer_type(const Graph& graph, const Operation& operation, const std::vector<Value>& operands,
                const TypeHint& hint) {
  return apply_naming_operation({graph, graph.ids_of(operands), hint}, operation);
}

Value add_inferred(Operation operation, const std::vector<Value>& operands, const TypeHint& hint) {
  Graph& graph = operands.at(0).graph();
  Type type = infer_type(graph, operation, operands, hint);
  return graph.add(std::move(operation), operands, std::move(type));
}

Type guard_type(Graph& graph, const Operation& operation, const std::vector<Value>& operands,
                const TypeHint& hint) {
  return apply_naming_operation({graph, graph.ids_of(operands), hint, &graph}, operation);
}

}  // namespace onnxc::inline ir

// For values that are rounded by a range that a run finds, and the norms that give them.
#include <algorithm>
#include <vector>

#include "opt/passes/quantise_rules.h"

namespace onnxc::opt::rules {

// The extreme of a whole tensor or image is that of its rows' extremes. Threads share the rows, and
// a norm finds their extremes as it writes them.
//
//   reduce x max [0,1,2]   ->   reduce (reduce x max [2]) max [0,1]
std::optional<Value> find_range_by_rows(Value value, const RewriteContext&) {
  constexpr int64_t kShortestRow = 128;
  const auto* reduce = value.as<Reduce>();
  if (reduce == nullptr || value.dtype() != DType::F32 || value.is_constant() ||
      (reduce->combiner != Combiner::Min && reduce->combiner != Combiner::Max))
    return std::nullopt;
  const Value x = value.operand(0);
  if (x.rank() < 2 || is_small(x.type()) ||
      (reduce->axes != axes_from(0, x) && reduce->axes != axes_from(1, x)))
    return std::nullopt;
  // An image's row is one run of memory if its channels come last, as convolutions write them.
  Axes row = {x.rank() - 1};
  if (x.rank() > 3) row.insert(row.begin(), 1);
  Axes rest = reduce->axes;
  std::erase_if(rest, [&](int axis) { return std::ranges::count(row, axis) != 0; });
  const auto size_of = [&](const Axes& axes) {
    Dim size = 1;
    for (const int axis : axes) size = size * x.dim(axis);
    return size;
  };
  if (size_of(rest) == 1 || size_of(row).range().max < kShortestRow) return std::nullopt;
  return make(value, Reduce{reduce->combiner, rest},
              {make(value, Reduce{reduce->combiner, row}, {x})});
}

// DynamicQuantizeLinear gives scalars. Without the reshapes, the kernel that finds them also does
// the work on them.
//
//   multiply (reshape scale []) c   ->   reshape (multiply scale c) []
std::optional<Value> hoist_scalar_work(Value value, const RewriteContext&) {
  if (!is_elementwise(value.op()) || !has_one_element(value)) return std::nullopt;
  std::vector<Value> operands = value.operands();
  const auto varies = [](Value operand) { return !operand.is_constant(); };
  if (std::ranges::count_if(operands, varies) != 1) return std::nullopt;
  Value& source = *std::ranges::find_if(operands, varies);
  while (source.op() == Op::Reshape) source = source.operand(0);
  const int rank = source.rank();
  if (rank == value.rank() || !is_elementwise(source.op())) return std::nullopt;
  for (Value& operand : operands) operand = reshaped(operand, Shape(rank, 1));
  return reshaped(remake(value, operands), value.shape());
}

// For a norm that is spelled with a division. The reciprocal of a square root is never denormal.
//
//   x / sqrt(variance + epsilon)   ->   x * (1 / sqrt(variance + epsilon))
std::optional<Value> multiply_by_inverse_deviation(Value value, const RewriteContext&) {
  Value x;
  Value root;
  const auto deviation = m::capture(root, m::unary(UnaryOp::Sqrt, m::add(m::any, m::constant)));
  if (!matches(value, m::of_type(DType::F32, m::divide(m::capture(x), deviation))) ||
      root.is_constant() || x.is_constant() || root.shape() == value.shape())
    return std::nullopt;
  return make(value, Binary{BinaryOp::Multiply},
              {x, make_binary(BinaryOp::Divide, make_number(root, 1), root)});
}

}  // namespace onnxc::opt::rules

#include "codegen/fusion/fusion.h"

#include <algorithm>

namespace onnxc::codegen {
namespace {

constexpr int kApproximationCost = 20;

bool is_narrow_float(DType dtype) { return dtype == DType::F16 || dtype == DType::BF16; }

bool all_continue(const Fusion& fusion, int outer, int inner) {
  const auto goes_on = [&](const auto& user) {
    const Shape& strides = user.access.strides;
    return strides.empty() || continues(fusion.extents, strides, outer, inner);
  };
  return std::ranges::all_of(fusion.terms, goes_on) && std::ranges::all_of(fusion.stores, goes_on);
}

}  // namespace

bool can_generate(DType dtype) {
  return dtype == DType::F32 || dtype == DType::F64 || is_narrow_float(dtype) ||
         dtype == DType::Bool || (is_integer(dtype) && bit_width(dtype) >= 8);
}

bool can_generate(const Operation& operation, DType operand, DType result) {
  // Narrow floats are f32 in registers, which would round these twice and change a NaN's bits.
  if (std::holds_alternative<Cast>(operation))
    return operand != DType::F64 || !is_narrow_float(result);
  if (std::holds_alternative<Bitcast>(operation))
    return !is_narrow_float(operand) && !is_narrow_float(result);
  using enum Op;
  constexpr Op kGenerated[] = {Iota, Unary,        Binary, Compare,    Select, Dequantize,
                               Pad,  Concat,       Gather, Scatter,    Reduce, ArgReduce,
                               Scan, WindowReduce, MatMul, Convolution};
  return is_view(op_of(operation)) || std::ranges::count(kGenerated, op_of(operation)) != 0;
}

bool can_generate(const Graph& graph, const Primitive& primitive) {
  const DType result = primitive.type.dtype;
  return can_generate(result) && std::ranges::all_of(primitive.operands, [&](ValueId id) {
           const DType operand = graph.at(id).type.dtype;
           return can_generate(operand) && can_generate(primitive.operation, operand, result);
         });
}

Dim extent_of(const Fusion& fusion, std::span<const int> axes) {
  Dim extent = 1;
  for (const int axis : axes) extent = extent * fusion.extents[axis];
  return extent;
}

Axes kept_axes(const Fusion& fusion) {
  Axes kept;
  for (int axis = 0; axis < std::ssize(fusion.extents); ++axis)
    if (std::count(fusion.reduced.begin(), fusion.reduced.end(), axis) == 0) kept.push_back(axis);
  return kept;
}

bool is_aligned(const Access& access, const Shape& extents, const Axes& run, int lanes) {
  for (int axis = 0; axis < std::ssize(extents); ++axis)
    if (extents[axis] != 1 && std::ranges::count(run, axis) == 0 &&
        access.strides[axis] % lanes != 0)
      return false;
  const auto is_whole = [&](const IndexedAxis& axis) { return axis.stride % lanes == 0; };
  return access.offset % lanes == 0 && std::ranges::all_of(access.indexed, is_whole);
}

bool changes_along(const Fusion& fusion, TermId term, int axis) {
  std::vector<bool> changes;
  for (const Term& each : fusion.terms) {
    changes.push_back(each.kind == Term::Kind::Anchor ||
                      (!each.access.strides.empty() && each.access.strides[axis] != 0) ||
                      std::ranges::any_of(each.operands, [&](TermId id) { return changes[id]; }));
  }
  return changes[term];
}

bool continues(const Shape& extents, const Shape& strides, int outer, int inner) {
  return strides[outer] == strides[inner] * extents[inner];
}

SplitAxes split_inner_run(const Fusion& fusion, const Axes& axes) {
  SplitAxes split = {.outer = axes};
  std::erase_if(split.outer, [&](int axis) { return fusion.extents[axis] == 1; });
  while (!split.outer.empty() &&
         (split.inner.empty() || all_continue(fusion, split.outer.back(), split.inner.front()))) {
    split.inner.insert(split.inner.begin(), split.outer.back());
    split.outer.pop_back();
  }
  return split;
}

int cost_of(const Term& term) {
  if (term.kind == Term::Kind::Literal || term.kind == Term::Kind::Anchor) return 0;
  if (!term.access.indexed.empty()) return kApproximationCost;
  if (const auto* unary = std::get_if<Unary>(&term.operation))
    return unary->op > UnaryOp::Sqrt ? kApproximationCost : 1;
  if (const auto* binary = std::get_if<Binary>(&term.operation))
    return binary->op == BinaryOp::Power || binary->op == BinaryOp::Remainder ? kApproximationCost
                                                                              : 1;
  return 1;
}

int cost_of(const Fusion& fusion) {
  int cost = static_cast<int>(fusion.stores.size());
  for (const Term& term : fusion.terms) cost += cost_of(term);
  return cost;
}

bool has_long_chain(const Fusion& fusion) {
  const auto gathers = [](const Term& term) { return !term.access.indexed.empty(); };
  return cost_of(fusion) >= kApproximationCost && std::ranges::none_of(fusion.terms, gathers);
}

}  // namespace onnxc::codegen

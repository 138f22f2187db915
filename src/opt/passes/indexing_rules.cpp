// Gathers and scatters at evenly spaced positions need no indices.
#include <algorithm>

#include "opt/passes/rules.h"
#include "opt/passes/simplify.h"

namespace onnxc::opt::rules {
namespace {

// A scatter may overwrite its data, which beats a copy where it changes less than this part of it.
constexpr int64_t kSmallestPartWorthCopying = 16;

// Positions start, start + step, ... along one axis.
struct Progression {
  Dim start;
  Dim step = 1;
};

std::optional<Progression> progression_in(const std::vector<int64_t>& indices, Dim extent) {
  if (indices.empty()) return std::nullopt;
  std::vector<Dim> positions;
  for (const int64_t index : indices) {
    const Dim position = index < 0 ? extent + index : Dim(index);
    if (!at_least(position, 0).proved() || !at_most(position, extent - 1).proved())
      return std::nullopt;
    positions.push_back(position);
  }
  const Dim step = positions.size() > 1 ? positions[1] - positions[0] : 1;
  if (!step.is_constant() || step == 0) return std::nullopt;
  for (size_t i = 1; i < positions.size(); ++i)
    if (positions[i] - positions[i - 1] != step) return std::nullopt;
  return Progression{positions[0], step};
}

// Only where every index is proved to be in range: one that is not must still fail the run.
std::optional<Progression> as_progression(Value indices, Dim extent) {
  const Value source = indices.op() == Op::Reshape ? indices.operand(0) : indices;
  if (source.op() == Op::Iota)
    return at_most(source.dim(0), extent).proved() ? std::optional(Progression{}) : std::nullopt;
  const std::optional<Tensor> tensor = small_constant(indices);
  return tensor ? progression_in(tensor->to_integers(), extent) : std::nullopt;
}

Value cut(Value x, const Shape& starts, const Shape& sizes) {
  return make(x, Slice{starts, Shape(x.rank(), 1)}, {x}, sizes);
}

// `data`, with `block` in place of what begins at `starts`.
Value overlay(Value data, Value block, Shape starts) {
  for (int axis = data.rank(); axis-- > 0;) {
    if (block.dim(axis) == data.dim(axis)) continue;
    const Dim start = starts[axis];
    const Dim end = start + block.dim(axis);
    Shape sizes = block.shape();
    std::vector<Value> parts;
    const auto keep = [&](Dim from, Dim to) {
      starts[axis] = from;
      sizes[axis] = to - from;
      if (sizes[axis] != 0) parts.push_back(cut(data, starts, sizes));
    };
    keep(0, start);
    parts.push_back(block);
    keep(end, data.dim(axis));
    starts[axis] = 0;
    block = make(block, Concat{axis}, parts);
  }
  return block;
}

}  // namespace

// A gather at evenly spaced positions along one axis is a slice.
std::optional<Value> gather_to_slice(Value value, const RewriteContext&) {
  const auto* gather = value.as<Gather>();
  if (gather == nullptr || value.operand_count() != 2) return std::nullopt;
  const Value data = value.operand(0);
  const Value indices = value.operand(1);
  const Axes varying = axes_where(indices.shape(), false);
  if (varying.size() > 1) return std::nullopt;

  // The result must lay the data's axes out in their order, and have no others.
  Axes walked;
  Shape sizes;
  for (const int follows : gather->follows) {
    const bool is_fixed = follows == kIndexed && varying.empty();
    const int axis = follows == kIndexed && !is_fixed ? varying.front() : follows;
    sizes.push_back(is_fixed ? 1 : value.dim(axis));
    if (sizes.back() != 1) walked.push_back(axis);
  }
  if (walked != axes_where(value.shape(), false)) return std::nullopt;

  const auto& follows = gather->follows;
  const auto indexed = static_cast<int>(std::ranges::find(follows, kIndexed) - follows.begin());
  const std::optional<Progression> positions = as_progression(indices, data.dim(indexed));
  if (!positions) return std::nullopt;
  Slice slice = {Shape(data.rank(), 0), Shape(data.rank(), 1)};
  slice.starts[indexed] = positions->start;
  slice.steps[indexed] = positions->step;
  return reshaped(make(value, std::move(slice), {data}, sizes), value.shape());
}

// Exporters write `x[a:b, c:d] = y` as a scatter with the indices of each element.
std::optional<Value> scatter_to_concat(Value value, const RewriteContext&) {
  const auto* scatter = value.as<Scatter>();
  if (scatter == nullptr || scatter->follows.empty() || scatter->follows.back() != kIndexed)
    return std::nullopt;
  const Value data = value.operand(0);
  const Value updates = value.operand(1);
  Axes walked;
  Shape starts;
  Shape sizes;
  int next_operand = 2;
  for (int axis = 0; axis < data.rank(); ++axis) {
    Axes along = {scatter->follows[axis]};
    starts.emplace_back(0);
    if (along.front() == kIndexed) {
      Value indices = value.operand(next_operand++);
      if (stretches_only_plain_ones(indices)) indices = indices.operand(0);
      along = axes_where(indices.shape(), false);
      const auto positions = as_progression(indices, data.dim(axis));
      if (along.size() > 1 || !positions || positions->step != 1) return std::nullopt;
      starts.back() = positions->start;
    }
    sizes.push_back(along.empty() ? 1 : updates.dim(along.front()));
    if (sizes.back() != 1) walked.push_back(along.front());
  }
  if (walked != axes_where(updates.shape(), false) ||
      at_least(product(sizes) * kSmallestPartWorthCopying, product(data.shape())).disproved())
    return std::nullopt;
  Value block = reshaped(updates, sizes);
  if (scatter->combiner != Combiner::Replace)
    block = make_binary(binary_op(scatter->combiner), cut(data, starts, sizes), block);
  return overlay(data, block, starts);
}

}  // namespace onnxc::opt::rules

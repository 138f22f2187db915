#include "opt/passes/attention_views.h"

#include <algorithm>
#include <map>
#include <optional>
#include <span>
#include <utility>

#include "opt/passes/rules.h"
#include "opt/passes/simplify.h"

namespace onnxc::opt {
namespace {

// A rule looks this far at most, which keeps a round linear.
constexpr size_t kMaxSteps = 64;
constexpr size_t kMaxOperandSteps = 8;
constexpr int kMaxMaskDepth = 3;

bool is_row_maximum(Value value) {
  const auto* reduce = value.as<Reduce>();
  return reduce != nullptr && reduce->combiner == Combiner::Max && value.dtype() == DType::F32 &&
         reduce->axes == Axes{value.rank() - 1};
}

Shape rows_of(const Shape& shape) { return {shape.begin(), shape.end() - 1}; }

Shape joined(Shape outer, const Shape& inner) {
  outer.insert(outer.end(), inner.begin(), inner.end());
  return outer;
}

Value view_as(Op op, Value x, const Shape& shape) {
  if (x.shape() == shape) return x;
  return op == Op::Reshape ? make(x, Reshape{}, {x}, shape) : make(x, Broadcast{}, {x}, shape);
}

// The fewest axes that both shapes can be split into.
std::optional<Shape> common_split(Shape a, Shape b) {
  if (a == b) return a;
  std::erase(a, Dim(1));
  std::erase(b, Dim(1));
  Shape split;
  while (!a.empty() && !b.empty()) {
    const auto is_factor = [](Dim part, Dim whole) {
      return part != 0 && (whole / part) * part == whole;
    };
    if (a.back() != b.back() && !is_factor(b.back(), a.back())) std::swap(a, b);
    if (a.back() != b.back() && !is_factor(b.back(), a.back())) return std::nullopt;
    split.insert(split.begin(), b.back());
    a.back() = a.back() == b.back() ? 1 : a.back() / b.back();
    if (a.back() == 1) a.pop_back();
    b.pop_back();
  }
  return a.empty() && b.empty() ? std::optional(split) : std::nullopt;
}

// What `shape`, which broadcasts against `from`, becomes if that is split into `to`.
std::optional<Shape> split_like(const Shape& shape, const Shape& from, const Shape& to) {
  const std::optional<std::vector<Axes>> parts = merged_axes(to, from);
  if (!parts) return std::nullopt;
  Shape split(to.size(), 1);
  for (size_t axis = 0; axis < shape.size(); ++axis)
    for (const int part : (*parts)[axis]) split[part] = shape[axis] == 1 ? 1 : to[part];
  return split;
}

// What it becomes if `from` is broadcast to `to`.
Shape stretch_like(Shape shape, const Shape& to) {
  for (size_t axis = 0; axis < shape.size(); ++axis)
    if (shape[axis] != 1) shape[axis] = to[axis];
  return shape;
}

// ---- Operands

bool would_take_epilogue(Value value) {
  return is_elementwise(value.op()) || is_contraction(value) || value.op() == Op::Reduce ||
         value.op() == Op::WindowReduce;
}

bool widens_halves(Value value) {
  return value.op() == Op::Cast && value.dtype() == DType::F32 && !value.is_constant() &&
         (value.operand(0).dtype() == DType::F16 || value.operand(0).dtype() == DType::BF16);
}

// For the cast of a result, which a new reshape has parted from its matmul.
std::optional<Value> hoist_unless_widening(Value value, const RewriteContext& context) {
  return widens_halves(value) ? std::nullopt : rules::hoist_above_views(value, context);
}

//   transpose (cast k)   ->   cast (transpose k),   if the cast would be a kernel of its own
Value below_its_views(Value operand, const RewriteContext& context) {
  std::vector<Value> views;
  const Value base = under_views(operand, &views);
  if (widens_halves(base)) {  // Its operand is cheaper to store, too.
    const Value halves = base.operand(0);
    return remake(base, {views.empty() ? below_its_views(halves, context) : replay(views, halves)});
  }
  const auto costs_no_copy = [&](Value view) {
    return context.use_count(view) == 1 && !stretches_only_plain_ones(view) &&
           (view.op() != Op::Reshape || merged_axes(view.shape(), view.operand(0).shape()));
  };
  if (views.empty() || base.is_constant() || !is_elementwise(base.op()) ||
      context.use_count(base) != 1 || !std::ranges::all_of(views, costs_no_copy))
    return operand;
  size_t count = 0;
  auto [members, sources] = cone_under(base, context, [&](Value member) {
    return is_elementwise(member.op()) && member.shape() == base.shape() &&
           ++count < kMaxOperandSteps;
  });
  std::vector<Value> tensors = sources;
  std::erase_if(tensors, [](Value x) { return !is_float(x.dtype()) || has_one_element(x); });
  if (tensors.size() != 1 || would_take_epilogue(under_views(tensors.front()))) return operand;

  std::map<ValueId, Value> moved;
  for (const Value source : sources) {
    moved[source.id()] = has_one_element(source)
                             ? view_as(Op::Reshape, source, Shape(operand.rank(), 1))
                             : replay(views, view_as(Op::Broadcast, source, base.shape()));
  }
  members.insert(members.begin(), base);
  for (auto member = members.rbegin(); member != members.rend(); ++member) {
    std::vector<Value> operands = member->operands();
    for (Value& each : operands) each = moved.at(each.id());
    moved[member->id()] = remake(*member, operands);
  }
  return moved.at(base.id());
}

// ---- From the scores to the weights

// The steps that lead from a matmul through a softmax to the first operand of `user`, in order.
std::vector<Value> steps_to_weights(Value user, const RewriteContext& context) {
  std::map<ValueId, bool> is_normalised = {{user.operand(0).id(), false}};  // On some way there.
  bool has_scores = false;
  // A later matmul may give a bias.
  const auto may_span_keys = [keys = user.operand(0).dim(-1)](Value value) {
    return !equal(value.dim(-1), keys).disproved();
  };
  size_t count = 0;
  const Cone cone = cone_under(user, context, [&](Value value) {
    if (has_scores || !is_normalised.contains(value.id()) || ++count > kMaxSteps ||
        value.rank() < 2 || value.primitive().region != user.primitive().region)
      return false;
    const bool normalised = is_normalised[value.id()];
    if (value.op() == Op::MatMul) return has_scores = normalised && may_span_keys(value);
    const auto* reduce = value.as<Reduce>();
    if (!is_elementwise(value.op()) && value.op() != Op::Reshape && value.op() != Op::Broadcast &&
        (reduce == nullptr || reduce->axes != Axes{value.rank() - 1}))
      return false;
    for (const ValueId operand : value.primitive().operands)
      is_normalised[operand] |= normalised || is_row_maximum(value);
    return true;
  });
  if (!has_scores) return {};
  std::vector<Value> steps = {cone.members.back()};
  const auto is_step = [&](Value value) { return std::ranges::count(steps, value) != 0; };
  for (auto next = cone.members.rbegin(); next != cone.members.rend(); ++next)
    if (std::ranges::any_of(next->operands(), is_step)) steps.push_back(*next);
  return std::ranges::any_of(steps, is_row_maximum) ? steps : std::vector<Value>();
}

// Rebuilds an attention in one shape. Its scores may first be broadcast, and then reshaped.
class Straightener {
 public:
  Straightener(Value product, std::vector<Value> steps)
      : product_(product), steps_(std::move(steps)), entry_(steps_.front().shape()) {
    for (const Value step : steps_)
      if (step.op() == Op::Broadcast) entry_ = step.shape();
  }

  std::optional<Value> run(const RewriteContext& context) {
    if (!sort_steps() || !choose_shape()) return std::nullopt;
    const Value scores = steps_.front();
    const Value queries = below_its_views(scores.operand(0), context);
    const Value keys = below_its_views(scores.operand(1), context);
    const Value values = below_its_views(product_.operand(1), context);
    if (queries == scores.operand(0) && keys == scores.operand(1) &&
        values == product_.operand(1) && !has_views())
      return std::nullopt;
    return rebuild(queries, keys, values);
  }

  // Queries that share their keys stay rows of one matrix.
  std::optional<Value> run_on_batches() {
    const Value scores = steps_.front();
    if (!has_views() || !sort_steps() || !choose_shape() || rows_.back() != scores.dim(-2) ||
        rows_.back() != product_.dim(-2))
      return std::nullopt;
    return rebuild(scores.operand(0), scores.operand(1), product_.operand(1));
  }

 private:
  enum class Place : uint8_t { Early, Reshaped, PerRow };  // Early ones may still be broadcast.

  bool has_views() const {
    return std::ranges::any_of(steps_, [](Value step) { return is_view(step.op()); });
  }

  Value rebuild(Value queries, Value keys, Value values) const {
    const Value scores = steps_.front();
    std::map<ValueId, Value> moved = {{scores.id(), moved_scores(queries, keys)}};
    for (const Value step : std::span(steps_).subspan(1)) {
      std::vector<Value> operands = step.operands();
      for (Value& operand : operands)
        operand = moved.contains(operand.id()) ? moved[operand.id()] : moved_source(operand, step);
      if (is_view(step.op())) {
        moved[step.id()] = operands.front();
      } else if (const auto* reduce = step.as<Reduce>()) {
        moved[step.id()] = make(step, Reduce{reduce->combiner, {operands[0].rank() - 1}}, operands);
      } else {
        moved[step.id()] = remake(step, operands);
      }
    }
    const Value weights = moved.at(steps_.back().id());
    const Value result = remake(product_, {weights, moved_matrices(values, product_.shape())});
    return view_as(Op::Reshape, result, product_.shape());
  }

  // False unless every step keeps each score by itself, and in its row.
  bool sort_steps() {
    const Value scores = steps_.front();
    if (scores.rank() != std::ssize(entry_) || stretch_like(scores.shape(), entry_) != entry_)
      return false;
    places_[scores.id()] = Place::Early;
    for (const Value step : std::span(steps_).subspan(1)) {
      const bool leaves = step.op() == Op::Reshape || step.op() == Op::Reduce;
      bool is_early = !leaves;
      bool is_per_row = true;
      for (const Value operand : step.operands()) {
        const auto found = places_.find(operand.id());
        if (found == places_.end()) continue;
        const Place from = found->second;
        is_early &= from == Place::Early;
        is_per_row &= from == Place::PerRow;
        if (from == Place::Early && leaves && operand.shape() != entry_) return false;
        if (from == Place::PerRow &&
            (!is_elementwise(step.op()) || rows_of(operand.shape()) != rows_of(step.shape())))
          return false;
        if (from != Place::PerRow && is_elementwise(step.op()) && operand.shape() != step.shape())
          return false;
      }
      if ((step.op() == Op::Broadcast && !is_early) || (is_per_row && step.shape().back() != 1))
        return false;
      const Place otherwise = is_early ? Place::Early : Place::Reshaped;
      places_[step.id()] = is_per_row || step.op() == Op::Reduce ? Place::PerRow : otherwise;
    }
    return places_.at(steps_.back().id()) == Place::Reshaped;
  }

  bool choose_shape() {
    std::vector<Shape> shapes = {entry_, steps_.back().shape()};
    for (const Value step : steps_)
      if (step.op() == Op::Reduce) shapes.push_back(step.operand(0).shape());
    std::optional<Shape> rows = rows_of(product_.shape());
    if (rows != rows_of(shapes[1])) return false;
    for (const Shape& shape : shapes)
      if (rows) rows = common_split(*rows, rows_of(shape));
    if (!rows) return false;
    // The keys must be the same along the last of these axes.
    if (rows->empty() || (rows->back() != 1 && (entry_.end()[-2] == 1 || product_.dim(-2) == 1)))
      rows->emplace_back(1);
    rows_ = *rows;
    return std::ranges::all_of(shapes, [&](const Shape& shape) {
      return shape.back() == entry_.back() && merged_axes(rows_, rows_of(shape));
    });
  }

  // The right operand of a matmul whose result has the rows of `result`.
  Value moved_matrices(Value x, const Shape& result) const {
    Shape batch = rows_of(x.shape());
    batch.back() = 1;
    const Shape split = split_like(batch, rows_of(result), rows_).value();
    return view_as(Op::Reshape, x, joined(rows_of(split), {x.dim(-2), x.dim(-1)}));
  }

  Value moved_scores(Value queries, Value keys) const {
    const Dim depth = queries.dim(-1);
    Shape key_shape = stretch_like(keys.shape(), entry_);
    key_shape.end()[-2] = keys.dim(-2);
    const Shape rows = stretch_like(rows_of(queries.shape()), entry_);
    const Shape split = split_like(rows, rows_of(entry_), rows_).value();
    queries = view_as(Op::Broadcast, queries, joined(rows, {depth}));
    return remake(steps_.front(),
                  {view_as(Op::Reshape, queries, joined(split, {depth})),
                   moved_matrices(view_as(Op::Broadcast, keys, key_shape), entry_)});
  }

  // What an element-wise step reads besides other steps. A mask is computed anew in the new shape,
  // where it can fuse.
  Value moved_source(Value x, Value step, int depth = 0) const {
    const Shape shape = joined(rows_, {entry_.back()});
    if (has_one_element(x)) return view_as(Op::Reshape, x, Shape(shape.size(), 1));
    const Place place = places_.at(step.id());
    Shape from = place == Place::Early ? entry_ : step.shape();
    if (place == Place::PerRow) from.back() = entry_.back();
    if (!merged_axes(shape, from))  // The keys are on several axes here, so this takes a copy.
      return view_as(Op::Reshape, view_as(Op::Broadcast, x, from), shape);
    if (is_elementwise(x.op()) && x.dtype() == DType::Bool && !x.is_constant() && x.dim(-1) != 1 &&
        depth < kMaxMaskDepth) {
      std::vector<Value> operands = x.operands();
      for (Value& operand : operands) operand = moved_source(operand, step, depth + 1);
      return remake(x, operands);
    }
    x = view_as(Op::Broadcast, x, stretch_like(x.shape(), from));
    return from == shape ? x : view_as(Op::Reshape, x, split_like(x.shape(), from, shape).value());
  }

  Value product_;
  std::vector<Value> steps_;
  Shape entry_;  // Of the scores, once they are broadcast.
  std::map<ValueId, Place> places_;
  Shape rows_;  // The new shape, but for the keys.
};

std::optional<Value> straighten(Value value, const RewriteContext& context) {
  if (value.op() != Op::MatMul || value.dtype() != DType::F32) return std::nullopt;
  std::vector<Value> steps = steps_to_weights(value, context);
  if (steps.empty()) return std::nullopt;
  return Straightener(value, std::move(steps)).run(context);
}

std::optional<Value> align_batches(Value value, const RewriteContext& context) {
  if (value.op() != Op::MatMul || value.dtype() != DType::F32) return std::nullopt;
  std::vector<Value> steps = steps_to_weights(value, context);
  if (steps.empty()) return std::nullopt;
  return Straightener(value, std::move(steps)).run_on_batches();
}

//   matmul v (transpose p)   ->   transpose (matmul p (transpose v))
std::optional<Value> put_weights_first(Value value, const RewriteContext& context) {
  if (value.op() != Op::MatMul || value.operand(1).op() != Op::Transpose) return std::nullopt;
  const Value turned = value.operand(1);
  Axes order = axes_from(0, value);
  std::swap(order.end()[-1], order.end()[-2]);
  if (turned.as<Transpose>()->order != order || context.use_count(turned) != 1 ||
      steps_to_weights(turned, context).empty())
    return std::nullopt;
  const auto turn = [&](Value x) { return make(x, Transpose{order}, {x}); };
  return turn(remake(value, {turned.operand(0), turn(value.operand(0))}));
}

// So that a matmul can write its heads in the order in which they are read.
//
//   [b,2,3,m,d] -reshape-> [b,6,m,d] -transpose-> [b,m,6,d] -reshape->   transposes five axes
std::optional<Value> transpose_before_merging(Value value, const RewriteContext& context) {
  Value x;
  Value middle;
  const auto moves = m::capture(middle, m::op(Op::Transpose, m::op(Op::Reshape, m::capture(x))));
  if (!matches(value, m::op(Op::Reshape, moves)) || !context.is_only_user(value, middle) ||
      !matches(x, m::either(m::op(Op::MatMul), m::cast(m::op(Op::MatMul)))))
    return std::nullopt;
  const auto groups = merged_axes(x.shape(), middle.operand(0).shape());
  if (!groups) return std::nullopt;
  Axes order = axes_where(x.shape(), true);
  for (const int axis : middle.as<Transpose>()->order)
    order.insert(order.end(), (*groups)[axis].begin(), (*groups)[axis].end());
  return remake(value, {make(middle, Transpose{order}, {x})});
}

}  // namespace

bool may_have_attention(Graph& graph) {
  return any_value(graph, is_row_maximum) && any_value(graph, m::op(Op::MatMul));
}

std::unique_ptr<Graph> straighten_attentions(const Graph& graph) {
  return rewrite(graph, {rules::drop_identity, rules::merge_views, hoist_unless_widening,
                         put_weights_first, straighten, transpose_before_merging});
}

std::unique_ptr<Graph> align_attention_batches(const Graph& graph) {
  return rewrite(graph, {rules::drop_identity, rules::merge_views, align_batches});
}

}  // namespace onnxc::opt

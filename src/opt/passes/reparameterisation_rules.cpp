// Structural reparameterisation: convolutions of one input that were trained side by side and are
// added, as in RepVGG, run as one.
#include <algorithm>
#include <functional>
#include <limits>
#include <utility>

#include "ir/builder.h"
#include "opt/passes/rules.h"
#include "opt/passes/simplify.h"

namespace onnxc::opt::rules {
namespace {

// A rule looks this far at most, which keeps a round linear.
constexpr size_t kMaxTerms = 16;
constexpr int kLongestWeightChain = 32;

// The terms of a sum, from left to right, through the additions that nothing else needs.
std::vector<Value> terms_of(Value sum, const RewriteContext& context) {
  std::vector<Value> terms;
  std::vector<Value> work = {sum.operand(1), sum.operand(0)};
  while (!work.empty()) {
    const Value term = work.back();
    work.pop_back();
    if (is_binary(term, BinaryOp::Add) && term.shape() == sum.shape() &&
        context.use_count(term) == 1 && terms.size() + work.size() + 2 <= kMaxTerms) {
      work.insert(work.end(), {term.operand(1), term.operand(0)});
    } else {
      terms.push_back(term);
    }
  }
  return terms;
}

// Whether the weights are constant, and not widened from what the model stores.
bool is_stored_wide(Value weights) {
  if (!weights.is_constant()) return false;
  for (int i = 0; i < kLongestWeightChain && weights.operand_count() > 0; ++i) {
    const Op op = weights.op();
    if (op == Op::Cast || op == Op::Dequantize || op == Op::Broadcast) return false;
    weights = weights.operand(0);
  }
  return weights.op() == Op::Constant;
}

// Where the filters of `inner` begin within those of `outer`, if `outer` reads all that it reads.
std::optional<Shape> place_within(Value inner, Value outer) {
  const auto& [small, small_groups, small_compute] = *inner.as<Convolution>();
  const auto& [large, large_groups, large_compute] = *outer.as<Convolution>();
  if (inner.operand(0) != outer.operand(0) || inner.shape() != outer.shape() ||
      small_groups != large_groups || small.strides != large.strides)
    return std::nullopt;
  Shape starts(2);
  for (size_t axis = 0; axis < small.sizes.size(); ++axis) {
    const Dim lead = large.before[axis] - small.before[axis];
    const int64_t dilation = large.dilations[axis];
    const Dim start = lead / dilation;
    if ((small.sizes[axis] != 1 && small.dilations[axis] != dilation) || !lead.is_constant() ||
        lead % dilation != 0 || !at_least(start, 0).proved() ||
        !at_most(start + small.sizes[axis], large.sizes[axis]).proved())
      return std::nullopt;
    starts.push_back(start);
  }
  return starts;
}

// The sum over the branches of `each` of their filters, placed within those of the first.
Value add_filters(const std::vector<Value>& branches, const std::function<Value(Value)>& each) {
  const Shape& shape = branches.front().operand(1).shape();
  Value sum;
  for (const Value branch : branches) {
    Value term = each(branch.operand(1));
    if (term.shape() != shape)
      term = make(term, Pad{place_within(branch, branches.front()).value()},
                  {term, reshaped(make_number(term, 0), {})}, shape);
    sum = sum ? make_binary(BinaryOp::Add, sum, term) : term;
  }
  return sum;
}

Value is_positive(Value x) { return make_compare(CompareOp::Less, make_number(x, 0), x); }

// 1 for each that is infinite, and 0 elsewhere.
Value count_infinite(Value magnitudes) {
  const Value infinity = make_number(magnitudes, std::numeric_limits<double>::infinity());
  return make_cast(make_compare(CompareOp::Equal, magnitudes, infinity), DType::I32);
}

// From squares: values that it shared with the search would have to be stored on every run.
Value may_have_infinity(Value x) {
  const Value infinite = count_infinite(make_binary(BinaryOp::Multiply, x, x));
  const Value any = add_inferred(Reduce{Combiner::Max, axes_from(0, x)}, {infinite});
  return reshaped(is_positive(any), {});
}

// 1 for each weight whose sign the branches do not agree on, or that is 0 in one of them.
Value count_mixed_signs(const std::vector<Value>& branches) {
  const Value signs = add_filters(branches, [](Value w) { return make_unary(UnaryOp::Sign, w); });
  const Value terms =
      add_filters(branches, [](Value w) { return stretched(make_number(w, 1), w.shape()); });
  return make_cast(make_compare(CompareOp::Less, make_unary(UnaryOp::Abs, signs), terms),
                   DType::I32);
}

// An infinity times weights of both signs adds up to NaN, which their sum cannot show. So if the
// input holds one, a second convolution finds those places.
Value where_infinities_cancel(const std::vector<Value>& branches) {
  const Value outer = branches.front();
  const Value x = outer.operand(0);
  Graph& graph = x.graph();
  // A region's result is in row-major order, and a convolution's has its channels last.
  Axes to_last = axes_from(0, x);
  Axes back = to_last;
  std::rotate(to_last.begin() + 1, to_last.begin() + 2, to_last.end());
  std::rotate(back.begin() + 1, back.end() - 1, back.end());

  const Value condition = may_have_infinity(x);
  Shape shape;
  const RegionId search = graph.add_region([&]() -> std::vector<Value> {
    const Value meetings =
        add_inferred(outer.primitive().operation,
                     {count_infinite(make_unary(UnaryOp::Abs, x)), count_mixed_signs(branches)},
                     {.shape = outer.shape()});
    const Value cancels = add_inferred(Transpose{to_last}, {is_positive(meetings)});
    shape = cancels.shape();
    return {cancels};
  });
  const RegionId nowhere = graph.add_region([&]() -> std::vector<Value> {
    return {stretched(constant(graph, Tensor::zeros(DType::Bool, Extents(x.rank(), 1))), shape)};
  });
  return add_inferred(Transpose{back}, if_else(condition, search, nowhere));
}

// The most branches that fit within one of them, which comes first.
std::vector<Value> largest_family(const std::vector<Value>& branches) {
  std::vector<Value> largest;
  for (const Value outer : branches) {
    std::vector<Value> family = {outer};
    for (const Value inner : branches)
      if (inner != outer && place_within(inner, outer)) family.push_back(inner);
    if (family.size() > largest.size()) largest = std::move(family);
  }
  return largest;
}

}  // namespace

//   (convolution x v + a) + (convolution x w + b)   ->   convolution x (v + w) + a + b
std::optional<Value> merge_parallel_convolutions(Value value, const RewriteContext& context) {
  if (!is_binary(value, BinaryOp::Add) || !is_wide_float(value.dtype()) || context.is_partial_sum)
    return std::nullopt;
  std::vector<Value> terms = terms_of(value, context);
  std::vector<Value> branches = terms;
  std::erase_if(branches, [&](Value term) {
    return term.op() != Op::Convolution || context.use_count(term) != 1 ||
           term.shape() != value.shape() || term.operand(1).dtype() != value.dtype() ||
           !is_stored_wide(term.operand(1)) ||
           compute_type(term.primitive().operation) != ComputeType::Full;
  });
  branches = largest_family(branches);
  if (branches.size() < 2) return std::nullopt;
  for (const Value branch : branches) std::erase(terms, branch);

  const Value cancels = where_infinities_cancel(branches);
  const Value filters = add_filters(branches, std::identity());
  Value sum = remake(branches.front(), {branches.front().operand(0), filters});
  // The biases come first, where they can merge.
  for (const bool constant : {true, false})
    for (const Value term : terms)
      if (term.is_constant() == constant) sum = make_binary(BinaryOp::Add, sum, term);
  const Value nan = make_number(sum, std::numeric_limits<double>::quiet_NaN());
  return add_inferred(Select{}, {cancels, nan, sum});
}

}  // namespace onnxc::opt::rules

// The losses of classifiers.
#include "frontend/operators/families.h"
#include "frontend/operators/shared/formulas.h"
#include "frontend/operators/shared/normalization.h"

namespace onnxc::frontend {
namespace {

Value scores_of(const Node& node) {
  const Value scores = node.input(0, kFloats);
  node.expect_rank_at_least(scores, 2);
  return scores;
}

// In the rank of the scores, with 1 for the classes.
Value labels_of(const Node& node, Value scores) {
  const Value given = node.input_of_rank(1, scores.rank() - 1, kIndices);
  const Value labels = unsqueeze(cast(given, DType::I64), {1});
  for (int axis = 0; axis < scores.rank(); ++axis) {
    if (axis == 1) continue;
    node.require(equal(labels.dim(axis), scores.dim(axis)), Kind::ShapeMismatch,
                 "the labels {} do not match the scores {}", given, scores);
  }
  return labels;
}

Value weights_of(const Node& node, Value scores, Value labels) {
  if (!node.has_input(2)) return full(scalar_like(widen(scores), 1), labels.shape());
  const Value weights = node.input_of_rank(2, 1);
  node.expect_same_dtype(scores, weights);
  node.require(equal(weights.dim(0), scores.dim(1)), Kind::ShapeMismatch,
               "there are {} weights for {} classes", weights.dim(0), scores.dim(1));
  return take(widen(weights), labels, 0);
}

Value loss_of(const Node& node, Value log_probabilities) {
  const Value scores = node.input(0);
  const Value given = labels_of(node, scores);
  const auto unless_ignored = [&](Value x) {
    if (!node.has("ignore_index")) return x;
    return select(is_equal(given, dim_like(given, node.integer("ignore_index"))), scalar_like(x, 0),
                  x);
  };
  const Value labels = unless_ignored(given);
  require_between(node, labels, 0, scores.dim(1) - 1, "a label");
  const Axes all = axis_range(0, scores.rank());
  Axes follows = all;
  follows[1] = kIndexed;
  const Value weights = weights_of(node, scores, labels);
  const Value picked = gather(log_probabilities, follows, {&labels, 1}, labels.shape());
  const Value losses = unless_ignored(-picked * weights);

  const std::string_view reduction = node.choice("reduction", {"mean", "none", "sum"});
  if (reduction == "none") return cast(squeeze(losses, {1}), scores.dtype());
  Value total = reduce_sum(losses, all);
  if (reduction == "mean") total = total / reduce_sum(unless_ignored(weights), all);
  return cast(reshape(total, {}), scores.dtype());
}

Value negative_log_likelihood(Node& node) { return loss_of(node, widen(scores_of(node))); }

Values softmax_cross_entropy(Node& node) {
  const Value scores = scores_of(node);
  const Value log_probabilities = log_softmax_over(widen(scores), {1});
  return {loss_of(node, log_probabilities), cast(log_probabilities, scores.dtype())};
}

}  // namespace

constexpr Family kLossOperators = {
    {"NegativeLogLikelihoodLoss", 12, 2, 3, negative_log_likelihood},
    {"SoftmaxCrossEntropyLoss", 12, 2, 3, softmax_cross_entropy},
};

}  // namespace onnxc::frontend

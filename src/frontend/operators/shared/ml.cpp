#include "frontend/operators/shared/ml.h"

#include <numbers>

#include "frontend/operators/shared/lookup.h"

namespace onnxc::frontend {
namespace {

// By Winitzki's approximation of the inverse of erf, which ONNX's reference and ONNX Runtime use.
Value probit(Value p) {
  constexpr double kA = 0.147;
  const Value y = (2 * p) - 1;
  const Value logarithm = log((1 - y) * (1 + y));
  const Value shift = (2 / (std::numbers::pi * kA)) + (logarithm / 2);
  const Value square = sqrt((shift * shift) - (logarithm / kA)) - shift;
  return unary(UnaryOp::Sign, y) * sqrt(2 * maximum(square, 0));
}

Value normalized(Value rows) { return rows / reduce_sum(rows, {1}); }
Value scaled_exp(Value rows) { return exp(rows - reduce_max(rows, {1})); }

}  // namespace

Value sample_rows(const Node& node) {
  const Value x = node.input(0, kNumbers);
  if (x.rank() == 1) return unsqueeze(x, {0});
  node.expect_rank(x, 2);
  return x;
}

Tensor class_labels(const Node& node, std::string_view integers_name) {
  return only_list("classlabels_*",
                   {string_list(node, "classlabels_strings"), integer_list(node, integers_name)});
}

PostTransform named_post_transform(const Node& node) {
  const std::string_view name =
      node.choice("post_transform", {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"});
  if (name == "SOFTMAX") return PostTransform::Softmax;
  if (name == "LOGISTIC") return PostTransform::Logistic;
  if (name == "SOFTMAX_ZERO") return PostTransform::SoftmaxZero;
  return name == "PROBIT" ? PostTransform::Probit : PostTransform::None;
}

Value transform_scores(PostTransform transform, Value scores) {
  constexpr double kNearlyZero = 1e-7;
  if (scores.dim(1) == 1 && transform != PostTransform::Probit) return scores;
  switch (transform) {
    case PostTransform::None:
      return scores;
    case PostTransform::Softmax:
      return normalized(scaled_exp(scores));
    case PostTransform::Logistic:
      return sigmoid(scores);
    case PostTransform::SoftmaxZero:
      return normalized(
          select(abs(scores) <= kNearlyZero, scalar_like(scores, 0), scaled_exp(scores)));
    case PostTransform::Probit:
      return probit(scores);
  }
  ONNXC_UNREACHABLE();
}

Value two_class_scores(PostTransform transform, Value score, ScoreKind kind) {
  const bool is_margin = kind == ScoreKind::Margin || transform == PostTransform::Logistic;
  const Value both = concat(Values{is_margin ? -score : 1 - score, score}, 1);
  if (transform == PostTransform::Softmax || transform == PostTransform::SoftmaxZero) return both;
  return transform_scores(transform, both);
}

}  // namespace onnxc::frontend

// The classifiers and regressors of ai.onnx.ml: linear, support vector, and tree ensembles.
#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "base/support/checked.h"
#include "frontend/operators/families.h"
#include "frontend/operators/shared/activations.h"
#include "frontend/operators/shared/forest.h"
#include "frontend/operators/shared/formulas.h"
#include "frontend/operators/shared/lookup.h"
#include "frontend/operators/shared/ml.h"
#include "ir/library/library.h"

namespace onnxc::frontend {
namespace {

Value float_samples(const Node& node) { return cast(sample_rows(node), DType::F32); }

// A classifier's outputs. `classes` has the position of a label for each sample.
Values classified(const Tensor& labels, Value classes, Value scores) {
  const Value positions = reshape(cast(classes, DType::I64), {scores.dim(0)});
  return {take(constant(scores.graph(), labels), positions, 0), cast(scores, DType::F32)};
}

Value best_class(Value scores) { return arg_reduce(Combiner::Max, scores, 1, /*last=*/false); }

// ---- Linear models

// An attribute that lists `count` vectors, each as long as a sample, as the columns of a matrix.
Value vectors_in(const Node& node, std::string_view name, int64_t count, Value samples) {
  const Tensor list = float_list(node, name);
  if (list.size() == 0 || list.size() % count != 0)
    Node::reject(name, fmt::format("has {} values, which are not {} vectors", list.size(), count));
  const int64_t features = list.size() / count;
  node.require(equal(samples.dim(1), features), Kind::ShapeMismatch,
               "the model has {} features, but the samples are {}", features, samples);
  return transpose(constant(node.graph(), list.reshaped({count, features})), {1, 0});
}

Value products_with(const Node& node, std::string_view name, int64_t count) {
  const Value x = float_samples(node);
  return matmul(x, vectors_in(node, name, count, x));
}

Values linear_classifier(Node& node) {
  const Tensor labels = class_labels(node, "classlabels_ints");
  const Tensor intercepts = float_list(node, "intercepts");
  const PostTransform transform = named_post_transform(node);
  const bool one_score = labels.size() == 2 && intercepts.size() == 1;
  Value scores = products_with(node, "coefficients", one_score ? 1 : labels.size());
  if (intercepts.size() > 0) {
    expect_length("intercepts", intercepts, scores.dim(1).constant());
    scores = scores + constant(node.graph(), intercepts);
  }
  if (one_score)
    return classified(labels, scores > 0,
                      two_class_scores(transform, scores, ScoreKind::Probability));
  return classified(labels, best_class(scores), transform_scores(transform, scores));
}

Value linear_regressor(Node& node) {
  const int64_t targets = node.positive("targets", 1);
  Value y = products_with(node, "coefficients", targets);
  if (const Tensor intercepts = float_list(node, "intercepts"); intercepts.size() > 0) {
    expect_length("intercepts", intercepts, targets);
    y = y + constant(node.graph(), intercepts);
  }
  return transform_scores(named_post_transform(node), y);
}

// ---- Support vector machines

// In f64, since the expansion of |x - v|^2 cancels.
Value squared_distances(Value samples, Value vectors) {
  const Value x = cast(samples, DType::F64);
  const Value v = cast(vectors, DType::F64);
  const Value own = reduce_sum(x * x, {1});
  const Value squares = own + reduce_sum(v * v, {0}) - (2 * matmul(x, v));
  const Value is_infinite = own > std::numeric_limits<double>::max();  // Else inf - inf.
  return cast(select(is_infinite, own, maximum(squares, 0)), DType::F32);
}

// The model's kernel function of each sample and each of `count` support vectors.
Value similarities(const Node& node, int64_t count) {
  const Tensor given = float_list(node, "kernel_params");
  if (given.size() > 0) expect_length("kernel_params", given, 3);
  const std::vector<double> parameters = given.size() > 0 ? given.to_floats() : std::vector(3, 0.0);
  const double gamma = parameters[0];
  const std::string_view kernel = node.choice("kernel_type", {"LINEAR", "POLY", "RBF", "SIGMOID"});
  const Value x = float_samples(node);
  const Value vectors = vectors_in(node, "support_vectors", count, x);
  if (kernel == "RBF") return exp(-gamma * squared_distances(x, vectors));
  if (kernel == "LINEAR") return matmul(x, vectors);
  const Value affine = (gamma * matmul(x, vectors)) + parameters[1];
  if (kernel == "SIGMOID") return tanh(affine);
  return binary(BinaryOp::Power, affine, scalar_like(affine, parameters[2]));
}

// The start of a list, which may go on, in the shape `extents`.
Value leading_values(const Node& node, std::string_view name, const Extents& extents) {
  const Tensor list = float_list(node, name);
  const int64_t count = element_count(extents);
  if (list.size() < count) expect_length(name, list, count);
  return reshape(slice(constant(node.graph(), list), 0, 0, count), to_shape(extents));
}

// Where the support vectors of each class begin, and then how many there are.
Integers class_starts(const Node& node) {
  Integers starts = {0};
  for (const int64_t count : node.integers("vectors_per_class", {})) {
    if (count < 0) Node::reject("vectors_per_class", "must not be negative");
    starts.push_back(checked_add(starts.back(), count));
  }
  return starts;
}

// Platt's scaling of the score of each pair of classes, and then one distribution that fits all.
Value class_probabilities(const Node& node, Value pair_scores, int64_t classes) {
  constexpr double kLeast = 1e-7;
  const Extents pairs = {pair_scores.dim(1).constant()};
  const Value first_wins = sigmoid(-((pair_scores * leading_values(node, "prob_a", pairs)) +
                                     leading_values(node, "prob_b", pairs)));
  return call_library(node.graph(), "couple_pairs", Values{clamp(first_wins, kLeast, 1 - kLeast)},
                      {attribute("classes", classes)})[0];
}

Values svm_classifier(Node& node) {
  const Tensor labels = class_labels(node, "classlabels_ints");
  const int64_t classes = labels.size();
  const PostTransform transform = named_post_transform(node);
  const Integers starts = class_starts(node);
  const int64_t vectors = starts.back();
  if (vectors == 0) {
    const Value scores =
        products_with(node, "coefficients", classes) + leading_values(node, "rho", {});
    return classified(labels, best_class(scores), transform_scores(transform, scores));
  }
  if (classes < 2 || std::ssize(starts) != classes + 1)
    Node::reject("vectors_per_class", "must have a count for each of two or more labels");

  const Values operands = {
      similarities(node, vectors), leading_values(node, "coefficients", {classes - 1, vectors}),
      constant(node.graph(), Tensor::of_integers(DType::I64, {classes + 1}, starts)),
      leading_values(node, "rho", {classes * (classes - 1) / 2})};
  const Values decided = call_library(node.graph(), "decide_pairs", operands);
  Value scores = decided[0];
  if (float_list(node, "prob_a").size() > 0) scores = class_probabilities(node, scores, classes);
  if (scores.dim(1) != 1)
    return classified(labels, decided[1], transform_scores(transform, scores));
  const ScoreKind kind =
      transform == PostTransform::None ? ScoreKind::Margin : ScoreKind::Probability;
  return classified(labels, decided[1], two_class_scores(transform, scores, kind));
}

// ONNX Runtime applies no post_transform here.
Value svm_regressor(Node& node) {
  const int64_t vectors = node.integer("n_supports", 0);
  const Value sum = vectors > 0 ? matmul(similarities(node, vectors),
                                         leading_values(node, "coefficients", {vectors, 1}))
                                : products_with(node, "coefficients", 1);
  const Value y = sum + leading_values(node, "rho", {});
  return node.flag("one_class") ? select(y > 0, scalar_like(y, 1), scalar_like(y, -1)) : y;
}

// ---- Tree ensembles

// In the order of TreeEnsemble's numbers.
enum class Aggregate : uint8_t { Average, Sum, Min, Max };

Value aggregate(const Node& node, const Forest& forest, Aggregate function) {
  const auto walk = [&](Combiner combiner) {
    return walk_forest(node, forest, sample_rows(node), combiner).scores;
  };
  switch (function) {
    case Aggregate::Average:
      return walk(Combiner::Add) / static_cast<double>(forest.roots.size());
    case Aggregate::Sum:
      return walk(Combiner::Add);
    case Aggregate::Min:
      return walk(Combiner::Min);
    case Aggregate::Max:
      return walk(Combiner::Max);
  }
  ONNXC_UNREACHABLE();
}

Aggregate named_aggregate(const Node& node) {
  const std::string_view name = node.choice("aggregate_function", {"SUM", "AVERAGE", "MIN", "MAX"});
  if (name == "SUM") return Aggregate::Sum;
  if (name == "AVERAGE") return Aggregate::Average;
  return name == "MIN" ? Aggregate::Min : Aggregate::Max;
}

template <class Enum>
Enum numbered(const Node& node, std::string_view name, Enum if_missing, Enum last) {
  const int64_t number = node.integer(name, static_cast<int64_t>(if_missing));
  if (number < 0 || number > static_cast<int64_t>(last))
    Node::reject(name, fmt::format("must be from 0 to {}", static_cast<int>(last)));
  return static_cast<Enum>(number);
}

// Columns past the end of `base` stay as they are.
Value add_base(Value scores, const Tensor& base) {
  if (base.size() == 0) return scores;
  const int64_t width = scores.dim(1).constant();
  if (base.size() > width) expect_length("base_values", base, width);
  const Value values = cast(constant(scores.graph(), base), scores.dtype());
  return scores + with_length(values, 0, width);
}

Value tree_ensemble(Node& node) {
  const DType dtype = node.input(0, kFloats).dtype();
  const Value y = aggregate(node, read_forest_by_positions(node),
                            numbered(node, "aggregate_function", Aggregate::Sum, Aggregate::Max));
  const auto transform =
      numbered(node, "post_transform", PostTransform::None, PostTransform::Probit);
  return cast(transform_scores(transform, y), dtype);
}

Value tree_ensemble_regressor(Node& node) {
  const Forest forest = read_forest_by_ids(node, "target", node.positive("n_targets"));
  const Value y =
      add_base(aggregate(node, forest, named_aggregate(node)), real_list(node, "base_values"));
  return cast(transform_scores(named_post_transform(node), y), DType::F32);
}

// Converters give the trees of a binary classifier weights for one class only. Whichever that is,
// they speak for the second. ONNX Runtime takes them for probabilities unless one is negative.
Values binary_tree_classifier(const Node& node, const Tensor& labels, Value scores,
                              int64_t column) {
  const std::vector<double> weights = real_list(node, "class_weights").to_floats();
  const bool is_margin = std::ranges::any_of(weights, [](double w) { return w < 0; });
  const PostTransform transform = named_post_transform(node);
  const Value score = slice(scores, 1, column, 1);
  const Value is_second = score > (is_margin ? 0 : 0.5);
  if (column == 1) return classified(labels, is_second, transform_scores(transform, scores));
  const ScoreKind kind = is_margin ? ScoreKind::Margin : ScoreKind::Probability;
  return classified(labels, is_second, two_class_scores(transform, score, kind));
}

Values tree_ensemble_classifier(Node& node) {
  const Tensor labels = class_labels(node, "classlabels_int64s");
  const Forest forest = read_forest_by_ids(node, "class", labels.size());
  const Votes votes = walk_forest(node, forest, sample_rows(node), Combiner::Add);
  const Tensor base = real_list(node, "base_values");
  const Value scores = add_base(votes.scores, base);
  const Integers ids = node.integers("class_ids", {});
  if (labels.size() == 2 && !ids.empty() &&
      std::ranges::count(ids, ids[0] == 0 ? 0 : 1) == std::ssize(ids))
    return binary_tree_classifier(node, labels, scores, ids[0]);

  // A class for which nothing speaks does not win with its 0.
  const Value never = scalar_like(scores, -std::numeric_limits<double>::infinity());
  const Value standing = base.size() > 0 ? scores : select(votes.voted, scores, never);
  return classified(labels, best_class(standing),
                    transform_scores(named_post_transform(node), scores));
}

}  // namespace

constexpr Family kMlModelsOperators = {
    {"LinearClassifier", 1, 1, 1, linear_classifier, kMlDomain},
    {"LinearRegressor", 1, 1, 1, linear_regressor, kMlDomain},
    {"SVMClassifier", 1, 1, 1, svm_classifier, kMlDomain},
    {"SVMRegressor", 1, 1, 1, svm_regressor, kMlDomain},
    {"TreeEnsemble", 5, 1, 1, tree_ensemble, kMlDomain},
    {"TreeEnsembleClassifier", 1, 1, 1, tree_ensemble_classifier, kMlDomain},
    {"TreeEnsembleRegressor", 1, 1, 1, tree_ensemble_regressor, kMlDomain},
};

}  // namespace onnxc::frontend

// What the operators of ai.onnx.ml share.
#pragma once

#include <string_view>

#include "frontend/importer/node.h"

namespace onnxc::frontend {

inline constexpr std::string_view kMlDomain = "ai.onnx.ml";

// Input 0 as a row of features for each sample. A vector is one sample.
Value sample_rows(const Node& node);

// The vector in `classlabels_strings`, or in the attribute that the operator has for integers.
Tensor class_labels(const Node& node, std::string_view integers_name);

// In the order of TreeEnsemble's numbers.
enum class PostTransform : uint8_t { None, Softmax, Logistic, SoftmaxZero, Probit };

PostTransform named_post_transform(const Node& node);
// Of each row. As in ONNX Runtime, only Probit changes a single column.
Value transform_scores(PostTransform transform, Value scores);

// What a binary classifier's one score stands for: the other class has 1 - score, or -score.
enum class ScoreKind : uint8_t { Probability, Margin };

// The column of the second class's scores as a column for each class. As in ONNX Runtime, Logistic
// takes any score for a margin, and the softmaxes do nothing.
Value two_class_scores(PostTransform transform, Value score, ScoreKind kind);

}  // namespace onnxc::frontend

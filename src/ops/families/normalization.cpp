// Softmax and the normalizations. What is the same for a whole row is computed on the reduced
// shape.
#include "ops/families/families.h"
#include "ops/formulas.h"

namespace onnxc {
namespace {

constexpr float kUsualEpsilon = 1e-5F;

// Before opset 13, a row is everything from the axis on.
Axes softmax_axes(const Node& node, int rank) {
  if (node.opset() < 13) return axis_range(node.boundary("axis", 1, rank), rank);
  return {node.axis("axis", -1, rank)};
}

Value softmax(Node& node) {
  const Value x = node.input(0, kFloats);
  const Axes axes = softmax_axes(node, x.rank());
  const Value e = exp(widen(x) - reduce_max(widen(x), axes));
  return cast(e * (1 / reduce_sum(e, axes)), x.dtype());
}

Value log_softmax(Node& node) {
  const Value x = node.input(0, kFloats);
  const Axes axes = softmax_axes(node, x.rank());
  const Value shifted = widen(x) - reduce_max(widen(x), axes);
  // The largest element adds exactly 1 to the sum. Apart from it, a sum near 1 keeps its digits.
  const Value below = shifted < 0;
  const Value others = reduce_sum(select(below, exp(shifted), scalar_like(shifted, 0)), axes);
  const Value ties = reduce_sum(cast(~below, shifted.dtype()), axes) - 1;
  return cast(shifted - unary(UnaryOp::Log1p, others + ties), x.dtype());
}

Value hardmax(Node& node) {
  const Value x = node.input(0, kFloats);
  const bool flattens = node.opset() < 13;
  const int axis = flattens ? node.boundary("axis", 1, x.rank()) : node.axis("axis", -1, x.rank());
  Shape shape = x.shape();
  if (flattens) {
    shape.resize(axis);
    shape.push_back(product(std::span(x.shape()).subspan(axis)));
  }
  const Value first = arg_reduce(Combiner::Max, reshape(x, shape), axis, /*last=*/false);
  return reshape(cast(is_equal(iota(node.graph(), shape, axis), first), x.dtype()), x.shape());
}

struct Moments {
  Value mean;
  Value centred;
  Value variance;
};

// In two passes: the mean of squares less the squared mean loses all of a small variance.
Moments moments_of(Value x, const Axes& axes) {
  const Value mean = mean_over(x, axes);
  const Value centred = x - mean;
  return {mean, centred, mean_over(centred * centred, axes)};
}

Value deviation(const Node& node, Value variance) {
  return sqrt(variance + node.number("epsilon", kUsualEpsilon));
}

Values layer_normalization(Node& node) {
  const Value x = node.input(0, kFloats);
  const Axes axes = axis_range(node.axis("axis", -1, x.rank()), x.rank());
  const auto parameter = [&](int index) {
    return fit_to(node, widen(node.input_like(index, x)), x.shape());
  };
  const auto [mean, centred, variance] = moments_of(widen(x), axes);
  const Value inverse_deviation = 1 / deviation(node, variance);
  Value y = centred * inverse_deviation * parameter(1);
  if (node.has_input(2)) y = y + parameter(2);
  const DType stash = node.dtype("stash_type", DType::F32);
  return {cast(y, x.dtype()), cast(mean, stash), cast(inverse_deviation, stash)};
}

// The scales, biases and statistics of a BatchNormalization: one for each channel, or before opset
// 9 and without `spatial`, one for each element of a sample.
class BatchParameters {
 public:
  BatchParameters(const Node& node, Value x) : node_(node), dtype_(widen(x).dtype()) {
    node.expect_rank_at_least(x, 1);
    const bool per_element =
        node.opset() < 9 && !node.flag("spatial", true) && node.input(1).rank() > 1;
    for (int axis = 0; axis < x.rank(); ++axis) {
      const bool own = axis == 1 || (axis > 1 && per_element);
      aligned_shape_.push_back(own ? x.dim(axis) : 1);
      if (own) shape_.push_back(x.dim(axis));
      if (!own) batch_axes_.push_back(axis);
    }
    if (shape_.empty()) shape_ = {1};  // A vector is a batch with one channel.
  }

  Value input(int index) const {
    const Value given = node_.input_of_rank(index, static_cast<int>(shape_.size()), kFloats);
    for (int axis = 0; axis < given.rank(); ++axis) {
      node_.require(equal(given.dim(axis), shape_[axis]), Kind::ShapeMismatch,
                    "input {} is {}, but the data calls for {}", index, given, shape_);
    }
    return cast(given, dtype_);
  }
  Value aligned(Value parameter) const { return reshape(parameter, aligned_shape_); }
  Value flat(Value statistic) const { return reshape(statistic, shape_); }
  const Axes& batch_axes() const { return batch_axes_; }

 private:
  const Node& node_;
  DType dtype_;
  Shape shape_;
  Shape aligned_shape_;
  Axes batch_axes_;
};

// Before opset 14, a node trains if it asks for the statistics.
bool trains(const Node& node) {
  if (node.opset() >= 14) return node.flag("training_mode");
  return !node.flag("is_test") &&
         (node.wants(1) || node.wants(2) || node.wants(3) || node.wants(4));
}

Values batch_normalization(Node& node) {
  const Value x = node.input(0, kFloats);
  const BatchParameters parameters(node, x);
  const Value scale = parameters.input(1);
  const Value bias = parameters.input(2);
  const Value running_mean = parameters.input(3);
  const Value running_variance = parameters.input(4);
  if (!trains(node)) {
    const Value factor = scale / deviation(node, running_variance);
    const Value shift = bias - (running_mean * factor);
    return {cast((widen(x) * parameters.aligned(factor)) + parameters.aligned(shift), x.dtype())};
  }
  const Moments batch = moments_of(widen(x), parameters.batch_axes());
  const Value factor = parameters.aligned(scale) / deviation(node, batch.variance);
  const Value mean = parameters.flat(batch.mean);
  const Value variance = parameters.flat(batch.variance);
  const double momentum = node.number("momentum", 0.9F);
  const DType statistics = node.operand(3).dtype();
  return {cast((batch.centred * factor) + parameters.aligned(bias), x.dtype()),
          cast((running_mean * momentum) + (mean * (1 - momentum)), statistics),
          cast((running_variance * momentum) + (variance * (1 - momentum)), statistics),
          cast(mean, statistics), cast(variance, statistics)};
}

constexpr Operator kOperators[] = {
    {"BatchNormalization", 1, 5, 5, batch_normalization},
    {"Hardmax", 1, 1, 1, hardmax},
    {"LayerNormalization", 17, 2, 3, layer_normalization},
    {"LogSoftmax", 1, 1, 1, log_softmax},
    {"Softmax", 1, 1, 1, softmax},
};

}  // namespace

std::span<const Operator> normalization_operators() { return kOperators; }

}  // namespace onnxc

// Softmax and the normalizations. What a whole row shares is computed on the reduced shape.
#include <limits>

#include "frontend/operators/families.h"
#include "frontend/operators/shared/formulas.h"
#include "frontend/operators/shared/normalization.h"

namespace onnxc::frontend {
namespace {

constexpr float kUsualEpsilon = 1e-5F;

// Before opset 13, a row is everything from the axis on.
Axes softmax_axes(const Node& node, int rank) {
  if (node.opset() < 13) return axis_range(node.boundary("axis", 1, rank), rank);
  return {node.axis("axis", -1, rank)};
}

Value softmax(Node& node) {
  const Value x = node.input(0, kFloats);
  return cast(softmax_over(widen(x), softmax_axes(node, x.rank())), x.dtype());
}

Value log_softmax(Node& node) {
  const Value x = node.input(0, kFloats);
  return cast(log_softmax_over(widen(x), softmax_axes(node, x.rank())), x.dtype());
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
  // An empty axis has no maximum, but then nothing asks for it.
  const Value rows = with_length(reshape(x, shape), axis, max(shape[axis], 1));
  const Value first = arg_reduce(Combiner::Max, rows, axis, /*last=*/false);
  return reshape(cast(is_equal(iota(node.graph(), shape, axis), first), x.dtype()), x.shape());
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

// A scale or a bias for `x`: one for each of `count` equal groups of its channels.
Value channel_parameter(const Node& node, int index, Value x, Dim count) {
  const Value list = list_input(node, index, index == 1 ? "scale" : "bias", count, kFloats);
  node.expect_same_dtype(x, list);
  if (count == x.dim(1)) return along_axis(widen(list), 1, x.rank());
  const Value repeated = broadcast_to(unsqueeze(widen(list), {1}), {count, x.dim(1) / count});
  return along_axis(reshape(repeated, {x.dim(1)}), 1, x.rank());
}

Value instance_normalization(Node& node) {
  const Value x = node.input(0, kFloats);
  node.expect_rank_at_least(x, 2);
  const Value scale = channel_parameter(node, 1, x, x.dim(1));
  const Value bias = channel_parameter(node, 2, x, x.dim(1));
  const Moments moments = moments_of(widen(x), axis_range(2, x.rank()));
  return cast((moments.centred * (scale / deviation(node, moments.variance))) + bias, x.dtype());
}

// For each channel, the mean of its group. Each channel is summed alone first: that fills vectors
// in any layout, which a group's few channels do not.
Value group_means(Value x, Dim groups) {
  const Value channels = mean_over(x, axis_range(2, x.rank()));
  const Shape grouped = {x.dim(0), groups, x.dim(1) / groups};
  const Value means = mean_over(reshape(channels, grouped), {2});
  return reshape(broadcast_to(means, grouped), channels.shape());
}

// Before opset 21 there is a scale and a bias for each group, not for each channel.
Value group_normalization(Node& node) {
  const Value x = node.input(0, kFloats);
  node.expect_rank_at_least(x, 2);
  const Dim groups = node.positive("num_groups");
  node.require(divides(groups, x.dim(1)), Kind::ShapeMismatch,
               "{} channels cannot be divided into {} groups", x.dim(1), groups);
  const Dim count = node.opset() < 21 ? groups : x.dim(1);
  const Value scale = channel_parameter(node, 1, x, count);
  const Value bias = channel_parameter(node, 2, x, count);
  // In f64, as in `accurate_mean`.
  const Value centred = widen(x) - cast(group_means(cast(x, DType::F64), groups), widen(x).dtype());
  const Value variance = group_means(centred * centred, groups);
  return cast((centred * (scale / deviation(node, variance))) + bias, x.dtype());
}

// The result has the type of the scale. Only ONNX Runtime's spelling has the second output.
Values rms_normalization(Node& node) {
  const Value x = widen(node.input(0, kFloats));
  const Value scale = node.input(1, kFloats);
  const Axes axes = axis_range(node.axis("axis", -1, x.rank()), x.rank());
  const Value inverse = inverse_root_mean_square(x, axes, node.number("epsilon", kUsualEpsilon));
  const Value factor = fit_to(node, widen(scale), x.shape());
  return {cast(cast(x * inverse, factor.dtype()) * factor, scale.dtype()),
          node.wants(1) ? cast(inverse, node.dtype("stash_type", DType::F32)) : Value()};
}

Value lp_normalization(Node& node) {
  const Value x = node.input(0, kFloats);
  const Axes axes = {node.axis("axis", -1, x.rank())};
  const int64_t p = node.integer("p", 2);
  if (p != 1 && p != 2) Node::reject("p", "must be 1 or 2");
  // In units of the largest element, no square overflows or vanishes.
  const Value largest = reduce_max(abs(widen(x)), axes);
  const Value one = scalar_like(largest, 1);
  const Value usable = (largest > 0) & (largest < std::numeric_limits<double>::infinity());
  const Value scaled = widen(x) / select(usable, largest, one);
  const Value norm =
      p == 1 ? reduce_sum(abs(scaled), axes) : sqrt(reduce_sum(scaled * scaled, axes));
  return cast(scaled * (1 / select(norm <= 0, one, norm)), x.dtype());
}

Value mean_variance_normalization(Node& node) {
  const Value x = node.input(0, kFloats);
  const Axes axes =
      node.has("axes") ? listed_axes(node, x.rank()) : checked_axes(Integers{0, 2, 3}, x.rank());
  const Moments moments = moments_of(widen(x), axes);
  return cast(moments.centred / (sqrt(moments.variance) + node.number("epsilon", 1e-9F)),
              x.dtype());
}

// For each channel, the sum of the `size` channels around it. A sum of a few slices fuses with its
// user, which a window does not.
Value neighbour_sums(Value x, int64_t size) {
  constexpr int64_t kMaxSlices = 16;
  const Dim channels = x.dim(1);
  if (size > kMaxSlices) {
    const Dim before = min((size - 1) / 2, channels);
    const Window window = {{before + 1 + min(size / 2, channels)}, {1}, {1}, {before}};
    const Shape flat = {x.dim(0), channels, product(std::span(x.shape()).subspan(2))};
    const Value pixels = transpose(reshape(x, flat), {0, 2, 1});
    const Value sums = window_reduce(Combiner::Add, pixels, window, {channels});
    return reshape(transpose(sums, {0, 2, 1}), x.shape());
  }
  Shape before(x.rank(), 0);
  Shape after(x.rank(), 0);
  before[1] = (size - 1) / 2;
  after[1] = size / 2;
  const Value padded = pad(x, scalar_like(x, 0), before, after);
  Value sums = slice(padded, 1, 0, channels);
  for (int64_t i = 1; i < size; ++i) sums = sums + slice(padded, 1, i, channels);
  return sums;
}

Value local_response_normalization(Node& node) {
  const Value x = node.input(0, kFloats);
  node.expect_rank_at_least(x, 2);
  const int64_t size = node.positive("size");
  const double alpha = node.number("alpha", 1e-4F) / static_cast<double>(size);
  const double bias = node.number("bias", 1);
  // Scaled first: alpha is small, and a plain square would overflow long before the base does.
  const Value base = neighbour_sums(widen(x) * alpha * widen(x), size) + bias;
  const Value exponent = scalar_like(base, -node.number("beta", 0.75));
  // A base that is certain to be positive needs none of the slow cases of a general power.
  const Value factor =
      alpha >= 0 && bias > 0 ? exp(log(base) * exponent) : binary(BinaryOp::Power, base, exponent);
  return cast(widen(x) * factor, x.dtype());
}

}  // namespace

constexpr Family kNormalizationOperators = {
    {"BatchNormalization", 1, 5, 5, batch_normalization},
    {"GroupNormalization", 18, 3, 3, group_normalization},
    {"Hardmax", 1, 1, 1, hardmax},
    {"InstanceNormalization", 1, 3, 3, instance_normalization},
    {"LRN", 1, 1, 1, local_response_normalization},
    {"LayerNormalization", 1, 2, 3, layer_normalization},  // ONNX Runtime had it before opset 17.
    {"LogSoftmax", 1, 1, 1, log_softmax},
    {"LpNormalization", 1, 1, 1, lp_normalization},
    {"MeanVarianceNormalization", 9, 1, 1, mean_variance_normalization},
    {"RMSNormalization", 23, 2, 2, rms_normalization},
    {"SimplifiedLayerNormalization", 1, 2, 2, rms_normalization},
    {"Softmax", 1, 1, 1, softmax},
};

}  // namespace onnxc::frontend

// Every QuantizeLinear has one constant scale, which is the form that runtimes turn into integer
// kernels. Factors, and scales that a run measures, are Mul nodes around the layer.
#include "api/compile/qdq/layer_nodes.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "base/tensor/rows.h"
#include "opt/passes/rules.h"
#include "opt/precision/rounded_inputs.h"
#include "opt/precision/rounded_weights.h"

namespace onnxc::api {
namespace {

constexpr int64_t kOpsetWithAxesAsInputs = 18;
constexpr int64_t kOpsetWithBlocks = 21;

std::string on_grid(NodeWriter& writer, const std::string& x, opt::Grid grid) {
  const std::string scale = writer.number(grid.scale);
  const std::string zero_point = writer.number(grid.zero_point, DType::U8);
  return writer.node("DequantizeLinear",
                     {writer.node("QuantizeLinear", {x, scale, zero_point}), scale, zero_point});
}

int axes_after_channels(const opt::Layer& layer) {
  return layer.contraction.rank() - 1 - layer.channel_axis();
}

// [columns, depth] as [depth, columns], with elements of the type `dtype`.
Tensor with_depth_first(const Tensor& values, DType dtype) {
  const int64_t columns = values.extents().front();
  const int64_t depth = values.size() / columns;
  Tensor result = Tensor::zeros(dtype, {depth, columns});
  std::vector<int64_t> column(depth);
  for (int64_t n = 0; n < columns; ++n) {
    read_row(values, n * depth, std::span(column));
    for (int64_t k = 0; k < depth; ++k)
      write_row(result, (k * columns) + n, std::span<const int64_t>(&column[k], 1));
  }
  return result;
}

class LayerWriter {
 public:
  LayerWriter(NodeWriter& writer, const onnx::Node& node, const opt::Layer& layer,
              const opt::LayerPrecision& chosen, int64_t opset)
      : w_(writer),
        node_(node),
        layer_(layer),
        precision_(chosen.precision),
        calibration_(chosen.input ? *chosen.input : opt::Calibration()),
        opset_(opset) {}

  bool write() {
    if (!has_integer_weights(precision_)) {
      std::vector<std::string> inputs = node_.inputs;
      const DType narrow = precision_ == Precision::F16 ? DType::F16 : DType::BF16;
      for (const int i : {0, 1}) inputs[i] = cast(cast(inputs[i], narrow), DType::F32);
      w_.node(node_.op_type, inputs, node_.attributes);
    } else if (!layer_.has_weights()) {
      finish_gemm(product_of_activations());
    } else if (const auto weights = opt::round_weights(layer_, precision_, calibration_)) {
      layer_.kind == opt::Layer::Kind::MatMul ? finish_gemm(product(*weights)) : convolve(*weights);
    } else {
      return false;
    }
    w_.finish_as(node_);
    return true;
  }

 private:
  struct Measured {
    std::string steps;  // Whole numbers, from a DequantizeLinear.
    std::string scale;
    std::string excess;  // For a row: how far the steps are above what they stand for.
  };

  std::string cast(const std::string& x, DType dtype) {
    return w_.node("Cast", {x}, {integer_attribute("to", static_cast<int64_t>(dtype))});
  }
  std::string with(const char* op, const std::string& x, double number) {
    return w_.node(op, {x, w_.number(number)});
  }
  std::string reduce(const char* op, const std::string& x, const std::vector<int64_t>& axes) {
    if (opset_ >= kOpsetWithAxesAsInputs) return w_.node(op, {x, w_.integers(axes)});
    return w_.node(op, {x}, {integers_attribute("axes", axes)});
  }
  std::string scale_for(const std::string& span, double steps) {
    return with("Max", with("Mul", span, 1 / steps), opt::kLeastInputScale);
  }
  std::string reciprocal(const std::string& x) { return w_.node("Div", {w_.number(1), x}); }
  std::string along_channels(std::span<const float> numbers) {
    return w_.numbers(numbers, axes_after_channels(layer_));
  }
  bool has_input(size_t i) const { return node_.inputs.size() > i && !node_.inputs[i].empty(); }

  std::string operand(int i) {
    if (integer_of(node_, i == 0 ? "transA" : "transB", 0) == 0) return node_.inputs[i];
    std::vector<int64_t> order;
    const int rank = i == 0 ? layer_.contraction.rank() : 2;
    for (int axis = 0; axis < rank; ++axis) order.push_back(axis);
    std::swap(order[rank - 1], order[rank - 2]);
    return w_.node("Transpose", {node_.inputs[i]}, {integers_attribute("perm", order)});
  }

  std::string smoothed_input() {
    std::string x = operand(0);
    if (opt::centres_input(layer_, precision_, calibration_))
      x = w_.node("Sub", {x, along_channels(calibration_.means)});
    if (calibration_.factors.empty()) return x;
    return w_.node("Mul", {x, along_channels(calibration_.factors)});
  }

  Measured round_rows(const std::string& x) {
    const std::string least = with("Min", reduce("ReduceMin", x, {-1}), 0);
    const std::string most = with("Max", reduce("ReduceMax", x, {-1}), 0);
    const std::string scale = scale_for(w_.node("Sub", {most, least}), 255);
    const std::string factor = reciprocal(scale);
    const std::string zero_point =
        w_.node("Round", {w_.node("Mul", {w_.node("Neg", {least}), factor})});
    const std::string excess = with("Sub", zero_point, 128);
    const std::string steps = w_.node("Round", {w_.node("Mul", {x, factor})});
    return {on_grid(w_, w_.node("Add", {steps, excess}), {1, 128}), scale, excess};
  }

  // With one scale for all of `axes`, and `steps` on the side of the largest magnitude.
  Measured round_symmetrically(const std::string& x, const std::vector<int64_t>& axes, int steps) {
    const std::string scale = scale_for(reduce("ReduceMax", w_.node("Abs", {x}), axes), steps);
    const auto zero_point = static_cast<uint8_t>(steps == 255 ? 0 : 128);
    return {on_grid(w_, w_.node("Mul", {x, reciprocal(scale)}), {1, zero_point}), scale};
  }

  std::string dequantised(const Tensor& values, const Tensor& scales, int64_t axis) {
    const std::string zero_points = w_.constant(Tensor::zeros(DType::I8, scales.extents()));
    return w_.node("DequantizeLinear", {w_.constant(values), w_.constant(scales), zero_points},
                   {integer_attribute("axis", axis)});
  }

  std::string matrix(const opt::RoundedWeights& weights) {
    if (precision_ != Precision::Int4Weights)
      return dequantised(with_depth_first(weights.values, DType::I8), weights.scales, 1);
    const int64_t columns = weights.values.extents().front();
    const int64_t blocks = weights.scales.size() / columns;
    if (opset_ < kOpsetWithBlocks) {
      const Tensor bytes = Tensor::of_integers(DType::I8, {columns * blocks, kInt8Block},
                                               weights.values.to_integers());
      const std::string real = dequantised(bytes, weights.scales.reshaped({columns * blocks}), 0);
      return w_.node("Transpose", {w_.node("Reshape", {real, w_.integers({columns, -1})})});
    }
    Tensor scales = Tensor::uninitialized(DType::F32, {blocks, columns});
    for (int64_t block = 0; block < blocks; ++block)
      copy_elements(scales, block * columns, weights.scales, block, columns, blocks);
    return w_.node("DequantizeLinear",
                   {w_.constant(with_depth_first(weights.values, DType::I4)), w_.constant(scales)},
                   {integer_attribute("axis", 0), integer_attribute("block_size", kInt8Block)});
  }

  static std::vector<float> column_totals(const opt::RoundedWeights& weights) {
    const std::span<const float> scales = weights.scales.elements<float>();
    const size_t depth = weights.values.size() / scales.size();
    std::vector<float> totals;
    for (size_t n = 0; n < scales.size(); ++n) {
      int total = 0;
      for (const int8_t x : weights.values.elements<int8_t>().subspan(n * depth, depth)) total += x;
      totals.push_back(static_cast<float>(total) * scales[n]);
    }
    return totals;
  }

  std::string product(const opt::RoundedWeights& weights) {
    const std::string x = smoothed_input();
    std::string y;
    if (!multiplies_bytes(precision_)) {
      y = w_.node("MatMul", {x, matrix(weights)});
    } else if (calibration_.range) {
      y = w_.node("MatMul", {on_grid(w_, x, opt::grid_for(*calibration_.range)), matrix(weights)});
    } else {
      const Measured rows = round_rows(x);
      y = w_.node("MatMul", {rows.steps, matrix(weights)});
      y = w_.node("Sub", {y, w_.node("Mul", {rows.excess, w_.numbers(column_totals(weights))})});
      y = w_.node("Mul", {y, rows.scale});
    }
    if (weights.bias) y = w_.node("Add", {y, w_.constant(*weights.bias)});
    if (!may_take_rank_from_weights()) return y;
    return w_.node("Expand", {y, w_.integers(std::vector<int64_t>(layer_.contraction.rank(), 1))});
  }

  // Weights of [1, depth, columns] are written as a matrix, and the input may be one too.
  bool may_take_rank_from_weights() const {
    const Value weights = layer_.weights();
    const bool was_matrix = weights.op() == Op::Reshape && weights.operand(0).rank() == 2 &&
                            weights.primitive().origins == layer_.contraction.primitive().origins;
    return weights.rank() > 2 && layer_.input().dim(0) == 1 && !was_matrix;
  }

  std::string product_of_activations() {
    const Measured rows = round_rows(operand(0));
    const Measured columns =
        round_symmetrically(operand(1), {-2}, precision_ == Precision::Int7 ? 63 : 127);
    const std::string y =
        w_.node("MatMul", {w_.node("Sub", {rows.steps, rows.excess}), columns.steps});
    return w_.node("Mul", {w_.node("Mul", {y, rows.scale}), columns.scale});
  }

  void finish_gemm(std::string y) {
    const auto scaled = [&](const std::string& x, const char* name) {
      const onnx::Attribute* factor = find_attribute(node_, name);
      const bool is_one = factor == nullptr || factor->floats == std::vector{1.0F};
      return is_one ? x : with("Mul", x, factor->floats.at(0));
    };
    y = scaled(y, "alpha");
    const onnx::Attribute* beta = find_attribute(node_, "beta");
    if (has_input(2) && (beta == nullptr || beta->floats != std::vector{0.0F}))
      w_.node("Add", {y, scaled(node_.inputs[2], "beta")});
  }

  void convolve(const opt::RoundedWeights& weights) {
    std::string bias = has_input(2) ? node_.inputs[2] : "";
    if (weights.bias) {
      const std::string correction = w_.constant(*weights.bias);
      bias = bias.empty() ? correction : w_.node("Add", {bias, correction});
    }
    const std::string x = smoothed_input();
    const std::string filters = dequantised(weights.values, weights.scales, 0);
    if (calibration_.range) {
      std::vector<std::string> inputs = {on_grid(w_, x, opt::grid_for(*calibration_.range)),
                                         filters};
      if (!bias.empty()) inputs.push_back(bias);
      w_.node("Conv", inputs, node_.attributes);
      return;
    }
    const Axes axes = opt::axes_from(1, layer_.input());
    const Measured images = round_symmetrically(x, {axes.begin(), axes.end()},
                                                opt::may_be_negative(layer_.input()) ? 127 : 255);
    const std::string y =
        w_.node("Mul", {w_.node("Conv", {images.steps, filters}, node_.attributes), images.scale});
    if (bias.empty()) return;
    std::vector<int64_t> shape(axes.size(), 1);
    shape.front() = -1;
    w_.node("Add", {y, w_.node("Reshape", {bias, w_.integers(shape)})});
  }

  NodeWriter& w_;
  const onnx::Node& node_;
  const opt::Layer& layer_;
  Precision precision_;
  opt::Calibration calibration_;
  int64_t opset_;
};

}  // namespace

bool write_layer(NodeWriter& writer, const onnx::Node& node, const opt::Layer& layer,
                 const opt::LayerPrecision& chosen, int64_t opset) {
  return LayerWriter(writer, node, layer, chosen, opset).write();
}

std::string write_shared_input(NodeWriter& writer, const std::string& x, const opt::Layer& layer,
                               const opt::Calibration& calibration) {
  const opt::Grid grid = opt::grid_for(calibration.range.value());
  if (calibration.factors.empty()) return on_grid(writer, x, grid);
  const std::string factors = writer.numbers(calibration.factors, axes_after_channels(layer));
  return writer.node("Div", {on_grid(writer, writer.node("Mul", {x, factors}), grid), factors});
}

}  // namespace onnxc::api

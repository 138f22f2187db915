#include "onednn/base_ops.h"

#include <bit>
#include <limits>
#include <utility>

namespace onnxc::onednn {
namespace {

using Attributes = dnnl::primitive_attr;
using Descriptor = dnnl::primitive_desc;

constexpr auto kInference = dnnl::prop_kind::forward_inference;
constexpr bool kMayRefuse = true;
constexpr size_t kMaxSpatialAxes = 3;

class BaseOpBuilder {
 public:
  BaseOpBuilder(Values values, int32_t index, bool plainly, ScriptWriter& writer)
      : values_(values), value_(values[index]), plainly_(plainly), writer_(writer) {}

  BaseOp convolution(std::optional<int32_t> bias) {
    Window window = window_over_operand();
    const Tensor source = padded_if_irregular(window, 0);
    Tensor filters = operand(1);
    if (const int64_t groups = value_.parameters[value_.parameter_count - 1]; groups > 1) {
      Dims dims = filters.layout.get_dims();
      dims.front() /= groups;
      dims.insert(dims.begin(), groups);
      filters = writer_.reshaped(filters, dims);
    }
    BaseOp base = {.result = any_layout(dims_of(value_), type_of(value_)),
                   .operands = {{DNNL_ARG_SRC, source}, {DNNL_ARG_WEIGHTS, filters}}};
    const Layout biases = add_bias(base, bias, {value_.shape[1]});
    base.describe = [=](const Layout& result, const Attributes& attributes) -> Descriptor {
      return dnnl::convolution_forward::primitive_desc(
          cpu(), kInference, dnnl::algorithm::convolution_direct, any_like(source),
          any_like(filters), biases, result, window.strides, window.gaps, window.before,
          window.after, attributes, kMayRefuse);
    };
    return base;
  }

  BaseOp matmul(std::optional<int32_t> bias) {
    const Tensor left = strided(operand(0));
    const Tensor right = strided(operand(1));
    const Layout weights =
        is(values_[value_.operands[1]], "constant") ? any_like(right) : right.layout;
    BaseOp base = {.result = row_major(dims_of(value_), type_of(value_)),
                   .operands = {{DNNL_ARG_SRC, left}, {DNNL_ARG_WEIGHTS, right}}};
    const Layout biases = add_bias(base, bias, bias ? dims_of(values_[*bias]) : Dims());
    base.describe = [=](const Layout& result, const Attributes& attributes) -> Descriptor {
      return dnnl::matmul::primitive_desc(cpu(), left.layout, weights, biases, result, attributes,
                                          kMayRefuse);
    };
    return base;
  }

  BaseOp window_maxima() {
    Window window = window_over_operand();
    BaseOp base = pooling(dnnl::algorithm::pooling_max, window,
                          padded_if_irregular(window, -std::numeric_limits<float>::infinity()));
    base.fixup = fix_window_maxima(window);
    return base;
  }

  // oneDNN pools by means, and a mean times its count is not the sum unless that count is a power
  // of two. Padding makes it one.
  BaseOp global_sums() {
    Window window = window_over_operand();
    for (size_t axis = 0; axis < window.sizes.size(); ++axis) {
      const auto size =
          static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(window.sizes[axis])));
      window.after[axis] = size - std::exchange(window.sizes[axis], size);
    }
    BaseOp base = pooling(dnnl::algorithm::pooling_avg_include_padding, window, operand(0));
    base.factor = static_cast<float>(element_count(window.sizes));
    return base;
  }

  // As a depthwise convolution with ones, which divides by nothing.
  BaseOp window_sums() {
    Window window = window_over_operand();
    const Tensor source = padded_if_irregular(window, 0);
    Dims filters = window.sizes;
    filters.insert(filters.begin(), {value_.shape[1], 1, 1});
    const Layout ones = any_layout(filters, type_of(value_));
    return {.describe = [=](const Layout& result, const Attributes& attributes) -> Descriptor {
              return dnnl::convolution_forward::primitive_desc(
                  cpu(), kInference, dnnl::algorithm::convolution_direct, any_like(source), ones,
                  Layout(), result, window.strides, window.gaps, window.before, window.after,
                  attributes, kMayRefuse);
            },
            .result = any_layout(dims_of(value_), type_of(value_)),
            .operands = {{DNNL_ARG_SRC, source}},
            .weights_are_ones = true};
  }

  BaseOp softmax() {
    if (value_.parameter_count != 1) throw Refusal("oneDNN takes it along one axis only");
    const Tensor source = operand(0);
    const auto axis = static_cast<int>(value_.parameters[0]);
    return {.describe = [=](const Layout& result, const Attributes& attributes) -> Descriptor {
              return dnnl::softmax_forward::primitive_desc(
                  cpu(), kInference, dnnl::algorithm::softmax_accurate, source.layout, result, axis,
                  attributes, kMayRefuse);
            },
            .result = source.layout,
            .operands = {{DNNL_ARG_SRC, source}},
            .fixup = fix_softmax(axis)};
  }

  // As a layer normalisation of rows, which serves for an instance normalisation too.
  BaseOp normalize() {
    if (!reduces_from(value_.rank - value_.parameter_count))
      throw Refusal("oneDNN takes it over the last axes only");
    const Dims dims = dims_of(value_);
    const int64_t length = element_count(Dims(dims.begin() + value_.parameters[0], dims.end()));
    const Tensor rows =
        less_first_column(writer_.reshaped(operand(0), {element_count(dims) / length, length}));
    const float epsilon = number_in(values_[value_.operands[1]]).value();
    BaseOp base = {[=](const Layout& result, const Attributes& attributes) -> Descriptor {
                     return dnnl::layer_normalization_forward::primitive_desc(
                         cpu(), kInference, rows.layout, result, epsilon,
                         dnnl::normalization_flags::none, attributes, kMayRefuse);
                   },
                   rows.layout,
                   {{DNNL_ARG_SRC, rows}}};
    if (value_.operand_count > 2 && number_in(values_[value_.operands[2]]) != 1.0F)
      base.scale = operand(2);
    return base;
  }

  BaseOp elementwise(const Elementwise& function) {
    const Tensor first = tensor_of(function.first);
    const Dims dims = dims_of(value_);
    if (!function.second) {
      if (first.layout.get_dims() != dims) throw Refusal("its operand is broadcast");
      return {.describe = [=](const Layout& result, const Attributes& attributes) -> Descriptor {
                return dnnl::eltwise_forward::primitive_desc(cpu(), kInference, function.algorithm,
                                                             first.layout, result, function.alpha,
                                                             function.beta, attributes, kMayRefuse);
              },
              .result = first.layout,
              .operands = {{DNNL_ARG_SRC, first}},
              .fixup = function.needs_fixup ? fix_gelu() : Fixup()};
    }
    const Tensor second = tensor_of(*function.second);
    const Layout full =
        first.layout.get_dims() == dims ? first.layout : row_major(dims, type_of(value_));
    const Dims own = second.layout.get_dims();
    const Layout other = own == dims ? full : row_major(own, type_of(value_));
    return {.describe = [=](const Layout& result, const Attributes& attributes) -> Descriptor {
              return dnnl::binary::primitive_desc(cpu(), function.algorithm, first.layout, other,
                                                  result, attributes, kMayRefuse);
            },
            .result = full,
            .operands = {{DNNL_ARG_SRC_0, first}, {DNNL_ARG_SRC_1, second}},
            .fixup = function.needs_fixup ? fix_extremes() : Fixup()};
  }

  bool reduces_from(size_t first_axis) const {
    return value_.parameter_count + first_axis == value_.rank &&
           std::cmp_equal(value_.parameters[0], first_axis);
  }

 private:
  static Layout any_like(const Tensor& tensor) {
    return any_layout(tensor.layout.get_dims(), tensor.layout.get_data_type());
  }

  Tensor plain(const Tensor& tensor) { return writer_.reshaped(tensor, tensor.layout.get_dims()); }
  Tensor strided(const Tensor& tensor) {
    return tensor.layout.get_inner_nblks() == 0 ? tensor : plain(tensor);
  }
  Tensor tensor_of(int32_t index) {
    return plainly_ ? plain(writer_.tensor_of(index)) : writer_.tensor_of(index);
  }
  Tensor operand(size_t number) { return tensor_of(value_.operands[number]); }

  BaseOp pooling(dnnl::algorithm algorithm, const Window& window, const Tensor& source) const {
    return {[=](const Layout& result, const Attributes& attributes) -> Descriptor {
              return dnnl::pooling_forward::primitive_desc(
                  cpu(), kInference, algorithm, source.layout, result, window.strides, window.sizes,
                  window.gaps, window.before, window.after, attributes, kMayRefuse);
            },
            any_layout(dims_of(value_), type_of(value_)),
            {{DNNL_ARG_SRC, source}}};
  }

  // oneDNN rounds a row's mean at the row's magnitude, which may be far above its deviation.
  Tensor less_first_column(const Tensor& rows) {
    const Dims dims = {rows.layout.get_dims()[0], 1};
    Tensor column = rows;
    column.layout = Layout(dims, type_of(value_), rows.layout.get_strides());
    const Tensor first = writer_.scratch(row_major(dims, type_of(value_)));
    writer_.add_copy(column, first);
    Tensor shifted = writer_.scratch(rows.layout);
    writer_.add(dnnl::binary::primitive_desc(cpu(), dnnl::algorithm::binary_sub, rows.layout,
                                             first.layout, rows.layout, attributes_with({})),
                {{DNNL_ARG_SRC_0, rows}, {DNNL_ARG_SRC_1, first}, {DNNL_ARG_DST, shifted}});
    return shifted;
  }

  Window window_over_operand() const {
    if (value_.rank < 3 || value_.rank > 2 + kMaxSpatialAxes)
      throw Refusal("oneDNN takes 1 to 3 spatial axes");
    return {value_, values_[value_.operands[0]]};
  }

  Tensor padded_if_irregular(Window& window, float fill) {
    if (window.is_regular) return operand(0);
    Tensor result = writer_.padded(operand(0), window, fill);
    window.before = window.after = Dims(window.sizes.size());
    return result;
  }

  Layout add_bias(BaseOp& base, std::optional<int32_t> bias, const Dims& dims) {
    if (!bias) return {};
    return (base.operands[DNNL_ARG_BIAS] = writer_.reshaped(writer_.tensor_of(*bias), dims)).layout;
  }

  Values values_;
  const Value& value_;
  bool plainly_;
  ScriptWriter& writer_;
};

}  // namespace

size_t channel_axis(const Value& value) {
  return is(value, "matmul") || value.rank < 2 ? dims_of(value).size() - 1 : 1;
}

BaseOp base_op_of(Values values, int32_t index, std::optional<int32_t> bias, bool plainly,
                  ScriptWriter& writer) {
  const Value& value = values[index];
  BaseOpBuilder build(values, index, plainly, writer);
  if (is(value, "convolution")) return build.convolution(bias);
  if (is(value, "matmul")) return build.matmul(bias);
  if (is(value, "window_reduce_add")) return build.window_sums();
  if (is(value, "window_reduce_max")) return build.window_maxima();
  if (is(value, "softmax")) return build.softmax();
  if (is(value, "normalize")) return build.normalize();
  if (is(value, "reduce_add") || is(value, "reduce_max")) {
    if (!build.reduces_from(2)) throw Refusal("oneDNN takes it over all spatial axes only");
    return is(value, "reduce_add") ? build.global_sums() : build.window_maxima();
  }
  if (const auto function = as_elementwise(values, index)) return build.elementwise(*function);
  throw Refusal("the back end has no primitive for it");
}

}  // namespace onnxc::onednn

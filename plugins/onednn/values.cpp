#include "onednn/values.h"

#include <algorithm>
#include <array>
#include <limits>
#include <utility>

namespace onnxc::onednn {
namespace {

using Algorithm = dnnl::algorithm;
using DataType = dnnl::memory::data_type;

struct Function {
  enum class Form : uint8_t { Unary, Ordered, Commuting };
  std::string_view kind;
  Algorithm algorithm;
  Form form = Form::Unary;
  float alpha = 0;
  float beta = 0;
};

// Its exp and log are left out: they do not keep infinities and the smallest numbers.
constexpr auto kFunctions = std::to_array<Function>({
    {"add", Algorithm::binary_add, Function::Form::Commuting},
    {"multiply", Algorithm::binary_mul, Function::Form::Commuting},
    {"min", Algorithm::binary_min, Function::Form::Commuting},
    {"max", Algorithm::binary_max, Function::Form::Commuting},
    {"subtract", Algorithm::binary_sub, Function::Form::Ordered},
    {"divide", Algorithm::binary_div, Function::Form::Ordered},
    {"abs", Algorithm::eltwise_abs},
    {"sqrt", Algorithm::eltwise_sqrt},
    {"round", Algorithm::eltwise_round},
    {"sigmoid", Algorithm::eltwise_logistic},
    {"tanh", Algorithm::eltwise_tanh},
    {"gelu", Algorithm::eltwise_gelu_erf},
    {"swish", Algorithm::eltwise_swish, Function::Form::Unary, 1},
    {"hard_swish", Algorithm::eltwise_hardswish, Function::Form::Unary, 1.0F / 6, 0.5F},
    {"leaky_relu", Algorithm::eltwise_relu},
});

}  // namespace

const dnnl::engine& cpu() {
  // Never destroyed, since a program may outlive this library's statics.
  static const auto* const kEngine = new dnnl::engine(dnnl::engine::kind::cpu, 0);
  return *kEngine;
}

Dims dims_of(const Value& value) {
  return value.rank == 0 ? Dims{1} : Dims(value.shape, value.shape + value.rank);
}

int64_t element_count(const Dims& dims) {
  if (std::find(dims.begin(), dims.end(), 0) != dims.end()) return 0;
  int64_t count = 1;
  for (const int64_t dim : dims)
    if (__builtin_mul_overflow(count, dim, &count)) throw Refusal("it is too large");
  return count;
}

DataType type_of(const Value& value) {
  switch (value.type) {
    case ONNXC_F32:
      return DataType::f32;
    case ONNXC_I32:
      return DataType::s32;
    case ONNXC_I8:
      return DataType::s8;
    case ONNXC_U8:
      return DataType::u8;
    default:
      return DataType::undef;
  }
}

std::optional<float> number_in(const Value& value) {
  if (!is(value, "constant") || value.type != ONNXC_F32 || element_count(dims_of(value)) != 1)
    return std::nullopt;
  return *static_cast<const float*>(value.data);
}

Layout row_major(const Dims& dims, DataType type) {
  Dims strides(dims.size(), 1);
  for (size_t axis = dims.size() - 1; axis > 0; --axis)
    strides[axis - 1] = strides[axis] * std::max<int64_t>(dims[axis], 1);
  return {dims, type, strides};
}

Layout any_layout(const Dims& dims, DataType type) {
  return {dims, type, dnnl::memory::format_tag::any};
}

Layout layout_in_memory(const Value& value) {
  const Dims dims = dims_of(value);
  if (value.rank == 0 || element_count(dims) == 0) return row_major(dims, type_of(value));
  return {dims, type_of(value), Dims(value.strides, value.strides + value.rank)};
}

dnnl::primitive_attr attributes_with(const dnnl::post_ops& post_ops) {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  attributes.set_fpmath_mode(dnnl::fpmath_mode::strict);  // The environment may ask for bf16.
  attributes.set_post_ops(post_ops);
  return attributes;
}

Window::Window(const Value& value, const Value& operand) {
  const size_t axes = operand.rank - 2;
  const bool is_global = is(value, "reduce_add") || is(value, "reduce_max");
  for (size_t axis = 0; axis < axes; ++axis) {
    const auto parameter = [&](size_t list, int64_t if_global) {
      return is_global ? if_global : value.parameters[(list * axes) + axis];
    };
    const int64_t extent = operand.shape[2 + axis];
    const int64_t size = sizes.emplace_back(parameter(0, extent));
    const int64_t stride = strides.emplace_back(parameter(1, 1));
    const int64_t span = ((size - 1) * (gaps.emplace_back(parameter(2, 1) - 1) + 1)) + 1;
    const int64_t start = before.emplace_back(parameter(3, 0));
    const int64_t end =
        covered.emplace_back(((value.shape[2 + axis] - 1) * stride) + span) - start - extent;
    after.push_back(std::max<int64_t>(end, 0));
    is_regular &= start >= 0 && start < span && end > -stride && end < span;
  }
}

std::optional<Elementwise> as_elementwise(Values values, int32_t index, int32_t preferred) {
  const Value& value = values[index];
  const auto* function = std::find_if(kFunctions.begin(), kFunctions.end(),
                                      [&](const Function& each) { return is(value, each.kind); });
  if (function == kFunctions.end()) return std::nullopt;
  Elementwise result = {function->algorithm, function->alpha, function->beta, is(value, "gelu"),
                        value.operands[0]};
  if (is(value, "leaky_relu")) result.alpha = number_in(values[value.operands[1]]).value();
  if (is(value, "leaky_relu") && result.alpha == 0) {
    // oneDNN would take a maximum, which drops a NaN. This is x times a step at 0.
    result.algorithm = Algorithm::eltwise_hardswish;
    result.alpha = std::numeric_limits<float>::max();
    result.beta = 1;
  }
  if (function->form == Function::Form::Unary) return result;

  int32_t second = value.operands[1];
  if (function->form == Function::Form::Commuting &&
      (second == preferred || dims_of(values[result.first]) != dims_of(value)))
    std::swap(result.first, second);
  if (is(value, "max") && number_in(values[second]) == 0.0F && result.first == preferred) {
    // As a post-op. oneDNN's Relu makes 0 of a NaN. An ELU that is 0 below zero does not.
    result.algorithm = Algorithm::eltwise_elu;
  } else {
    result.needs_fixup = is(value, "max") || is(value, "min");
    result.second = second;
  }
  return result;
}

}  // namespace onnxc::onednn

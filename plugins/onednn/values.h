// The values that onnxc hands over, in oneDNN's terms.
#pragma once

#include <cstdint>
#include <oneapi/dnnl/dnnl.hpp>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>

#include "onnxc/backend.h"

namespace onnxc::onednn {

using Value = onnxc_backend_value;
using Values = std::span<const Value>;
using Dims = dnnl::memory::dims;
using Layout = dnnl::memory::desc;

// Why oneDNN does not compute a value.
struct Refusal : std::runtime_error {
  explicit Refusal(const std::string& reason, int32_t value = -1)
      : std::runtime_error(reason), value(value) {}
  int32_t value;
};

const dnnl::engine& cpu();

inline bool is(const Value& value, std::string_view kind) { return value.kind == kind; }
inline bool is_contraction(const Value& value) {
  return is(value, "convolution") || is(value, "matmul");
}

Dims dims_of(const Value& value);  // {1} for a scalar: to oneDNN, rank 0 means no tensor.
int64_t element_count(const Dims& dims);
dnnl::memory::data_type type_of(const Value& value);
std::optional<float> number_in(const Value& value);  // Of a constant that is one f32.

Layout row_major(const Dims& dims, dnnl::memory::data_type type);
Layout any_layout(const Dims& dims, dnnl::memory::data_type type);  // For oneDNN to choose.
Layout layout_in_memory(const Value& value);

dnnl::primitive_attr attributes_with(const dnnl::post_ops& post_ops);

// How a convolution, a window or a reduction of all spatial axes slides over its operand.
struct Window {
  Window(const Value& value, const Value& operand);

  Dims sizes;
  Dims strides;
  Dims gaps;  // One less than the dilations.
  Dims before;
  Dims after;
  Dims covered;            // How much of the padded operand it reads.
  bool is_regular = true;  // Else oneDNN may not take its padding: negative, or a window wide.
};

// An element-wise value, as oneDNN's binary or eltwise algorithm.
struct Elementwise {
  dnnl::algorithm algorithm = dnnl::algorithm::undef;
  float alpha = 0;
  float beta = 0;
  bool needs_fixup = false;  // And so cannot be a post-op.
  int32_t first = 0;  // Where the operands commute, `preferred`, or else one of the result's shape.
  std::optional<int32_t> second;
};
std::optional<Elementwise> as_elementwise(Values values, int32_t index, int32_t preferred = -1);

}  // namespace onnxc::onednn

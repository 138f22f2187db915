// Finds weights that are widened or dequantised constants, so that they can stay narrow.
#pragma once

#include <optional>

#include "cpu/generators/coding.h"
#include "ir/graph.h"
#include "opt/layout/view.h"

namespace onnxc::cpu {

// Whether the value is f32 cast from 16-bit floats, or i16 cast from i8.
bool is_widened(const Graph& graph, ValueId id);
// The same view of what such `weights` are a cast of.
std::optional<opt::View> narrow_weights_under(const Graph& graph, const opt::View& weights);

// A matrix that is (codes - zero) * scale.
struct CodedMatrix {
  Coding coding;
  opt::View view;  // Of the product, with the depth and the columns as its last axes.
  ValueId codes = 0;
  ValueId scale = 0;
  std::optional<ValueId> zero;

  int64_t bytes(int64_t width) const;
  void encode(const Graph& graph, int64_t width, std::span<std::byte> panels) const;
};

// `weights` is a constant of static shape and strides.
std::optional<CodedMatrix> coded_matrix_under(const Graph& graph, const opt::View& weights);

}  // namespace onnxc::cpu

// Finds f32 weights that are widened or dequantised constants, so that they can stay narrow.
#pragma once

#include <optional>

#include "generators/coding.h"
#include "ir/graph.h"
#include "schedule/view.h"

namespace onnxc {

// The same view of the 16-bit floats that `weights` are a cast of.
std::optional<View> narrow_floats_under(const Graph& graph, const View& weights);

// A matrix that is (codes - zero) * scale.
struct CodedMatrix {
  Coding coding;
  View view;  // Of the product, with the depth and the columns as its last axes.
  ValueId codes = 0;
  ValueId scale = 0;
  std::optional<ValueId> zero;

  int64_t bytes(int64_t width) const;
  void encode(const Graph& graph, int64_t width, std::span<std::byte> panels) const;
};

// `weights` is a constant of static shape and strides.
std::optional<CodedMatrix> coded_matrix_under(const Graph& graph, const View& weights);

}  // namespace onnxc

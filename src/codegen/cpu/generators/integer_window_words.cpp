// Which terms of an integer window share a word, and its weights in that order.
#include <algorithm>
#include <numeric>

#include "base/support/checked.h"
#include "codegen/cpu/generators/integer_window.h"
#include "codegen/cpu/generators/kernel_builder.h"
#include "codegen/fusion/elementwise.h"

namespace onnxc::codegen::cpu {
namespace {

constexpr int64_t kWeightsPerTask = 4096;

loop::Opcode dot_for(const IntegerWindow& op, const Target& target) {
  if (op.filters_dtype != DType::I8) return loop::Opcode::DotPairs;
  if (op.input_dtype == DType::U8 && target.integer_dot == IntegerDot::MixedBytes)
    return loop::Opcode::DotMixedBytes;
  if (op.input_dtype == DType::I8 && target.integer_dot == IntegerDot::SignedBytes)
    return loop::Opcode::DotSignedBytes;
  return loop::Opcode::DotPairs;
}

// Rows that the last plane has room for serve further rows of results.
void share_rows(WordLayout& layout, const Window& window, Dim height) {
  const size_t axis = layout.row_taps.size() - 1;
  if (window.dilations[axis] != 1) return;
  const int64_t slabs = element_count(layout.row_taps) / layout.row_taps[axis];
  const int64_t spare = (layout.planes * layout.rows / slabs) - layout.row_taps[axis];
  const int64_t more = std::clamp<int64_t>(height.range().max - 1, 0, spare / window.strides[axis]);
  layout.result_rows += more;
  layout.row_taps[axis] += more * window.strides[axis];
}

// The row of the filters that a row of the planes meets, for one row of results.
std::optional<int64_t> filter_row(const IntegerWindow& op, const WordLayout& layout, int64_t row,
                                  int64_t result_row) {
  if (row >= element_count(layout.row_taps)) return std::nullopt;
  if (layout.row_taps.empty()) return 0;
  const size_t axis = layout.row_taps.size() - 1;
  const int64_t size = op.window.sizes[axis].constant();
  const int64_t tap = (row % layout.row_taps[axis]) - (result_row * op.window.strides[axis]);
  if (tap < 0 || tap >= size) return std::nullopt;
  return (row / layout.row_taps[axis] * size) + tap;
}

}  // namespace

WordLayout choose_words(const IntegerWindow& op, const Shape& result, const Target& target) {
  WordLayout layout = {.dot = dot_for(op, target)};
  layout.parts = layout.dot == loop::Opcode::DotPairs ? 2 : 4;
  layout.rows = layout.parts / static_cast<int>(std::gcd<int64_t>(layout.parts, op.members));
  layout.words = op.members * layout.rows / layout.parts;
  for (size_t axis = 0; axis + 1 < op.window.sizes.size(); ++axis)
    layout.row_taps.push_back(op.window.sizes[axis].constant());
  layout.planes = ceil_divide(element_count(layout.row_taps), int64_t{layout.rows});
  if (!layout.row_taps.empty()) share_rows(layout, op.window, result[layout.row_taps.size()]);

  layout.lanes = target.vector_bytes / static_cast<int>(sizeof(int32_t));
  // Two registers of results narrow to bytes in fewer instructions than each alone.
  if (op.members == 1 && op.outputs == 1 && op.groups > layout.lanes) layout.lanes *= 2;
  // A vector's words come from two registers at most.
  const int64_t lanes_of_group = std::max(op.outputs, ceil_divide(layout.words, int64_t{2}));
  layout.block_groups = std::clamp<int64_t>(layout.lanes / lanes_of_group, 1, op.groups);
  layout.block_vectors = ceil_divide(layout.block_groups * op.outputs, int64_t{layout.lanes});
  return layout;
}

int64_t weight_count(const IntegerWindow& op, const WordLayout& layout) {
  return element_count(Extents{ceil_divide(op.groups, layout.block_groups), layout.block_vectors,
                               layout.result_rows, layout.planes, layout.words,
                               op.window.sizes.back().constant(), layout.lanes, layout.parts});
}

std::vector<int64_t> weight_sources(const IntegerWindow& op, const WordLayout& layout) {
  const int64_t taps = op.window.sizes.back().constant();
  const int64_t window = product(op.window.sizes).constant();
  const int64_t block_channels = layout.block_groups * op.outputs;
  std::vector<int64_t> sources(weight_count(op, layout), kZeroWeight);
  const int64_t word_size = int64_t{layout.lanes} * layout.parts;
  const int64_t terms = layout.planes * layout.words * layout.parts;
  for (int64_t result_row = 0; result_row < layout.result_rows; ++result_row) {
    for (int64_t term = 0; term < terms; ++term) {
      const int64_t plane = term / (op.members * layout.rows);
      const int64_t member = term / layout.rows % op.members;
      const auto row =
          filter_row(op, layout, (plane * layout.rows) + (term % layout.rows), result_row);
      for (int64_t channel = 0; row && channel < op.groups * op.outputs; ++channel) {
        const int64_t within = channel % block_channels;
        const int64_t vector =
            (channel / block_channels * layout.block_vectors) + (within / layout.lanes);
        const int64_t word =
            ((((vector * layout.result_rows) + result_row) * terms) + term) / layout.parts;
        const int64_t to = (word * taps * word_size) + (within % layout.lanes * layout.parts) +
                           (term % layout.parts);
        const int64_t from = (((channel * op.members) + member) * window) + (*row * taps);
        for (int64_t tap = 0; tap < taps; ++tap) sources[to + (tap * word_size)] = from + tap;
      }
    }
  }
  return sources;
}

GeneratedKernel generate_weight_arrangement(const IntegerWindow& op, const WordLayout& layout,
                                            int filters, int sources, int weights) {
  const int64_t count = weight_count(op, layout);
  const DType dtype = layout.weights_dtype();
  KernelBuilder b;
  b.loop(b.task_begin() * kWeightsPerTask, min(b.task_end() * kWeightsPerTask, count), 1,
         [&](loop::Expr i) {
           const loop::Expr source =
               b.load({loop::Scalar::I64}, advance(b.buffer(sources), i, sizeof(int64_t)));
           const loop::Expr weight =
               b.load({memory_scalar(op.filters_dtype)},
                      advance(b.buffer(filters), max(source, 0), element_bytes(op.filters_dtype)));
           b.store(advance(b.buffer(weights), i, element_bytes(dtype)),
                   convert(select(is_equal(source, kZeroWeight), like(weight, 0), weight),
                           memory_scalar(dtype)));
         });
  return b.finish("copy", ceil_divide(count, kWeightsPerTask), count);
}

}  // namespace onnxc::codegen::cpu

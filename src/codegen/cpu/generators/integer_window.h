// Integer convolution in narrow groups, depthwise too, by the target's dot product.
//
// A dot product takes words of neighbouring bytes, and a narrow group has too few channels to fill
// them. So a task first interleaves the input rows that it reads, padding included:
//
//   rows r0 r1 r2 r3   ->   plane[column][channel] = {r0, r1, r2, r3}
//
// A 3x3 window then takes three products in place of nine, and the fourth row serves a second row
// of results. The fusion's axes are [batch, spatial..., channels].
#pragma once

#include <optional>
#include <vector>

#include "base/target/target.h"
#include "codegen/fusion/fusion.h"

namespace onnxc::codegen::cpu {

struct IntegerWindow {
  DType input_dtype = DType::U8;
  DType filters_dtype = DType::I8;  // Or I16.
  Window window;                    // Its sizes are constant.
  int64_t groups = 1;
  int64_t members = 1;  // The input channels of a group.
  int64_t outputs = 1;  // Likewise.
  Shape input_spatial;
  Access input;             // Its channels are neighbours.
  int64_t pixel_bytes = 1;  // From one pixel of a row to the next.
  std::optional<int> fill;  // The buffer of the byte that padding reads, if that is not 0.
  int weights = 0;          // The buffer of the filters, as `weight_sources` arranges them.
};

// How the terms of a sum lie in words, and the results in vectors.
struct WordLayout {
  loop::Opcode dot = loop::Opcode::DotPairs;
  int parts = 2;             // Terms in a word.
  int rows = 1;              // Interleaved in one plane.
  int64_t words = 1;         // Of one group, in one column of a plane.
  int64_t planes = 1;        // They hold all the rows that a task reads.
  int64_t result_rows = 1;   // Of a task.
  Extents row_taps;          // The rows that a task reads, along each spatial axis but the last.
  int lanes = 1;             // Of one vector of results: one register, or two.
  int64_t block_groups = 1;  // So many groups share a vector, or else one group has several.
  int64_t block_vectors = 1;

  DType weights_dtype() const { return parts == 4 ? DType::I8 : DType::I16; }
};

// These two need only the types and sizes of `op`. `result` is in the fusion's order.
WordLayout choose_words(const IntegerWindow& op, const Shape& result, const Target& target);
// For each element of [vector][row of results][plane][word][tap][lane][part], its place in the
// row-major filters, or kZeroWeight.
inline constexpr int64_t kZeroWeight = -1;
std::vector<int64_t> weight_sources(const IntegerWindow& op, const WordLayout& layout);
int64_t weight_count(const IntegerWindow& op, const WordLayout& layout);

// Arranges filters that only a run knows. Its buffers are they, their sources and the result.
GeneratedKernel generate_weight_arrangement(const IntegerWindow& op, const WordLayout& layout,
                                            int filters, int sources, int weights);

// Its tasks go through the images, and through the rows of each, in order.
GeneratedKernel generate_integer_window(const Fusion& fusion, const IntegerWindow& op,
                                        const WordLayout& layout, const Target& target);

}  // namespace onnxc::codegen::cpu

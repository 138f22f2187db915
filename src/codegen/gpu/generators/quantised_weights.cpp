#include "codegen/gpu/generators/quantised_weights.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <numeric>

#include "base/support/checked.h"
#include "codegen/gpu/generators/kernel_builder.h"

namespace onnxc::codegen::gpu {
namespace {

using loop::Expr;
using loop::Opcode;
using loop::Scalar;

constexpr int kPanel = QuantisedWeights::kPanel;
constexpr int64_t kLongestChunk = 32;

int64_t padded_columns(const QuantisedMatrix& matrix) { return round_up(matrix.columns, kPanel); }

int64_t value_bytes(const QuantisedMatrix& matrix) {
  return checked_multiply(padded_columns(matrix), matrix.depth * matrix.bits / 8);
}

int parameter_count(const QuantisedMatrix& matrix) { return matrix.shared_zero_point ? 1 : 2; }

// The place of a column's first part, if each column has that many.
int64_t first_part(int64_t column, int64_t parts) {
  return (column / kPanel * parts * kPanel) + (column % kPanel);
}

Expr find_part(Expr start, Expr column, int64_t parts, Expr part, int64_t bytes_each) {
  const Expr panel = as_index(quotient(column, kPanel)) * start.builder().index(parts * kPanel);
  return advance(advance(start, panel + as_index(column & (kPanel - 1)), bytes_each), part,
                 kPanel * bytes_each);
}

Expr load_words(Expr pointer, int bits) {
  loop::Builder& b = pointer.builder();
  if (bits >= 32) return b.load({Scalar::I32, bits / 32}, pointer);
  return convert(b.load({bits == 8 ? Scalar::I8 : Scalar::I16}, pointer), Scalar::I32,
                 Opcode::ConvertUnsigned);
}

}  // namespace

int QuantisedWeights::chunk() const {
  return static_cast<int>(
      std::gcd(matrix.group, std::min(kLongestChunk, runtime::kGpuAlignment * 8 / matrix.bits)));
}

int64_t QuantisedWeights::bytes() const {
  const int64_t groups = checked_multiply(padded_columns(matrix), matrix.depth / matrix.group);
  return value_bytes(matrix) + checked_multiply(groups, parameter_count(matrix) * sizeof(float));
}

void pack_quantised_weights(const QuantisedWeights& weights, const QuantisedElements& elements,
                            std::span<std::byte> to) {
  const QuantisedMatrix& matrix = weights.matrix;
  const int64_t per_word = 32 / matrix.bits;
  const int64_t chunk = weights.chunk();
  const int64_t chunk_bytes = chunk * matrix.bits / 8;
  const int64_t parameter_bytes = parameter_count(matrix) * int64_t{sizeof(float)};
  const int64_t chunks = matrix.depth / chunk;
  const int64_t groups = matrix.depth / matrix.group;
  const std::span<std::byte> parameters = to.subspan(value_bytes(matrix));
  std::ranges::fill(to, std::byte{0});
  for (int64_t column = 0; column < matrix.columns; ++column) {
    int64_t element = matrix.element(column, 0);
    for (int64_t number = 0; number < chunks; ++number) {
      const int64_t start = (first_part(column, chunks) + (number * kPanel)) * chunk_bytes;
      for (int64_t at = start; at < start + chunk_bytes; at += sizeof(uint32_t)) {
        uint32_t word = 0;
        for (int64_t i = 0; i < per_word; ++i, element += matrix.depth_stride)
          word |= elements.value(element) << (i * matrix.bits);
        std::memcpy(&to[at], &word, sizeof(word));
      }
    }
    for (int64_t group = 0; group < groups; ++group) {
      element = matrix.element(column, group * matrix.group);
      const float pair[] = {elements.scale(element),
                            matrix.shared_zero_point ? 0 : elements.zero_point(element)};
      std::memcpy(&parameters[(first_part(column, groups) + (group * kPanel)) * parameter_bytes],
                  pair, parameter_bytes);
    }
  }
}

QuantisedRun load_run(const QuantisedWeights& weights, Expr column, Expr step, int count) {
  loop::Builder& b = column.builder();
  const QuantisedMatrix& matrix = weights.matrix;
  const int chunk = weights.chunk();
  const int run_bits = count * matrix.bits;
  ONNXC_CHECK(chunk % count == 0 && run_bits % 8 == 0);
  const Expr start = b.buffer(weights.buffer);
  Expr values = find_part(start, column, matrix.depth / chunk, quotient(step, chunk),
                          chunk * matrix.bits / 8);
  if (count < chunk) values = advance(values, quotient(step & (chunk - 1), count), run_bits / 8);

  const int64_t groups = matrix.depth / matrix.group;
  const int parameters = parameter_count(matrix);
  const Expr group = groups == 1 ? like(step, 0) : quotient(step, matrix.group);
  const Expr pair = b.load({Scalar::F32, parameters},
                           find_part(advance(start, b.index(value_bytes(matrix)), 1), column,
                                     groups, group, parameters * int64_t{sizeof(float)}));
  return {load_words(values, run_bits), extract(pair, 0),
          matrix.shared_zero_point ? like(extract(pair, 0), double{*matrix.shared_zero_point})
                                   : extract(pair, 1),
          count};
}

// A conversion from an integer is slow. Instead the value's bits, where they lie in their half of
// the word, become the mantissa of a power of two so large that they count in ones.
Expr unscaled_value(const QuantisedWeights& weights, const QuantisedRun& run, int position) {
  constexpr int kMantissaBits = 23;
  const int bits = weights.matrix.bits;
  const int first_bit = position * bits;
  Expr half = extract(run.words, first_bit / 32);
  if (first_bit % 32 >= 16) half = apply(Opcode::ShiftRightUnsigned, half, like(half, 16));
  const int shift = first_bit % 16;
  const auto base = static_cast<float>(1 << (kMantissaBits - shift));
  const Expr raised =
      bitcast((half & (((1 << bits) - 1) << shift)) | std::bit_cast<int32_t>(base), Scalar::F32);
  return weights.has_whole_zero_points ? raised - (run.zero_point + double{base})
                                       : (raised - double{base}) - run.zero_point;
}

Expr dequantise(const QuantisedWeights& weights, const QuantisedRun& run) {
  Expr values = run.words.builder().number({Scalar::F32, run.count}, 0);
  for (int i = 0; i < run.count; ++i)
    values = insert(values, i, unscaled_value(weights, run, i) * run.scale);
  return values;
}

}  // namespace onnxc::codegen::gpu

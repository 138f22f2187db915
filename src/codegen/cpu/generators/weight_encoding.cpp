#include "codegen/cpu/generators/weight_encoding.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <utility>

#include "codegen/fusion/elementwise.h"
#include "codegen/loop/arithmetic.h"

namespace onnxc::codegen::cpu {
namespace {

using loop::Expr;
using loop::Scalar;

constexpr int64_t kWordBytes = 4;
constexpr int64_t kLongestGroup = 32;

Expr load_row(const EncodedGroup& group, Scalar scalar, Expr row, int vector) {
  const Expr column = (row * group.panel.width()) + (vector * group.panel.lanes);
  return row.builder().load({scalar, group.panel.lanes},
                            advance(group.start, column, bit_width(scalar) / 8));
}

DType unsigned_type(int bits) {
  if (bits == 8) return DType::U8;
  return bits == 4 ? DType::U4 : DType::U2;
}

}  // namespace

int64_t WeightEncoding::header_bytes() const {
  if (is_float(stored)) return 0;
  return shared_zero_point ? kWordBytes : 2 * kWordBytes;
}

Expr EncodedGroup::scale(int vector) const {
  return load_row(*this, Scalar::F32, start.builder().index(0), vector);
}

Expr EncodedGroup::zero(int vector) const {
  if (encoding.shared_zero_point)
    return start.builder().number({Scalar::F32}, *encoding.shared_zero_point);
  return load_row(*this, Scalar::F32, start.builder().index(1), vector);
}

Expr EncodedGroup::words(Expr row, int vector) const {
  return load_row(*this, Scalar::I32, row + (encoding.header_bytes() / kWordBytes), vector);
}

void for_each_decoded_step(const WeightEncoding& encoding, PanelShape panel, Expr start, Expr steps,
                           const std::function<void(Expr, const std::vector<Expr>&)>& body) {
  loop::Builder& b = start.builder();
  std::vector<Expr> weights(panel.vectors);
  b.loop(quotient(steps, encoding.group), [&](Expr number) {
    const EncodedGroup group = {encoding, panel,
                                advance(start, number * panel.width(), encoding.group_bytes())};
    if (is_float(encoding.stored)) {
      for (int v = 0; v < panel.vectors; ++v)
        weights[v] = from_memory(load_row(group, memory_scalar(encoding.stored), b.index(0), v),
                                 encoding.stored);
      body(number, weights);
      return;
    }
    if (encoding.stored == DType::I8) {
      for (int v = 0; v < panel.vectors; ++v) {
        const Expr bytes = b.load({Scalar::I8, 2 * panel.lanes},
                                  advance(group.start, int64_t{2} * v * panel.lanes));
        weights[v] = bitcast(convert(bytes, Scalar::I16), Scalar::I32);
      }
      body(number, weights);
      return;
    }
    const int64_t per_word = encoding.values_per_word();
    b.loop(b.index(encoding.group / per_word), [&](Expr row) {
      std::vector<Expr> words(panel.vectors);
      for (int v = 0; v < panel.vectors; ++v) words[v] = group.words(row, v);
      for (int64_t step = 0; step < per_word; ++step) {
        for (int v = 0; v < panel.vectors; ++v) {
          const Expr value =
              (words[v] >> encoding.shift_of(step)) & ((1 << bit_width(encoding.stored)) - 1);
          weights[v] = (convert(value, Scalar::F32) - group.zero(v)) * group.scale(v);
        }
        body((number * encoding.group) + (row * per_word) + step, weights);
      }
    });
  });
}

WeightEncoding encoding_of(const QuantisedMatrix& matrix) {
  return {unsigned_type(matrix.bits), std::gcd(matrix.group, kLongestGroup),
          matrix.shared_zero_point};
}

void encode_panels(const QuantisedMatrix& matrix, const QuantisedElements& elements, int64_t width,
                   std::span<std::byte> panels) {
  const WeightEncoding encoding = encoding_of(matrix);
  std::fill(panels.begin(), panels.end(), std::byte{0});
  const int64_t groups = matrix.depth / encoding.group;
  const int64_t per_word = encoding.values_per_word();
  for (int64_t column = 0; column < matrix.columns; ++column) {
    for (int64_t group = 0; group < groups; ++group) {
      int64_t at = ((column / width * groups + group) * width * encoding.group_bytes()) +
                   (column % width * kWordBytes);
      const auto put = [&](auto word) {
        std::memcpy(&panels[std::exchange(at, at + (width * kWordBytes))], &word, kWordBytes);
      };
      int64_t element = matrix.element(column, group * encoding.group);
      put(elements.scale(element));
      if (!encoding.shared_zero_point) put(elements.zero_point(element));
      for (int64_t row = 0; row < encoding.group / per_word; ++row) {
        uint32_t word = 0;
        for (int64_t step = 0; step < per_word; ++step, element += matrix.depth_stride)
          word |= elements.value(element) << encoding.shift_of(step);
        put(word);
      }
    }
  }
}

}  // namespace onnxc::codegen::cpu

#include "cpu/generators/coding.h"

#include <algorithm>
#include <cstring>

#include "cpu/generators/elementwise.h"
#include "cpu/loop/arithmetic.h"

namespace onnxc::cpu {
namespace {

using loop::Expr;
using loop::Scalar;

constexpr int64_t kWordBytes = 4;

Expr load_row(const CodedGroup& group, Scalar scalar, Expr row, int vector) {
  const Expr column = (row * group.panel.width()) + (vector * group.panel.lanes);
  return row.builder().load({scalar, group.panel.lanes},
                            advance(group.start, column, bit_width(scalar) / 8));
}

uint32_t code_at(const CodeMatrix& matrix, int64_t element, int bits) {
  const auto byte = static_cast<uint32_t>(matrix.codes.bytes()[element * bits / 8]);
  return (byte >> (element * bits % 8)) & ((1U << bits) - 1);
}

}  // namespace

int64_t Coding::header_bytes() const {
  if (is_float(codes)) return 0;
  return shared_zero ? kWordBytes : 2 * kWordBytes;
}

Expr CodedGroup::scale(int vector) const {
  return load_row(*this, Scalar::F32, start.builder().index(0), vector);
}

Expr CodedGroup::zero(int vector) const {
  if (coding.shared_zero) return start.builder().number({Scalar::F32}, *coding.shared_zero);
  return load_row(*this, Scalar::F32, start.builder().index(1), vector);
}

Expr CodedGroup::words(Expr row, int vector) const {
  return load_row(*this, Scalar::I32, row + (coding.header_bytes() / kWordBytes), vector);
}

void for_each_decoded_step(const Coding& coding, PanelShape panel, Expr start, Expr steps,
                           const std::function<void(Expr, const std::vector<Expr>&)>& body) {
  loop::Builder& b = start.builder();
  std::vector<Expr> weights(panel.vectors);
  b.loop(quotient(steps, coding.group), [&](Expr number) {
    const CodedGroup group = {coding, panel,
                              advance(start, number * panel.width(), coding.group_bytes())};
    if (is_float(coding.codes)) {
      for (int v = 0; v < panel.vectors; ++v)
        weights[v] =
            from_memory(load_row(group, memory_scalar(coding.codes), b.index(0), v), coding.codes);
      body(number, weights);
      return;
    }
    if (coding.codes == DType::I8) {
      for (int v = 0; v < panel.vectors; ++v) {
        const Expr bytes = b.load({Scalar::I8, 2 * panel.lanes},
                                  advance(group.start, int64_t{2} * v * panel.lanes));
        weights[v] = bitcast(convert(bytes, Scalar::I16), Scalar::I32);
      }
      body(number, weights);
      return;
    }
    const int64_t per_word = coding.codes_per_word();
    b.loop(b.index(coding.group / per_word), [&](Expr row) {
      std::vector<Expr> words(panel.vectors);
      for (int v = 0; v < panel.vectors; ++v) words[v] = group.words(row, v);
      for (int64_t step = 0; step < per_word; ++step) {
        for (int v = 0; v < panel.vectors; ++v) {
          const Expr code =
              (words[v] >> coding.shift_of(step)) & ((1 << bit_width(coding.codes)) - 1);
          weights[v] = (convert(code, Scalar::F32) - group.zero(v)) * group.scale(v);
        }
        body((number * coding.group) + (row * per_word) + step, weights);
      }
    });
  });
}

void encode_panels(const Coding& coding, int64_t width, const CodeMatrix& matrix,
                   std::span<std::byte> panels) {
  std::fill(panels.begin(), panels.end(), std::byte{0});
  const int bits = bit_width(coding.codes);
  const auto bias = static_cast<uint32_t>(code_bias(matrix.codes.dtype()));
  const int64_t groups = matrix.depth / coding.group;
  const int64_t per_word = coding.codes_per_word();
  for (int64_t column = 0; column < matrix.columns; ++column) {
    for (int64_t group = 0; group < groups; ++group) {
      int64_t at = ((column / width * groups + group) * width * coding.group_bytes()) +
                   (column % width * kWordBytes);
      const auto put = [&](auto word) {
        std::memcpy(&panels[std::exchange(at, at + (width * kWordBytes))], &word, kWordBytes);
      };
      int64_t element = matrix.first + (column * matrix.column_stride) +
                        (group * coding.group * matrix.depth_stride);
      const auto [scale, zero] = matrix.scale_and_zero(element);
      put(scale);
      if (!coding.shared_zero) put(zero + static_cast<float>(bias));
      for (int64_t row = 0; row < coding.group / per_word; ++row) {
        uint32_t word = 0;
        for (int64_t step = 0; step < per_word; ++step, element += matrix.depth_stride)
          word |= (code_at(matrix, element, bits) ^ bias) << coding.shift_of(step);
        put(word);
      }
    }
  }
}

}  // namespace onnxc::cpu

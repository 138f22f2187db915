// Weight encodings: weights that stay 16-bit or quantised in their panels, and are widened or
// dequantised in registers.
//
// A panel of 16-bit floats is like one of f32, and a panel of i8 like one of i16 in pairs. A panel
// of unsigned quantised values for f32 is a series of groups, each some steps of depth long: a
// scale for each column, a zero point for each if they differ, and then rows of 32-bit words, each
// with the next values of one column.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "codegen/fusion/quantised_matrix.h"
#include "codegen/loop/builder.h"

namespace onnxc::codegen::cpu {

struct WeightEncoding {
  DType stored = DType::F16;  // F16, BF16, I8, U8, U4 or U2.
  int64_t group = 1;
  std::optional<float> shared_zero_point;

  int64_t values_per_word() const { return 32 / bit_width(stored); }
  // Of one column, in one group.
  int64_t header_bytes() const;
  int64_t group_bytes() const {
    return stored == DType::I8 ? 2 : header_bytes() + (group * bit_width(stored) / 8);
  }
  // Each byte of a word takes one of four steps, so that a mask gives a dot product its operand.
  int64_t shift_of(int64_t step) const { return (step % 4 * 8) + (step / 4 * bit_width(stored)); }
};

// The columns of one panel, in registers.
struct PanelShape {
  int vectors;
  int lanes;

  int64_t width() const { return int64_t{vectors} * lanes; }
};

// Reads the group at `start`.
struct EncodedGroup {
  const WeightEncoding& encoding;
  PanelShape panel;
  loop::Expr start;

  loop::Expr scale(int vector) const;
  loop::Expr zero(int vector) const;
  loop::Expr words(loop::Expr row, int vector) const;
};

// Calls `body` with each of the panel's first `steps` steps, and its weights.
void for_each_decoded_step(
    const WeightEncoding& encoding, PanelShape panel, loop::Expr start, loop::Expr steps,
    const std::function<void(loop::Expr, const std::vector<loop::Expr>&)>& body);

WeightEncoding encoding_of(const QuantisedMatrix& matrix);
void encode_panels(const QuantisedMatrix& matrix, const QuantisedElements& elements, int64_t width,
                   std::span<std::byte> panels);

}  // namespace onnxc::codegen::cpu

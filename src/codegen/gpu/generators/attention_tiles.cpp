#include "codegen/gpu/generators/attention_tiles.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <numeric>
#include <utility>

#include "codegen/fusion/elementwise.h"

namespace onnxc::codegen::gpu {
namespace {

using loop::Expr;
using loop::Scalar;

constexpr int kBankRowBytes = 128;
constexpr int kLoadsInFlight = 4;

}  // namespace

int padded_length(int length) {
  return length > kMostWarpColumns ? static_cast<int>(round_up(length, 4 * kFragmentColumns))
                                   : length;
}

int tile_pitch(DType dtype, int length) {
  return static_cast<int>(round_up(padded_length(length) * element_bytes(dtype), kSliceBytes)) +
         kChunkBytes;
}

OperandTile::OperandTile(const AttentionOperand& operand, Coordinate head, Axes line_axes,
                         int inner_axis, Expr start, int lines)
    : operand_(operand),
      head_(std::move(head)),
      line_axes_(std::move(line_axes)),
      inner_axis_(inner_axis),
      start_(start),
      lines_(lines),
      length_(static_cast<int>(operand.fusion.extents[inner_axis].constant())),
      pitch_(tile_pitch(operand.dtype(), length_)),
      lanes_(std::gcd(length_, kChunkBytes / static_cast<int>(element_bytes(operand.dtype())))) {
  find_plain_load();
}

void OperandTile::find_plain_load() {
  const Fusion& fusion = operand_.fusion;
  const auto is_zero = [&](const Term& term) {
    return term.kind == Term::Kind::Literal && term.literal.to_floats().front() == 0;
  };
  const Term* term = &fusion.terms[operand_.term];
  while (term->kind == Term::Kind::Compute) {
    const std::vector<TermId>& from = term->operands;
    if (term->dtype != operand_.dtype() && term->dtype != DType::F32) return;
    if (std::holds_alternative<Cast>(term->operation)) {
      term = &fusion.terms[from[0]];
    } else if (std::holds_alternative<Select>(term->operation) && !is_kept_ &&
               is_zero(fusion.terms[from[2]]) && !changes_along(fusion, from[0], inner_axis_)) {
      is_kept_ = from[0];
      term = &fusion.terms[from[1]];
    } else {
      return;
    }
  }
  constexpr int kSmallestCopy = 4;
  if (term->kind == Term::Kind::Load && term->dtype == operand_.dtype() &&
      term->access.strides[inner_axis_] == 1 &&
      lanes_ * element_bytes(term->dtype) >= kSmallestCopy &&
      is_aligned(term->access, fusion.extents, {inner_axis_}, lanes_))
    plain_ = &term->access;
}

// Whether neighbours in memory are on neighbouring lines.
bool OperandTile::lies_across() const {
  return std::ranges::any_of(operand_.fusion.terms, [&](const Term& term) {
    return term.kind == Term::Kind::Load && is_float(term.dtype) &&
           term.access.strides[line_axes_.front()] == 1 && term.access.strides[inner_axis_] != 1;
  });
}

Expr OperandTile::at(Expr line, Expr byte) const {
  return advance(start_, (line * pitch_) + byte, 1);
}

std::vector<Coordinate> OperandTile::coordinates(Expr line, Expr column) const {
  return {head_, {line_axes_, line}, {{inner_axis_}, column}};
}

Expr OperandTile::read(Expr line, Expr column) const {
  Point point(operand_.fusion, coordinates(line, column), Lanes{lanes_});
  return splat(point.value(operand_.term), lanes_);
}

void OperandTile::fill(KernelBuilder& b, Expr first, Expr count) const {
  const int unit_bytes = lanes_ * static_cast<int>(element_bytes(operand_.dtype()));
  const int units = (pitch_ - kChunkBytes) / unit_bytes;
  const bool across = lies_across();
  const int most =
      across ? std::max(b.threads() / lines_, 1) : std::min(kBankRowBytes / unit_bytes, kWarpSize);
  const int per_line = std::min(static_cast<int>(std::bit_ceil(unsigned(units))), most);
  const int per_turn = b.threads() / per_line;
  Expr slot = across ? b.thread() & (per_turn - 1) : quotient(b.thread(), per_line);
  const Expr unit = across ? quotient(b.thread(), per_turn) : b.thread() & (per_line - 1);
  // Eight threads store at once. Where they span several lines, those must not share banks.
  if (const int spanned = 8 / per_line; !across && unit_bytes == kChunkBytes && spanned > 1)
    slot = (slot & -8) + ((slot & (spanned - 1)) * per_line) + quotient(slot & 7, spanned);

  const int steps = static_cast<int>(ceil_divide(units, per_line));
  int together = std::min(steps, kLoadsInFlight);
  while (steps % together != 0) --together;
  b.loop(b.i32(0), b.i32(lines_), per_turn, [&](Expr turn) {
    const Expr local = turn + slot;
    const Expr line = first + convert(min(local, count - 1), first.scalar());
    b.when(per_turn <= lines_ ? b.integer({Scalar::Bit}, 1) : local < lines_, [&] {
      b.loop(b.i32(0), b.i32(steps), together, [&](Expr step) {
        std::vector<Expr> columns;
        for (int i = 0; i < together; ++i)
          columns.push_back((unit + ((step + i) * per_line)) * lanes_);
        fill_line(b, at(local, b.i32(0)), line, local < count, columns);
      });
    });
  });
}

void OperandTile::fill_line(KernelBuilder& b, Expr to, Expr line, Expr is_wanted,
                            const std::vector<Expr>& columns) const {
  const DType dtype = operand_.dtype();
  const int64_t size = element_bytes(dtype);
  // The threads of a line overshoot no length that they divide.
  const bool overshoots = length_ * size % kBankRowBytes != 0 || lies_across();
  const Expr always = b.integer({Scalar::Bit}, 1);
  if (plain_ != nullptr && is_kept_)
    is_wanted =
        is_wanted & Point(operand_.fusion, coordinates(line, b.i32(0)), Lanes{}).value(*is_kept_);
  std::vector<std::function<void()>> stores;  // After all loads, so that those overlap.
  for (const Expr column : columns) {
    const Expr is_read = overshoots ? is_wanted & (column < length_) : is_wanted;
    const Expr inside = overshoots ? min(column, length_ - lanes_) : column;
    const Expr target = advance(to, column, size);
    if (plain_ != nullptr) {
      Expr from = b.buffer(plain_->buffer);
      for (const Coordinate& each : coordinates(line, inside))
        from = advance(from, offset_of(each, operand_.fusion.extents, plain_->strides), size);
      stores.emplace_back(
          [=, this] { copy_async(target, from, lanes_ * static_cast<int>(size), is_read); });
    } else {
      const Expr value = read(line, inside);
      const Expr stored = to_memory(select(is_read, value, like(value, 0)), dtype);
      stores.emplace_back([=, &b] { b.store(target, stored); });
    }
  }
  for (size_t i = 0; i < columns.size(); ++i)
    b.when(overshoots ? columns[i] < (pitch_ - kChunkBytes) / size : always, stores[i]);
}

}  // namespace onnxc::codegen::gpu

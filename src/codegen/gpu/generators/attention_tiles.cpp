#include "codegen/gpu/generators/attention_tiles.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <numeric>
#include <utility>

#include "codegen/fusion/elementwise.h"

namespace onnxc::codegen::gpu {
namespace {

using loop::Expr;
using loop::MatrixType;
using loop::Scalar;

constexpr int kBankRowBytes = 128;
constexpr int kLoadsInFlight = 4;
constexpr loop::Type kSums = {Scalar::F32, 4};

Expr part(Expr vector, int first, int lanes) {
  if (vector.lanes() == lanes) return vector;
  return vector.builder().pure(loop::Opcode::Part, {vector.scalar(), lanes}, {vector}, first);
}

Expr vector_of(const std::vector<Expr>& lanes) {
  Expr vector = splat(like(lanes.front(), 0), static_cast<int>(lanes.size()));
  for (int lane = 0; lane < std::ssize(lanes); ++lane) vector = insert(vector, lane, lanes[lane]);
  return vector;
}

// Multiplies fragments as precisely as an operand asks.
//
// float32 takes three TF32 products. Unlike `add_split_products` they keep infinities: those go
// into the large products as they are, and the small ones count only where they are finite. Each
// operand is halved, so that none is rounded up to an infinity.
class Multiplier {
 public:
  explicit Multiplier(const AttentionOperand& operand)
      : type_(matrix_type_of(operand.dtype()).value_or(MatrixType::Tf32)),
        splits_(type_ == MatrixType::Tf32 && !operand.is_rounded_to_tf32) {}

  struct Sums {
    Expr large;
    Expr small;
  };

  bool splits() const { return splits_; }

  SplitFragment prepare(Expr fragment) const {
    constexpr int kTf32Bits = -(1 << 13);
    if (type_ != MatrixType::Tf32) return {fragment};
    const Expr x = bitcast(fragment, Scalar::F32);
    if (!splits_) return {round_to_tf32(x)};
    const Expr high = round_to_tf32(x * 0.5);
    const Expr low = multiply_add(x, like(x, 0.5), -bitcast(high, Scalar::F32));
    return {high, bitcast(low, Scalar::I32) & kTf32Bits};
  }

  void add(Sums& sums, const SplitFragment& left, const SplitFragment& right) const {
    if (splits_) sums.small = matrix_multiply(type_, left.low, right.high, sums.small);
    sums.large = matrix_multiply(type_, left.high, right.high, sums.large);
    if (splits_) sums.small = matrix_multiply(type_, left.high, right.low, sums.small);
  }

  Expr finish(const Sums& sums) const {
    if (!splits_) return sums.large;
    const Expr is_finite = abs(sums.small) < std::numeric_limits<double>::infinity();
    return select(is_finite, sums.large + sums.small, sums.large) * 4;
  }

 private:
  MatrixType type_;
  bool splits_;
};

}  // namespace

int tile_pitch(DType dtype, int length) {
  return static_cast<int>(round_up(length * element_bytes(dtype), kSliceBytes)) + kChunkBytes;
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

SumFragments multiply_by_keys(KernelBuilder& b, const OperandTile& queries, Expr row,
                              const OperandTile& keys, Expr key, int count) {
  const Multiplier multiplier(keys.operand());
  const Expr zeros = b.number(kSums, 0);
  std::vector<std::pair<loop::Variable, loop::Variable>> all;
  for (int i = 0; i < count; i += kFragmentColumns) all.emplace_back(zeros, zeros);

  const int together = keys.slices() % 2 == 0 ? 2 : 1;
  const Expr lane = b.lane();
  const Expr left = queries.at(row + (lane & 15), lane & 16);
  const Expr right = keys.at(key + (lane & 7), (lane & (together == 2 ? 24 : 8)) * 2);
  b.loop(b.i32(0), b.i32(keys.slices()), together, [&](Expr first) {
    std::vector<SplitFragment> rows;
    for (int slice = 0; slice < together; ++slice)
      rows.push_back(
          multiplier.prepare(load_matrices(advance(left, first + slice, kSliceBytes), 4)));
    Expr line = advance(right, first, kSliceBytes);
    for (const auto& [large, small] : all) {
      const Expr loaded = load_matrices(line, 2 * together);
      // A tensor core truncates its sums, so float32's large ones are added up outside.
      Multiplier::Sums sums = {multiplier.splits() ? zeros : large.get(), small.get()};
      for (int slice = 0; slice < together; ++slice)
        multiplier.add(sums, rows[slice], multiplier.prepare(part(loaded, 2 * slice, 2)));
      large.set(multiplier.splits() ? large.get() + sums.large : sums.large);
      if (multiplier.splits()) small.set(sums.small);
      line = advance(line, int64_t{kFragmentColumns} * keys.pitch());
    }
  });
  SumFragments scores;
  for (const auto& [large, small] : all)
    scores.push_back(multiplier.finish({large.get(), small.get()}));
  return scores;
}

void multiply_by_values(KernelBuilder& b, const SumFragments& weights, const OperandTile& values,
                        Expr key, const std::function<void(int, Expr)>& use) {
  const Multiplier multiplier(values.operand());
  const DType dtype = values.operand().dtype();
  const bool is_wide = dtype == DType::F32;
  // Two fragments of sums are a left one of 16-bit numbers. One is a left one of TF32, if the
  // slice's depth counts the even keys first.
  std::vector<SplitFragment> left;
  for (size_t i = 0; i < weights.size(); i += is_wide ? 1 : 2) {
    std::vector<Expr> lanes;
    for (const int lane : is_wide ? Axes{0, 2, 1, 3} : Axes{0, 1, 2, 3, 4, 5, 6, 7})
      lanes.push_back(extract(weights[i + (lane / 4)], lane % 4));
    left.push_back(multiplier.prepare(bitcast(to_memory(vector_of(lanes), dtype), Scalar::I32)));
  }

  const Expr lane = b.lane();
  const Expr start = is_wide ? values.at(key + ((lane & 3) * 2), lane & 28)
                             : values.at(key + (lane & 15), lane & 16);
  const int64_t slice_keys = kSliceBytes / element_bytes(dtype);
  const int together = is_wide ? 1 : 2;  // The fragments in 32 bytes of a line.
  const Expr zeros = b.number(kSums, 0);
  for (int first = 0; first * kFragmentColumns < values.length(); first += together) {
    const auto wanted =
        std::min<int64_t>(together, ceil_divide(values.length(), kFragmentColumns) - first);
    std::vector<Multiplier::Sums> sums(wanted, {zeros, zeros});
    for (int slice = 0; slice < std::ssize(left); ++slice) {
      const Expr at = advance(
          start, (slice * slice_keys * values.pitch()) + (int64_t{first} / together * kSliceBytes));
      const Expr loaded = is_wide ? vector_of({b.load({Scalar::I32}, at),
                                               b.load({Scalar::I32}, advance(at, values.pitch()))})
                                  : load_matrices(at, 4, /*transposed=*/true);
      for (int i = 0; i < wanted; ++i)
        multiplier.add(sums[i], left[slice], multiplier.prepare(part(loaded, 2 * i, 2)));
    }
    for (int i = 0; i < wanted; ++i) use(first + i, multiplier.finish(sums[i]));
  }
}

}  // namespace onnxc::codegen::gpu

#include "codegen/cpu/generators/block_product.h"

#include <bit>
#include <limits>
#include <numeric>
#include <vector>

#include "codegen/fusion/elementwise.h"

namespace onnxc::codegen::cpu {
namespace {

using loop::Expr;
using loop::Opcode;
using loop::Scalar;
using loop::Variable;

constexpr int64_t kUnroll = 4;
constexpr int kLeastRows = 24;         // Enough to pay for reading the matrix from a farther cache.
constexpr double kRounder = 0x1.8p23;  // Adding it leaves the nearest integer in the low bits.
constexpr auto kRounderBits = std::bit_cast<int32_t>(static_cast<float>(kRounder));
constexpr double kLeastScale = 0x1p-60;
constexpr int32_t kSignBit = std::numeric_limits<int32_t>::min();

int column_steps_of(ComputeType compute) {
  if (compute == ComputeType::Int8Rows) return 127;
  return compute == ComputeType::Int7Rows ? 63 : 0;
}

Expr add_product(Opcode opcode, Expr a, Expr b, Expr sum) {
  if (opcode != Opcode::DotShortSum) return dot(opcode, a, b, sum);
  return sum + apply(Opcode::SettleShortSum, dot(opcode, a, b, like(sum, 0)));
}

// NaN unless the span is finite.
Expr scale_for(Expr span, int steps) {
  const Expr scale = max(span * static_cast<float>(1.0 / steps), kLeastScale);
  return multiply_add(scale, like(scale, 0), scale);
}

// Floats of one sign are ordered as their bits are, with NaN beyond infinity. So these two keep it.
Expr larger_positive(Expr a, Expr b) { return max(a, b); }
Expr larger_negative(Expr a, Expr b) { return apply(Opcode::MaxUnsigned, a, b); }

}  // namespace

BlockShape choose_block_shape(const Target& target) {
  BlockShape shape = {.lanes = static_cast<int>(target.vector_bytes / kWordBytes),
                      .tile_rows = target.vector_registers >= 32 ? 8 : 6,
                      .tile_strips = 2};
  shape.rows = std::lcm(shape.lanes, shape.tile_rows);
  while (shape.rows < kLeastRows) shape.rows *= 2;
  return shape;
}

BlockProduct::Format BlockProduct::choose_format(const Problem& problem, const Target& target) {
  if (problem.operand == DType::U8) return {Opcode::DotMixedBytes, Scalar::I8};
  if (problem.operand == DType::I8) return {Opcode::DotSignedBytes, Scalar::I8};
  if (problem.operand == DType::I16) return {Opcode::DotPairs, Scalar::I16};
  const ComputeType compute = problem.compute;
  if (compute == ComputeType::Bf16 && target.bf16_dot) return {Opcode::DotBf16, Scalar::I16};
  if (column_steps_of(compute) == 0) return {};
  switch (target.integer_dot) {
    case IntegerDot::Pairs:
      // Two products with 7 bits fit 16, which the target's sums of neighbouring bytes have.
      if (compute == ComputeType::Int7Rows && target.multiplies_pairs)
        return {Opcode::DotShortSum, Scalar::I8};
      return {Opcode::DotPairs, Scalar::I16};
    case IntegerDot::MixedBytes:
      return {Opcode::DotMixedBytes, Scalar::I8};
    case IntegerDot::SignedBytes:
      return {Opcode::DotSignedBytes, Scalar::I8, 128};
  }
  ONNXC_UNREACHABLE();
}

BlockProduct::BlockProduct(KernelBuilder& b, const Target& target, const BlockShape& shape,
                           const Problem& problem)
    : b_(b),
      shape_(shape),
      problem_(problem),
      format_(choose_format(problem, target)),
      column_steps_(column_steps_of(problem.compute)),
      words_(ceil_divide(problem.depth, Dim(format_.parts()))),
      blocks_(max(ceil_divide(words_, Dim(kBlockWords)), 1)),
      strips_(ceil_divide(problem.columns, Dim(shape.lanes))),
      packed_(b.reserve_scratch(strips_ * words_ * target.vector_bytes)),
      staging_(b.reserve_scratch(problem.depth * target.vector_bytes)),
      column_scales_(b.reserve_scratch(strips_ * target.vector_bytes)),
      column_sums_(b.reserve_scratch(blocks_ * strips_ * target.vector_bytes)),
      left_(problem.left ? *problem.left : RowBlock(b, shape.rows, words_)),
      sums_(b, shape.rows, problem.columns),
      row_scales_(b, shape.rows),
      row_factors_(b, shape.rows),
      zero_points_(b, shape.rows),
      lows_(b, shape.rows, {Scalar::I32, shape.lanes}),
      highs_(b, shape.rows, {Scalar::I32, shape.lanes}) {}

bool BlockProduct::has_zero_points() const {
  return rounds_to_bytes() && (!problem_.takes_weights || format_.row_bias != 0);
}

bool BlockProduct::has_row_scales() const { return rounds_to_bytes() || problem_.takes_weights; }

Expr BlockProduct::strip_at(Expr strip, Expr word) const {
  const int64_t bytes = shape_.lanes * kWordBytes;
  return advance(advance(packed_, strip * b_.index(words_), bytes), word, bytes);
}

Expr BlockProduct::column_sums_at(Expr block, Expr strip) const {
  return advance(column_sums_, (block * b_.index(strips_)) + strip, shape_.lanes * kWordBytes);
}

// Floats as parts of words.
Expr BlockProduct::narrowed(Expr x) const {
  if (problem_.compute != ComputeType::Bf16) return x;
  if (format_.parts() == 1) return emit_cast(x, DType::F32, DType::BF16);
  return b_.pure(Opcode::RoundToBf16, {Scalar::I16, x.lanes()}, {x});
}

void BlockProduct::store_left(Expr row, Expr first, Expr parts) const {
  b_.store(left_.at(row, first, bit_width(format_.part) / 8), parts);
}

// ---- The matrix

void BlockProduct::pack_matrix(Expr matrix, Dim depth_stride, Dim column_stride) const {
  const int lanes = shape_.lanes;
  const loop::Type vector = {Scalar::F32, lanes};
  // The rows that complete a tile must not hold what looks like denormals, which may be slow.
  if (!problem_.left) left_.clear(lanes);
  for (int row = 0; has_row_scales() && row < shape_.rows; row += lanes)
    row_scales_.set(b_.index(row), b_.number(vector, 0));

  const int64_t size = bit_width(operand_scalar()) / 8;
  const int64_t per_word = kWordBytes / size;
  const auto column_at = [&](Expr column) {
    return advance(matrix, column * b_.index(column_stride), size);
  };
  const Expr columns = b_.index(problem_.columns);
  if (depth_stride != 1 || column_stride == 1 || column_stride % per_word != 0 ||
      problem_.depth % per_word != 0) {
    for_each_vector(b_.index(0), columns, problem_.columns, lanes, [&](Expr column, Lanes part) {
      pack_strip(quotient(column, lanes), [&](Expr k) {
        const Expr first = advance(column_at(column), k * b_.index(depth_stride), size);
        return splat(load_lanes(operand_scalar(), first, column_stride, part), lanes);
      });
    });
    return;
  }
  const bool is_rounded = rounds_to_bytes() || problem_.compute == ComputeType::Bf16;
  b_.loop(b_.index(strips_), [&](Expr strip) {
    copy_transposed({.from = column_at(strip * lanes),
                     .from_stride = column_stride / per_word,
                     .to = is_rounded ? staging_ : strip_at(strip, b_.index(0)),
                     .to_stride = lanes,
                     .rows = b_.index(problem_.depth / per_word),
                     .columns = min(columns - (strip * lanes), lanes)},
                    vector);
    if (!is_rounded) return;
    pack_strip(strip,
               [&](Expr k) { return b_.load(vector, advance(staging_, k, lanes * kWordBytes)); });
  });
}

void BlockProduct::pack_strip(Expr strip, const std::function<Expr(Expr)>& read) const {
  const int parts = format_.parts();
  const int bits = bit_width(format_.part);
  const Expr factors = rounds_to_bytes() ? measure_strip(strip, read) : Expr();
  const auto part_of = [&](Expr x, int part) {
    if (!factors)
      return convert(narrowed(x), Scalar::I32, Opcode::ConvertUnsigned) << (part * bits);
    const Expr steps = bitcast((x * factors) + kRounder, Scalar::I32);
    const Expr low_bits = part == parts - 1 ? steps : steps & ((1 << bits) - 1);
    return low_bits << (part * bits);
  };
  const Expr depth = b_.index(problem_.depth);
  const auto pack_word = [&](Expr word, bool is_whole) {
    if (parts == 1) return b_.store(strip_at(strip, word), narrowed(read(word)));
    Expr all = b_.integer({Scalar::I32, shape_.lanes}, 0);
    for (int part = 0; part < (is_whole ? parts : parts - 1); ++part) {
      const Expr k = (word * parts) + part;
      const Expr next = part_of(read(is_whole ? k : min(k, depth - 1)), part);
      all = all | (is_whole ? next : select(k < depth, next, like(next, 0)));
    }
    b_.store(strip_at(strip, word), all);
  };
  const Expr whole = b_.index(problem_.depth / parts);
  b_.loop(whole, [&](Expr word) { pack_word(word, true); });
  if (problem_.depth % parts != 0)
    b_.when(whole < b_.index(words_), [&] { pack_word(whole, false); });
  if (has_zero_points()) sum_strip(strip);
}

// Stores the scales of its columns, and gives their reciprocals.
Expr BlockProduct::measure_strip(Expr strip, const std::function<Expr(Expr)>& read) const {
  const Variable largest(b_.integer({Scalar::I32, shape_.lanes}, 0));
  b_.loop(b_.index(problem_.depth), [&](Expr k) {
    largest.set(larger_positive(largest.get(), bitcast(read(k), Scalar::I32) & ~kSignBit));
  });
  const Expr scales = scale_for(bitcast(largest.get(), Scalar::F32), column_steps_);
  b_.store(advance(column_scales_, strip, shape_.lanes * kWordBytes), scales);
  return 1 / scales;
}

void BlockProduct::sum_strip(Expr strip) const {
  const loop::Type vector = {Scalar::I32, shape_.lanes};
  const Expr ones = b_.integer(vector, format_.parts() == 2 ? 0x00010001 : 0x01010101);
  b_.loop(b_.index(blocks_), [&](Expr block) {
    const Variable sum(b_.integer(vector, 0));
    b_.loop(block * kBlockWords, min((block + 1) * kBlockWords, b_.index(words_)), 1,
            [&](Expr word) {
              const Expr parts = b_.load(vector, strip_at(strip, word));
              sum.set(sum.get() + add_product(format_.multiply_add, ones, parts, like(ones, 0)));
            });
    b_.store(column_sums_at(block, strip), -sum.get());
  });
}

// ---- The rows

void BlockProduct::pack_rows(Expr count, const Reader& read) const {
  const Reader read_whole = [&](Expr row, Expr first, Lanes lanes) {
    return filled(read(row, first, lanes), lanes, b_.number({operand_scalar()}, 0));
  };
  if (rounds_to_bytes()) return pack_rows_of_bytes(count, read_whole);
  b_.loop(count, [&](Expr row) {
    walk_row(b_, problem_.depth, shape_.lanes, [&](Expr first, Lanes lanes) {
      store_left(row, first, narrowed(read_whole(row, first, lanes)));
    });
  });
}

void BlockProduct::pack_rows_of_bytes(Expr count, const Reader& read) const {
  const int lanes = shape_.lanes;
  b_.loop(count, [&](Expr row) {
    const Variable low(b_.integer({Scalar::I32, lanes}, kSignBit));
    const Variable high(b_.integer({Scalar::I32, lanes}, 0));
    walk_row(b_, problem_.depth, lanes, [&](Expr first, Lanes part) {
      const Expr bits = bitcast(read(row, first, part), Scalar::I32);
      low.set(larger_negative(low.get(), fold_lanes(bits, larger_negative, lanes)));
      high.set(larger_positive(high.get(), fold_lanes(bits, larger_positive, lanes)));
    });
    lows_.set(row, low.get());
    highs_.set(row, high.get());
  });
  b_.loop(b_.index(0), count, lanes, [&](Expr first) {
    const Expr least = bitcast(lows_.fold(first, larger_negative), Scalar::F32);
    const Expr most = bitcast(highs_.fold(first, larger_positive), Scalar::F32);
    const Expr scales = scale_for(most - least, 255);
    const Expr factors = 1 / scales;
    row_scales_.set(first, scales);
    row_factors_.set(first, factors);
    const Expr zero_points = convert(apply(Opcode::Round, -least * factors), Scalar::I32);
    zero_points_.set(first, zero_points - format_.row_bias);
  });
  b_.loop(count, [&](Expr row) {
    const Expr factor = row_factors_.get({Scalar::F32}, row);
    const Expr zero_point = zero_points_.get({Scalar::I32}, row);
    walk_row(b_, problem_.depth, lanes, [&](Expr first, Lanes part) {
      const Expr steps = bitcast((read(row, first, part) * factor) + kRounder, Scalar::I32);
      const Expr highest = like(steps, kRounderBits + 255 - format_.row_bias);
      store_left(row, first, convert(min(steps + zero_point, highest), format_.part));
    });
  });
}

void BlockProduct::store_weights(Expr row, Expr first, Expr weights) const {
  if (!rounds_to_bytes()) return store_left(row, first, narrowed(weights));
  const Expr steps = bitcast(weights + (kRounder - format_.row_bias), Scalar::I32);
  store_left(row, first, convert(steps, format_.part));
}

void BlockProduct::scale_weights(Expr first, Expr factors) const {
  ONNXC_CHECK(has_row_scales());
  row_scales_.set(first, factors);
  if (has_zero_points())
    zero_points_.set(first, b_.integer({Scalar::I32, shape_.lanes}, -format_.row_bias));
}

// ---- The product

void BlockProduct::multiply(Expr count) const {
  const int wide = shape_.tile_strips;
  const Expr whole = b_.index(strips_ / wide * wide);
  b_.loop(b_.index(blocks_), [&](Expr block) {
    const auto multiply_strips = [&](Expr first, int strips) {
      b_.loop(b_.index(0), count, shape_.tile_rows,
              [&](Expr row) { multiply_tile(block, row, first, strips); });
    };
    b_.loop(b_.index(0), whole, wide, [&](Expr strip) { multiply_strips(strip, wide); });
    if (strips_ % wide != 0)
      b_.loop(whole, b_.index(strips_), 1, [&](Expr strip) { multiply_strips(strip, 1); });
  });
}

void BlockProduct::multiply_tile(Expr block, Expr first_row, Expr first_strip, int strips) const {
  const int lanes = shape_.lanes;
  const loop::Type words = {format_.parts() == 1 ? Scalar::F32 : Scalar::I32, lanes};
  const loop::Type results = {sum_scalar(), lanes};
  std::vector<Variable> sums;
  for (int row = 0; row < shape_.tile_rows; ++row) {
    for (int strip = 0; strip < strips; ++strip) {
      sums.emplace_back(has_zero_points()
                            ? b_.load(words, column_sums_at(block, first_strip + strip)) *
                                  zero_points_.get({Scalar::I32}, first_row + row)
                            : b_.number(rounds_to_bytes() ? words : results, 0));
    }
  }

  const auto add_products = [&](Expr word) {
    std::vector<Expr> right(strips);
    for (int strip = 0; strip < strips; ++strip)
      right[strip] = b_.load(words, strip_at(first_strip + strip, word));
    auto sum = sums.begin();
    for (int row = 0; row < shape_.tile_rows; ++row) {
      const Expr left = b_.load({words.scalar}, left_.at(first_row + row, word));
      for (const Expr columns : right) {
        sum->set(add_product(format_.multiply_add, left, columns, sum->get()));
        ++sum;
      }
    }
  };
  const Expr begin = block * kBlockWords;
  const Expr end = min(begin + kBlockWords, b_.index(words_));
  const bool is_even = words_ % kUnroll == 0;
  const Expr unrolled = is_even ? end : end & -kUnroll;
  b_.loop(begin, unrolled, kUnroll, [&](Expr word) {
    for (int64_t step = 0; step < kUnroll; ++step) add_products(word + step);
  });
  if (!is_even) b_.loop(unrolled, end, 1, add_products);

  const auto store_sums = [&](bool adds) {
    auto sum = sums.begin();
    for (int row = 0; row < shape_.tile_rows; ++row) {
      const Expr scale =
          has_row_scales() ? row_scales_.get({Scalar::F32}, first_row + row) : Expr();
      for (int strip = 0; strip < strips; ++strip) {
        const Expr column = (first_strip + strip) * lanes;
        Expr x = convert((sum++)->get(), results.scalar);
        if (rounds_to_bytes())
          x = x * b_.load(results, advance(column_scales_, column, kWordBytes));
        if (scale) x = x * scale;
        const Expr place = sums_.at(first_row + row, column);
        b_.store(place, adds ? x + b_.load(results, place) : x);
      }
    }
  };
  b_.when(is_equal(block, 0), [&] { store_sums(false); }, [&] { store_sums(true); });
}

}  // namespace onnxc::codegen::cpu

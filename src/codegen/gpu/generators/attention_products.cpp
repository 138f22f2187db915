#include "codegen/gpu/generators/attention_products.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "codegen/fusion/elementwise.h"

namespace onnxc::codegen::gpu {
namespace {

using loop::Expr;
using loop::MatrixType;
using loop::Scalar;

constexpr loop::Type kSums = {Scalar::F32, 4};
// Weights are scaled up by this, away from the denormals of f16.
constexpr double kWeightScale = 0x1p15;

// A fragment as a sum of fragments, the largest first.
using Parts = std::vector<Expr>;

// Multiplies as precisely as the right operand asks. An f32 that must not be rounded is split into
// parts. Unlike in `add_split_products`, infinities are kept: they go into the product of the large
// parts as they are, and the small products count only where they are finite.
class Multiplier {
 public:
  struct Sums {
    Expr large;
    Expr small;
  };

  explicit Multiplier(const AttentionOperand& right)
      : dtype_(right.dtype()),
        type_(matrix_type_of(dtype_).value_or(MatrixType::Tf32)),
        splits_(dtype_ == DType::F32 ? !right.is_rounded_to_tf32 : right.is_widened) {}

  bool splits() const { return splits_; }

  // An f32 is halved, so that none is rounded up to an infinity.
  Parts of_loaded(Expr fragment) const {
    if (dtype_ != DType::F32) return {fragment};
    const Expr x = bitcast(fragment, Scalar::F32);
    if (!splits_) return {round_to_tf32(x)};
    const Expr high = round_to_tf32(x * 0.5);
    const Expr low = multiply_add(x, like(x, 0.5), -bitcast(high, Scalar::F32));
    return {high, bitcast(low, Scalar::I32) & loop::kTf32Mask};
  }

  Parts of_weights(Expr weights) const {
    if (dtype_ == DType::F32) return of_loaded(weights);
    if (!splits_) return {bitcast(to_memory(weights, dtype_), Scalar::I32)};
    // Only a weight of 0 may become 0, which would make NaN of an infinite value.
    constexpr double kLeastF16 = 0x1p-24;
    Expr rest = weights;
    if (dtype_ == DType::F16)
      rest = select(0 < weights, max(weights * kWeightScale, kLeastF16), weights);
    Parts parts;
    for (int i = 0; i < (dtype_ == DType::F16 ? 2 : 3); ++i) {
      const Expr rounded = to_memory(rest, dtype_);
      parts.push_back(bitcast(rounded, Scalar::I32));
      rest = rest - from_memory(rounded, dtype_);
    }
    return parts;
  }

  void add(Sums& sums, const Parts& left, const Parts& right) const {
    for (size_t i = 1; i < left.size(); ++i)
      sums.small = matrix_multiply(type_, left[i], right[0], sums.small);
    sums.large = matrix_multiply(type_, left[0], right[0], sums.large);
    for (size_t i = 1; i < right.size(); ++i)
      sums.small = matrix_multiply(type_, left[0], right[i], sums.small);
  }

  Expr finish(const Sums& sums) const {
    if (!splits_) return sums.large;
    const Expr is_finite = abs(sums.small) < std::numeric_limits<double>::infinity();
    const Expr sum = select(is_finite, sums.large + sums.small, sums.large);
    return dtype_ == DType::BF16 ? sum : sum * (dtype_ == DType::F32 ? 4 : 1 / kWeightScale);
  }

 private:
  DType dtype_;
  MatrixType type_;
  bool splits_;
};

}  // namespace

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
    std::vector<Parts> rows;
    for (int slice = 0; slice < together; ++slice)
      rows.push_back(
          multiplier.of_loaded(load_matrices(advance(left, first + slice, kSliceBytes), 4)));
    Expr line = advance(right, first, kSliceBytes);
    for (const auto& [large, small] : all) {
      const Expr loaded = load_matrices(line, 2 * together);
      // A tensor core truncates its sums, so float32's large ones are added up outside.
      Multiplier::Sums sums = {multiplier.splits() ? zeros : large.get(), small.get()};
      for (int slice = 0; slice < together; ++slice)
        multiplier.add(sums, rows[slice], multiplier.of_loaded(part_of(loaded, 2 * slice, 2)));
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
                        Expr key, Expr column, int columns,
                        const std::function<void(int, Expr)>& use) {
  const Multiplier multiplier(values.operand());
  const int64_t size = element_bytes(values.operand().dtype());
  const bool is_wide = size == sizeof(float);
  // Two fragments of sums are a left one of 16-bit numbers. One is a left one of TF32, if the
  // slice's depth counts the even keys first.
  std::vector<Parts> left;
  for (size_t i = 0; i < weights.size(); i += is_wide ? 1 : 2) {
    std::vector<Expr> lanes;
    for (const int lane : is_wide ? Axes{0, 2, 1, 3} : Axes{0, 1, 2, 3, 4, 5, 6, 7})
      lanes.push_back(extract(weights[i + (lane / 4)], lane % 4));
    left.push_back(multiplier.of_weights(vector_of(lanes)));
  }

  const Expr lane = b.lane();
  const Expr start = is_wide ? values.at(key + ((lane & 3) * 2), (column * size) + (lane & 28))
                             : values.at(key + (lane & 15), (column * size) + (lane & 16));
  const int together = is_wide ? 1 : 2;  // The fragments in 32 bytes of a line.
  const auto fragments = static_cast<int>(ceil_divide(columns, kFragmentColumns));
  const Expr zeros = b.number(kSums, 0);
  for (int first = 0; first < fragments; first += together) {
    std::vector<Multiplier::Sums> sums(std::min(together, fragments - first), {zeros, zeros});
    for (int64_t slice = 0; slice < std::ssize(left); ++slice) {
      const Expr at = advance(start, (slice * (kSliceBytes / size) * values.pitch()) +
                                         (size * first * kFragmentColumns));
      const Expr loaded =
          is_wide ? loop::vector_of({b.load({Scalar::I32}, at),
                                     b.load({Scalar::I32}, advance(at, values.pitch()))})
                  : load_matrices(at, 4, /*transposed=*/true);
      for (int i = 0; i < std::ssize(sums); ++i)
        multiplier.add(sums[i], left[slice], multiplier.of_loaded(part_of(loaded, 2 * i, 2)));
    }
    for (int i = 0; i < std::ssize(sums); ++i) use(first + i, multiplier.finish(sums[i]));
  }
}

}  // namespace onnxc::codegen::gpu

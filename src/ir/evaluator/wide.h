// Arithmetic on elements widened to double, int64_t or uint64_t.
#pragma once

#include <cmath>
#include <cstdint>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "ir/evaluator/offsets.h"
#include "ir/primitive.h"

namespace onnxc::inline ir::eval {

// Gives `work(T{})` for the wide type T that holds every value of `dtype`.
template <class Work>
Tensor with_wide_type(DType dtype, const Work& work) {
  if (is_float(dtype)) return work(double{});
  if (is_signed_integer(dtype)) return work(int64_t{});
  if (is_integer(dtype) || dtype == DType::Bool) return work(uint64_t{});
  throw Error(Kind::UnsupportedType, "cannot compute with " + std::string(name_of(dtype)));
}

template <class T>
std::vector<T> widened(const Tensor& tensor) {
  std::vector<T> values(tensor.size());
  read_row(tensor, 0, std::span(values));
  return values;
}

// Writes results of arithmetic. What overflows becomes an infinity where the type has one.
template <class T>
void store(Tensor& tensor, int64_t first, std::span<T> row) {
  write_row(tensor, first, std::span<const T>(row), {.saturate = tensor.dtype() != DType::F8E5M2});
}

template <class T>
Tensor narrowed(DType dtype, const Extents& extents, std::vector<T>& values) {
  Tensor tensor = Tensor::uninitialized(dtype, extents);
  store(tensor, 0, std::span(values));
  return tensor;
}

// Reads a tensor from its start, as if it were broadcast to `extents`.
template <class T>
class RowReader {
 public:
  RowReader(const Tensor& tensor, const Extents& extents)
      : tensor_(tensor),
        offsets_(extents, broadcast_strides(tensor.extents(), extents)),
        repeated_(tensor.size() < element_count(extents) ? widened<T>(tensor) : std::vector<T>()) {}
  explicit RowReader(const Tensor& tensor) : RowReader(tensor, tensor.extents()) {}

  // The caller may change the row. It lasts until the next call.
  std::span<T> next(int64_t count) {
    row_.resize(count);
    if (repeated_.empty()) {
      read_row(tensor_, position_, std::span(row_));
      position_ += count;
    } else {
      const std::span<const int64_t> offsets = offsets_.next(count);
      for (int64_t i = 0; i < count; ++i) row_[i] = repeated_[offsets[i]];
    }
    return row_;
  }

 private:
  const Tensor& tensor_;
  Offsets offsets_;
  std::vector<T> repeated_;  // All of a tensor that is read more than once.
  std::vector<T> row_;
  int64_t position_ = 0;
};

// The type in which sums and products of T are defined whatever their size.
template <class T>
using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;

template <class T>
bool is_nan(T x) {
  if constexpr (std::is_floating_point_v<T>) return std::isnan(x);
  return false;
}

template <class T>
T combine(Combiner combiner, T total, T x) {
  switch (combiner) {
    case Combiner::Replace:
      return x;
    case Combiner::Add:
      return static_cast<T>(static_cast<Wrapping<T>>(total) + static_cast<Wrapping<T>>(x));
    case Combiner::Multiply:
      return static_cast<T>(static_cast<Wrapping<T>>(total) * static_cast<Wrapping<T>>(x));
    case Combiner::Min:
      return x < total || is_nan(x) ? x : total;
    case Combiner::Max:
      return x > total || is_nan(x) ? x : total;
  }
  ONNXC_UNREACHABLE();
}

// Combines each element of `row` into the total at its offset, in order.
template <class T>
void combine_at(Combiner combiner, std::vector<T>& totals, std::span<const int64_t> offsets,
                std::span<T> row) {
  for (size_t i = 0; i < row.size(); ++i)
    totals[offsets[i]] = combine(combiner, totals[offsets[i]], row[i]);
}

}  // namespace onnxc::inline ir::eval

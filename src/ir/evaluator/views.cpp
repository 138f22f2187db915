#include "base/support/checked.h"
#include "ir/evaluator/compute.h"
#include "ir/evaluator/offsets.h"

namespace onnxc::inline ir::eval {
namespace {

constexpr int64_t kBandWidth = 32;

// As `copy_view`, a few columns at a time, so that a cache line that is read for one row of the
// result is still there for the next.
Tensor copy_in_bands(const Tensor& x, const Extents& extents, const Strides& strides) {
  Tensor result = Tensor::uninitialized(x.dtype(), extents);
  Extents band = extents;
  for (int64_t column = 0; column < extents.back(); column += kBandWidth) {
    band.back() = std::min(kBandWidth, extents.back() - column);
    Offsets to(band, dense_strides(extents), column);
    Offsets from(band, strides, column * strides.back());
    for_each_chunk(element_count(band), [&](int64_t, int64_t count) {
      transfer_elements(result, to.next(count), x, from.next(count));
    });
  }
  return result;
}

}  // namespace

Tensor iota(int64_t count, int64_t first, int64_t step) {
  Tensor result = Tensor::uninitialized(DType::I64, {count});
  const std::span<int64_t> elements = result.mutable_elements<int64_t>();
  for (int64_t i = 0; i < count; ++i) elements[i] = first + (i * step);
  return result;
}

Tensor transpose(const Tensor& x, const Axes& order) {
  const Strides dense = dense_strides(x.extents());
  Extents extents;
  Strides strides;
  for (const int axis : order) {
    extents.push_back(x.extents().at(axis));
    strides.push_back(dense[axis]);
  }
  if (extents.empty() || extents.back() <= kBandWidth || strides.back() == 1)
    return copy_view(x, extents, strides);
  return copy_in_bands(x, extents, strides);
}

Tensor broadcast(const Tensor& x, const Extents& extents) {
  if (x.extents() == extents) return x;
  return copy_view(x, extents, broadcast_strides(x.extents(), extents));
}

Tensor slice(const Tensor& x, const Extents& starts, const Extents& steps, const Extents& extents) {
  ONNXC_CHECK(extents.size() == x.extents().size());
  Strides strides = dense_strides(x.extents());
  int64_t start = 0;
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    const int64_t step = extents[axis] > 1 ? steps.at(axis) : 0;  // An unused step may be huge.
    const int64_t first = starts.at(axis);
    const int64_t last = saturating_add(first, saturating_multiply(extents[axis] - 1, step));
    ONNXC_CHECK(std::min(first, last) >= 0 && std::max(first, last) < x.extents()[axis]);
    start += first * strides[axis];
    strides[axis] *= step;
  }
  return copy_view(x, extents, strides, start);
}

Tensor pad(const Tensor& x, const Tensor& fill, const Extents& before, const Extents& extents) {
  ONNXC_CHECK(fill.size() == 1 && extents.size() == x.extents().size());
  Tensor result = copy_view(fill, extents, Strides(extents.size(), 0));
  if (x.size() == 0) return result;
  const Strides strides = dense_strides(extents);
  int64_t start = 0;
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    ONNXC_CHECK(before.at(axis) >= 0 && before[axis] <= extents[axis] - x.extents()[axis]);
    start += before[axis] * strides[axis];
  }
  Offsets to(x.extents(), strides, start);
  Offsets from(x.extents(), dense_strides(x.extents()));
  for_each_chunk(x.size(), [&](int64_t, int64_t count) {
    transfer_elements(result, to.next(count), x, from.next(count));
  });
  return result;
}

}  // namespace onnxc::inline ir::eval

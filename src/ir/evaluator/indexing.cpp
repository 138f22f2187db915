#include "ir/evaluator/compute.h"
#include "ir/evaluator/wide.h"

namespace onnxc::inline ir::eval {
namespace {

[[noreturn]] void fail_index(int64_t index, int64_t extent) {
  throw Error(
      {.kind = Kind::IndexOutOfRange,
       .message = fmt::format("index {} is out of range for an axis of {} elements", index, extent),
       .found = fmt::format("index {}", index),
       .expected = extent == 0 ? "" : fmt::format("{} to {}", -extent, extent - 1)});
}

// The strides in the data of the result's axes, leaving out what the indices add.
Strides followed_strides(const Extents& data, const Axes& follows, const Extents& extents) {
  ONNXC_CHECK(follows.size() == data.size());
  const Strides dense = dense_strides(data);
  Strides strides(extents.size(), 0);
  for (size_t axis = 0; axis < data.size(); ++axis) {
    if (follows[axis] == kIndexed) continue;
    ONNXC_CHECK(extents.at(follows[axis]) <= data[axis]);
    strides[follows[axis]] += dense[axis];
  }
  return strides;
}

// The offsets in the data from which a Gather reads, in the order of its result.
class Places {
 public:
  Places(const Extents& data, const Axes& follows, std::span<const Tensor> indices,
         const Extents& extents)
      : followed_(extents, followed_strides(data, follows, extents)) {
    const Strides dense = dense_strides(data);
    for (size_t axis = 0; axis < data.size(); ++axis) {
      if (follows[axis] != kIndexed) continue;
      ONNXC_CHECK(indexed_.size() < indices.size());
      indexed_.push_back({{indices[indexed_.size()], extents}, data[axis], dense[axis]});
    }
  }

  std::span<const int64_t> next(int64_t count) {
    const std::span<int64_t> offsets = followed_.next(count);
    for (auto& [reader, extent, stride] : indexed_) {
      const std::span<const int64_t> indices = reader.next(count);
      for (int64_t i = 0; i < count; ++i) {
        const int64_t index = indices[i];
        if (index < -extent || index >= extent) fail_index(index, extent);
        offsets[i] += (index < 0 ? index + extent : index) * stride;
      }
    }
    return offsets;
  }

 private:
  struct IndexedAxis {
    RowReader<int64_t> reader;
    int64_t extent;
    int64_t stride;
  };
  Offsets followed_;
  std::vector<IndexedAxis> indexed_;
};

Tensor replace(const Tensor& data, const Tensor& updates, Places& places) {
  Tensor result = data.copy();
  Offsets from(updates.extents(), dense_strides(updates.extents()));
  for_each_chunk(updates.size(), [&](int64_t, int64_t count) {
    transfer_elements(result, places.next(count), updates, from.next(count));
  });
  return result;
}

template <class T>
Tensor accumulate(Combiner combiner, const Tensor& data, const Tensor& updates, Places& places) {
  std::vector<T> totals = widened<T>(data);
  RowReader<T> reader(updates);
  for_each_chunk(updates.size(), [&](int64_t, int64_t count) {
    combine_at(combiner, totals, places.next(count), reader.next(count));
  });
  return narrowed(data.dtype(), data.extents(), totals);
}

}  // namespace

Tensor gather(const Tensor& data, const Axes& follows, std::span<const Tensor> indices,
              const Extents& extents) {
  Tensor result = Tensor::uninitialized(data.dtype(), extents);
  Places places(data.extents(), follows, indices, extents);
  for_each_chunk(result.size(), [&](int64_t first, int64_t count) {
    pick_elements(result, first, data, places.next(count));
  });
  return result;
}

Tensor scatter(const Scatter& how, const Tensor& data, const Tensor& updates,
               std::span<const Tensor> indices) {
  if (updates.size() == 0) return data;
  Places places(data.extents(), how.follows, indices, updates.extents());
  if (how.combiner == Combiner::Replace) return replace(data, updates, places);
  return with_wide_type(
      data.dtype(), [&]<class T>(T) { return accumulate<T>(how.combiner, data, updates, places); });
}

}  // namespace onnxc::inline ir::eval

#include "onednn/fixups.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <limits>
#include <oneapi/dnnl/dnnl_threadpool.hpp>
#include <utility>

namespace onnxc::onednn {
namespace {

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr int64_t kLeastShare = 1 << 14;

// An index into a tensor. Tasks must not throw, so it does not allocate.
using Position = std::array<int64_t, DNNL_MAX_NDIMS>;

// The elements of a tensor of floats in any layout. An axis of size 1 broadcasts.
class Elements {
 public:
  explicit Elements(const dnnl::memory& memory)
      : data_(static_cast<float*>(memory.get_data_handle())),
        dims_(memory.get_desc().get_dims()),
        strides_(memory.get_desc().get_strides()),
        blocks_(memory.get_desc().get_inner_blks()),
        blocked_axes_(memory.get_desc().get_inner_idxs()) {}

  const Dims& dims() const { return dims_; }

  float& operator[](Position position) const {
    for (size_t axis = 0; axis < dims_.size(); ++axis)
      if (dims_[axis] == 1) position[axis] = 0;
    int64_t offset = 0;
    int64_t stride = 1;
    for (size_t i = blocks_.size(); i-- > 0; stride *= blocks_[i]) {
      offset += position[blocked_axes_[i]] % blocks_[i] * stride;
      position[blocked_axes_[i]] /= blocks_[i];
    }
    for (size_t axis = 0; axis < dims_.size(); ++axis) offset += position[axis] * strides_[axis];
    return data_[offset];
  }

 private:
  float* data_;
  Dims dims_;
  Dims strides_;
  Dims blocks_;
  Dims blocked_axes_;
};

Position position_of(int64_t index, const Dims& dims) {
  Position position{};
  for (size_t axis = dims.size(); axis-- > 0; index /= dims[axis])
    position[axis] = index % dims[axis];
  return position;
}

template <class Work>
void share_out(const dnnl::stream& stream, int64_t count, const Work& work) {
  auto* threads = dnnl::threadpool_interop::get_threadpool(stream);
  const auto shares = std::clamp<int64_t>(count / kLeastShare, 1, threads->get_num_threads());
  threads->parallel_for(static_cast<int>(shares), [&](int share, int) {
    work(count * share / shares, count * (share + 1) / shares);
  });
}

template <class Work>
void for_each_position(const dnnl::stream& stream, const Dims& dims, const Work& work) {
  share_out(stream, element_count(dims), [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) work(position_of(index, dims));
  });
}

bool is_finite(const dnnl::memory& memory, const dnnl::stream& stream) {
  const auto* data = static_cast<const float*>(memory.get_data_handle());
  std::atomic<bool> finite = true;
  const auto count = static_cast<int64_t>(memory.get_desc().get_size() / sizeof(float));
  share_out(stream, count, [&](int64_t begin, int64_t end) {
    int all = 1;  // With no early exit, the loop is vectorised.
    for (int64_t i = begin; i < end; ++i) all &= static_cast<int>(std::abs(data[i]) < kInfinity);
    if (all == 0) finite = false;
  });
  return finite;
}

float larger(float a, float b) { return std::isnan(b) ? b : std::max(a, b); }

float window_maximum(const Elements& source, const Window& window, const Position& result) {
  float largest = -kInfinity;
  for (int64_t tap = element_count(window.sizes); tap-- > 0;) {
    const Position taps = position_of(tap, window.sizes);
    Position at = result;
    bool is_inside = true;
    for (size_t i = 0; i < window.sizes.size(); ++i) {
      at[2 + i] =
          (at[2 + i] * window.strides[i]) + (taps[i] * (window.gaps[i] + 1)) - window.before[i];
      is_inside = is_inside && at[2 + i] >= 0 && at[2 + i] < source.dims()[2 + i];
    }
    if (is_inside) largest = larger(largest, source[at]);
  }
  return largest;
}

}  // namespace

Fixup fix_extremes() {
  return [](const Arguments& arguments, const dnnl::stream& stream) {
    const Elements result(arguments.at(DNNL_ARG_DST));
    for (const int argument : {DNNL_ARG_SRC_0, DNNL_ARG_SRC_1}) {
      if (is_finite(arguments.at(argument), stream)) continue;
      const Elements operand(arguments.at(argument));
      for_each_position(stream, result.dims(), [&](const Position& at) {
        if (std::isnan(operand[at])) result[at] = kNan;
      });
    }
  };
}

Fixup fix_gelu() {
  return [](const Arguments& arguments, const dnnl::stream& stream) {
    if (is_finite(arguments.at(DNNL_ARG_SRC), stream)) return;
    const Elements source(arguments.at(DNNL_ARG_SRC));
    const Elements result(arguments.at(DNNL_ARG_DST));
    for_each_position(stream, result.dims(), [&](const Position& at) {
      if (source[at] == kInfinity) result[at] = kInfinity;
    });
  };
}

Fixup fix_window_maxima(const Window& window) {
  return [window](const Arguments& arguments, const dnnl::stream& stream) {
    if (is_finite(arguments.at(DNNL_ARG_SRC), stream)) return;
    const Elements source(arguments.at(DNNL_ARG_SRC));
    const Elements result(arguments.at(DNNL_ARG_DST));
    for_each_position(stream, result.dims(),
                      [&](const Position& at) { result[at] = window_maximum(source, window, at); });
  };
}

Fixup fix_softmax(int axis) {
  return [axis](const Arguments& arguments, const dnnl::stream& stream) {
    if (is_finite(arguments.at(DNNL_ARG_SRC), stream)) return;
    const Elements source(arguments.at(DNNL_ARG_SRC));
    const Elements result(arguments.at(DNNL_ARG_DST));
    Dims rows = source.dims();
    const int64_t length = std::exchange(rows[axis], 1);
    for_each_position(stream, rows, [&](Position at) {
      float largest = -kInfinity;
      for (at[axis] = 0; at[axis] < length; ++at[axis]) largest = larger(largest, source[at]);
      if (std::isfinite(largest)) return;
      for (at[axis] = 0; at[axis] < length; ++at[axis]) result[at] = kNan;
    });
  };
}

}  // namespace onnxc::onednn

// Saturating arithmetic that remembers whether its result can be trusted.
//
// Sizes are sums of products, and two products that saturate would cancel: a*b*c - a*b*d comes out
// as -1, and a buffer of that size is too small for the loops that fill it. Sizes are computed
// ahead of their guards and for branches that never run, so the failure waits until one is used.
#pragma once

#include <algorithm>
#include <cstdint>

#include "base/support/checked.h"

namespace onnxc::inline base {

class TrackedSize {
 public:
  TrackedSize() = default;
  explicit TrackedSize(int64_t exact) : value_(exact) {}

  // Exact, or else so large that nothing fits it. Throws where an overflow has left neither.
  int64_t value() const {
    if (trust_ == Trust::Lost) throw Error(Kind::LimitExceeded, "a size overflows 64 bits");
    return value_;
  }
  int64_t saturated() const { return value_; }

  friend bool operator==(const TrackedSize&, const TrackedSize&) = default;

  friend TrackedSize operator+(TrackedSize a, TrackedSize b) {
    int64_t wrapped = 0;
    return computed(saturating_add(a.value_, b.value_), a, b,
                    __builtin_add_overflow(a.value_, b.value_, &wrapped));
  }
  friend TrackedSize operator*(TrackedSize a, TrackedSize b) {
    if (a == TrackedSize() || b == TrackedSize()) return {};
    int64_t wrapped = 0;
    return computed(saturating_multiply(a.value_, b.value_), a, b,
                    __builtin_mul_overflow(a.value_, b.value_, &wrapped));
  }
  friend TrackedSize operator/(TrackedSize a, TrackedSize b) {
    return computed(floor_divide(a.value_, b.value_), a, b, false);
  }
  friend TrackedSize min(TrackedSize a, TrackedSize b) { return chosen(a.value_ < b.value_, a, b); }
  friend TrackedSize max(TrackedSize a, TrackedSize b) { return chosen(a.value_ > b.value_, a, b); }
  friend TrackedSize broadcast(TrackedSize a, TrackedSize b) { return chosen(a.value_ != 1, a, b); }

 private:
  enum class Trust : uint8_t { Exact, Huge, Lost };
  static constexpr int64_t kHuge = int64_t{1} << 62;

  TrackedSize(int64_t value, Trust trust) : value_(value), trust_(trust) {}

  static TrackedSize computed(int64_t value, TrackedSize a, TrackedSize b, bool overflowed) {
    const Trust trust = std::max({a.trust_, b.trust_, overflowed ? Trust::Huge : Trust::Exact});
    const bool shrunk = trust == Trust::Huge && value >= -kHuge && value <= kHuge;
    return {value, shrunk ? Trust::Lost : trust};
  }
  static TrackedSize chosen(bool first, TrackedSize a, TrackedSize b) {
    const TrackedSize result = first ? a : b;
    return {result.value_,
            std::max(a.trust_, b.trust_) == Trust::Lost ? Trust::Lost : result.trust_};
  }

  int64_t value_ = 0;
  Trust trust_ = Trust::Exact;
};

}  // namespace onnxc::inline base

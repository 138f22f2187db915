// Integer arithmetic on sizes that come from a model, and so may be anything.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>

#include "base/support/diagnostic.h"

namespace onnxc::inline base {

inline int64_t checked_add(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum))
    throw Error(Kind::LimitExceeded, "a size overflows 64 bits");
  return sum;
}

inline int64_t checked_multiply(int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product))
    throw Error(Kind::LimitExceeded, "a size overflows 64 bits");
  return product;
}

inline int64_t saturating_add(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (!__builtin_add_overflow(a, b, &sum)) return sum;
  return a < 0 ? std::numeric_limits<int64_t>::min() : std::numeric_limits<int64_t>::max();
}

inline int64_t saturating_multiply(int64_t a, int64_t b) {
  int64_t product = 0;
  if (!__builtin_mul_overflow(a, b, &product)) return product;
  return (a < 0) != (b < 0) ? std::numeric_limits<int64_t>::min()
                            : std::numeric_limits<int64_t>::max();
}

// Rounds down. Dividing by zero gives zero: dimensions are computed before their guards run.
inline int64_t floor_divide(int64_t a, int64_t b) {
  if (b == 0) return 0;
  if (b == -1) return saturating_multiply(a, -1);
  return (a / b) - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

// For a >= 0 and b > 0.
constexpr int64_t ceil_divide(int64_t a, int64_t b) { return (a / b) + (a % b != 0 ? 1 : 0); }
constexpr int64_t round_up(int64_t a, int64_t b) { return ceil_divide(a, b) * b; }

// Saturating arithmetic that remembers whether its result can be trusted.
//
// Sizes are sums of products, and two products that saturate would cancel: a*b*c - a*b*d comes out
// as -1, and a buffer of that size is too small for the loops that fill it. Sizes are computed
// ahead of their guards and for branches that never run, so the failure waits until one is used.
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

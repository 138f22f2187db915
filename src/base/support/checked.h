// Integer arithmetic on sizes that come from a model, and so may be anything.
#pragma once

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

}  // namespace onnxc::inline base

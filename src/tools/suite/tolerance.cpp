#include "tools/suite/tolerance.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>

#include "base/tensor/compare.h"
#include "base/tensor/raw.h"
#include "base/tensor/rows.h"

namespace onnxc::tools::suite {
namespace {

using Is = Rule::Is;
using Message = std::optional<std::string>;

constexpr double kTwoBfloat16Steps = 0x1p-6;  // ONNX's own runner allows them, whatever is asked.

// Calls `take(actual, gold)` on each pair of elements.
template <class Take>
void for_each_pair(const Tensor& actual, const Tensor& gold, const Take& take) {
  constexpr int64_t kRowLength = 4096;
  std::vector<double> left;
  std::vector<double> right;
  for (int64_t first = 0; first < gold.size(); first += kRowLength) {
    left.resize(std::min(kRowLength, gold.size() - first));
    right.resize(left.size());
    read_row(actual, first, left);
    read_row(gold, first, right);
    for (size_t i = 0; i < left.size(); ++i) take(left[i], right[i]);
  }
}

double distance(double actual, double gold) {
  if (actual == gold || (std::isnan(actual) && std::isnan(gold))) return 0;
  return std::isfinite(actual - gold) ? std::abs(actual - gold)
                                      : std::numeric_limits<double>::infinity();
}

double allowance(const Tensor& gold, const Rule& rule) {
  double largest = 0;
  if (is_float(gold.dtype())) {
    for_each_pair(gold, gold, [&](double value, double) {
      if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
    });
  }
  return rule.relative * largest;
}

Message rms_mismatch(const Tensor& actual, const Tensor& gold, const Rule& rule) {
  double error = 0;
  double size = 0;
  for_each_pair(actual, gold, [&](double found, double expected) {
    error += distance(found, expected) * distance(found, expected);
    if (std::isfinite(expected)) size += expected * expected;
  });
  if (std::sqrt(error) <= rule.relative * std::sqrt(size)) return std::nullopt;
  return fmt::format("the rms error is {:.3g} of the gold's rms, and the limit is {}",
                     std::sqrt(error / size), rule.relative);
}

// Axis 0 is the batch and axis 1 counts rows. Rows pair off one to one, in any order.
Message rows_mismatch(const Tensor& actual, const Tensor& gold, const Rule& rule) {
  const std::vector<double> found = actual.to_floats();
  const std::vector<double> expected = gold.to_floats();
  const int64_t rows = actual.extents()[1];
  const int64_t gold_rows = gold.extents()[1];
  const int64_t width = element_count(std::span(gold.extents()).subspan(2));
  const auto is_near = [limit = allowance(gold, rule)](double a, double b) {
    return distance(a, b) <= limit;
  };
  for (int64_t item = 0; item < gold.extents()[0]; ++item) {
    std::vector<bool> taken(rows);
    for (int64_t wanted = 0; wanted < gold_rows; ++wanted) {
      const auto start = expected.begin() + (((item * gold_rows) + wanted) * width);
      for (int64_t row = 0; row < rows; ++row) {
        if (taken[row] || !std::equal(start, start + width,
                                      found.begin() + (((item * rows) + row) * width), is_near))
          continue;
        taken[row] = true;
        break;
      }
    }
    const int64_t matched = std::count(taken.begin(), taken.end(), true);
    const int64_t total = std::max(rows, gold_rows);
    if (static_cast<double>(matched) < rule.share * static_cast<double>(total))
      return fmt::format("{} of {} rows match in batch item {}, and {:g}% must", matched, total,
                         item, 100 * rule.share);
  }
  return std::nullopt;
}

Message value_mismatch(const Tensor& actual, const Tensor& gold, const Rule& rule) {
  const bool real = is_float(gold.dtype()) || is_integer(gold.dtype());
  if (rule.is == Is::Finite) return is_finite(actual) ? Message() : "not all values are finite";
  if (rule.is == Is::Rms && is_float(gold.dtype())) return rms_mismatch(actual, gold, rule);
  if (rule.is == Is::Mostly && real && gold.rank() >= 2) return rows_mismatch(actual, gold, rule);
  if (rule.is != Is::Elementwise)
    return mismatch(actual, gold, {.absolute = allowance(gold, rule)});
  const bool coarse = gold.dtype() == DType::BF16 && rule.relative > 0;
  return mismatch(actual, gold,
                  {rule.absolute, std::max(rule.relative, coarse ? kTwoBfloat16Steps : 0)});
}

std::optional<Difference> compare_tensors(const Tensor& actual, const Tensor& gold,
                                          const Rule& rule) {
  Extents extents = actual.extents();
  if (rule.is == Is::Mostly && extents.size() >= 2 && gold.rank() >= 2 &&
      gold.dtype() != DType::String && gold.dtype() != DType::Bool)
    extents[1] = gold.extents()[1];
  if (actual.dtype() != gold.dtype() || extents != gold.extents()) {
    return Difference{actual.dtype() == gold.dtype() ? "an output has the wrong shape"
                                                     : "an output has the wrong type",
                      fmt::format("it is {}, expected {}", describe(actual), describe(gold))};
  }
  const Message message = value_mismatch(actual, gold, rule);
  if (!message) return std::nullopt;
  return Difference{is_finite(gold) && !is_finite(actual) ? "an output is NaN or infinite"
                                                          : "an output has wrong values",
                    *message};
}

}  // namespace

std::optional<Difference> compare(const RuntimeValue& actual, const Gold& gold, const Rule& rule) {
  if (rule.is == Is::Ignore || (gold.is_random && !actual.is_tensor())) return std::nullopt;
  if (!actual.is_tensor() || !gold.value.is_tensor()) {
    const Message message = mismatch(actual, gold.value, {rule.absolute, rule.relative});
    return message ? std::optional(Difference{"an output has wrong values", *message})
                   : std::nullopt;
  }
  const Tensor& found = actual.tensor();
  const Tensor& stored = gold.value.tensor();
  if (gold.is_random && found.dtype() == stored.dtype()) {
    if (is_finite(found) || !is_finite(stored)) return std::nullopt;
    return Difference{"an output is NaN or infinite", "not all values are finite"};
  }
  if (!gold.is_raw) return compare_tensors(found, stored, rule);
  if (found.dtype() != DType::String && found.byte_size() == stored.size())
    return compare_tensors(found, from_raw_bytes(found.dtype(), found.extents(), raw_bytes(stored)),
                           rule);
  return Difference{
      "an output has the wrong shape",
      fmt::format("it is {}, and the gold file has {} bytes", describe(found), stored.size())};
}

}  // namespace onnxc::tools::suite

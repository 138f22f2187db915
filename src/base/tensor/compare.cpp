#include "base/tensor/compare.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <span>
#include <utility>

#include "base/support/diagnostic.h"
#include "base/tensor/rows.h"
#include "base/tensor/spec.h"

namespace onnxc::inline base {
namespace {

using Rule = Tolerance::Rule;
using Found = std::optional<Mismatch>;

// Calls `take(index, a, b)` on each pair of elements.
template <class Wide, class Take>
void for_each_pair(const Tensor& a, const Tensor& b, const Take& take) {
  constexpr int64_t kRowLength = 4096;
  std::vector<Wide> left;
  std::vector<Wide> right;
  for (int64_t first = 0; first < b.size(); first += kRowLength) {
    left.resize(std::min(kRowLength, b.size() - first));
    right.resize(left.size());
    read_row(a, first, left);
    read_row(b, first, right);
    for (int64_t i = 0; i < std::ssize(left); ++i) take(first + i, left[i], right[i]);
  }
}

// Zero between NaNs and between equal infinities, and else infinite at either.
double distance(double a, double b) {
  if (a == b || (std::isnan(a) && std::isnan(b))) return 0;
  return std::isfinite(a - b) ? std::abs(a - b) : std::numeric_limits<double>::infinity();
}

bool floats_match(double actual, double expected, Tolerance tolerance) {
  if (!std::isfinite(actual) || !std::isfinite(expected)) return distance(actual, expected) == 0;
  if (tolerance.rule == Rule::Exact)
    return actual == expected && std::signbit(actual) == std::signbit(expected);
  return std::abs(actual - expected) <=
         tolerance.absolute + (tolerance.relative * std::abs(expected));
}

// Floats get as many digits as it takes to tell them apart.
std::string format_element(const Tensor& tensor, int64_t index) {
  const DType dtype = tensor.dtype();
  if (dtype == DType::Bool) return read_element<int64_t>(tensor, index) != 0 ? "true" : "false";
  if (dtype == DType::F64) return fmt::format("{}", read_element<double>(tensor, index));
  if (is_float(dtype)) return fmt::format("{}", read_element<float>(tensor, index));
  return format_spec_element(tensor, index);
}

std::string format_index(const Extents& extents, int64_t index) {
  std::string text;
  for (size_t axis = extents.size(); axis-- > 0; index /= extents[axis])
    text = fmt::format("{}{}{}", index % extents[axis], text.empty() ? "" : ",", text);
  return "[" + text + "]";
}

// Complex numbers become a last axis of two floats. The view does not keep `tensor` alive.
Tensor as_real(const Tensor& tensor) {
  if (tensor.dtype() != DType::C64 && tensor.dtype() != DType::C128) return tensor;
  Extents extents = tensor.extents();
  extents.push_back(2);
  const DType part = tensor.dtype() == DType::C64 ? DType::F32 : DType::F64;
  return Tensor::borrow(part, std::move(extents), tensor.bytes(), nullptr);
}

Found compare_elements(const Tensor& actual, const Tensor& expected, Tolerance tolerance) {
  int64_t first = 0;
  int64_t count = 0;
  const auto note = [&](int64_t index, bool matches) {
    if (!matches && count++ == 0) first = index;
  };
  if (is_float(actual.dtype())) {
    for_each_pair<double>(actual, expected, [&](int64_t i, double a, double b) {
      note(i, floats_match(a, b, tolerance));
    });
  } else if (actual.dtype() == DType::String) {
    for (int64_t i = 0; i < actual.size(); ++i)
      note(i, actual.elements<std::string>()[i] == expected.elements<std::string>()[i]);
  } else {
    for_each_pair<int64_t>(actual, expected,
                           [&](int64_t i, int64_t a, int64_t b) { note(i, a == b); });
  }
  if (count == 0) return std::nullopt;
  return Mismatch{fmt::format("element {} is {}, expected {} ({} of {} elements differ)",
                              format_index(actual.extents(), first), format_element(actual, first),
                              format_element(expected, first), count, actual.size())};
}

// What Close and Mostly allow.
double allowance(const Tensor& expected, double relative) {
  if (!is_float(expected.dtype())) return 0;
  double largest = 0;
  for_each_pair<double>(expected, expected, [&](int64_t, double value, double) {
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  });
  return relative * largest;
}

Found compare_rms(const Tensor& actual, const Tensor& expected, double relative) {
  double error = 0;
  double size = 0;
  for_each_pair<double>(actual, expected, [&](int64_t, double a, double b) {
    error += distance(a, b) * distance(a, b);
    if (std::isfinite(b)) size += b * b;
  });
  if (std::sqrt(error) <= relative * std::sqrt(size)) return std::nullopt;
  return Mismatch{fmt::format("the rms error is {:.3g} of the gold's rms, and the limit is {}",
                              std::sqrt(error / size), relative)};
}

// Whether Mostly applies. The counts of rows may then differ.
bool have_alike_rows(const Tensor& a, const Tensor& b) {
  if (a.dtype() != b.dtype() || a.rank() < 2 || b.rank() < 2) return false;
  Extents extents = a.extents();
  extents[1] = b.extents()[1];
  return extents == b.extents() && (is_float(a.dtype()) || is_integer(a.dtype()));
}

// Rows pair off one to one, in any order.
template <class Wide, class IsNear>
Found pair_rows(const Tensor& actual, const Tensor& expected, double share, const IsNear& is_near) {
  std::vector<Wide> found(actual.size());
  std::vector<Wide> wanted(expected.size());
  read_row(actual, 0, found);
  read_row(expected, 0, wanted);
  const int64_t rows = actual.extents()[1];
  const int64_t wanted_rows = expected.extents()[1];
  const int64_t width = element_count(std::span(expected.extents()).subspan(2));
  for (int64_t item = 0; item < expected.extents()[0]; ++item) {
    std::vector<bool> taken(rows);
    for (int64_t wanted_row = 0; wanted_row < wanted_rows; ++wanted_row) {
      const auto start = wanted.begin() + (((item * wanted_rows) + wanted_row) * width);
      for (int64_t row = 0; row < rows; ++row) {
        if (taken[row] || !std::equal(start, start + width,
                                      found.begin() + (((item * rows) + row) * width), is_near))
          continue;
        taken[row] = true;
        break;
      }
    }
    const int64_t matched = std::count(taken.begin(), taken.end(), true);
    const int64_t total = std::max(rows, wanted_rows);
    if (static_cast<double>(matched) < share * static_cast<double>(total))
      return Mismatch{fmt::format("{} of {} rows match in batch item {}, and {:g}% must", matched,
                                  total, item, 100 * share)};
  }
  return std::nullopt;
}

Found compare_rows(const Tensor& actual, const Tensor& expected, Tolerance tolerance) {
  if (is_integer(expected.dtype()))
    return pair_rows<int64_t>(actual, expected, tolerance.share, std::equal_to());
  const double limit = allowance(expected, tolerance.relative);
  return pair_rows<double>(actual, expected, tolerance.share,
                           [limit](double a, double b) { return distance(a, b) <= limit; });
}

// Names the element that is furthest off.
Found compare_to_typical(const Tensor& actual, const Tensor& expected, double relative) {
  const double typical = typical_magnitude(expected.to_floats());
  double largest = 0;
  int64_t worst = 0;
  int64_t count = 0;
  for_each_pair<double>(actual, expected, [&](int64_t i, double a, double b) {
    const double error = distance(a, b) / (std::isfinite(b) ? std::abs(b) + typical : 1);
    if (!(error <= relative)) ++count;
    if (error <= largest) return;
    largest = error;
    worst = i;
  });
  if (count == 0) return std::nullopt;
  return Mismatch{
      .text = fmt::format("element {} of {} is {:.7g}, expected {:.7g} ({} of {} differ)",
                          format_index(expected.extents(), worst), describe(expected),
                          read_element<double>(actual, worst),
                          read_element<double>(expected, worst), count, expected.size()),
      .error = largest};
}

bool is_requantised(const Tensor& actual, const Tensor& expected) {
  if (!is_integer(expected.dtype()) || bit_width(expected.dtype()) > 8) return false;
  const std::vector<int64_t> got = actual.to_integers();
  const std::vector<int64_t> wanted = expected.to_integers();
  int64_t count = 0;
  for (size_t i = 0; i < got.size(); ++i) {
    if (std::abs(got[i] - wanted[i]) > 1) return false;
    if (got[i] != wanted[i]) ++count;
  }
  return count <= expected.size() / 100;
}

// They have one type and one shape.
Found compare_tensors(const Tensor& actual, const Tensor& expected, Tolerance tolerance) {
  const Rule rule = tolerance.rule;
  const double relative = tolerance.relative;
  if (rule == Rule::Finite)
    return is_finite(as_real(actual)) ? Found() : Mismatch{"not all values are finite"};
  if (is_float(expected.dtype())) {
    if (rule == Rule::Rms) return compare_rms(actual, expected, relative);
    if (rule == Rule::Typical) return compare_to_typical(actual, expected, relative);
  }
  if (rule == Rule::Typical && relative > 0 && is_requantised(actual, expected))
    return std::nullopt;
  if (rule == Rule::Close || rule == Rule::Rms || rule == Rule::Mostly)
    tolerance = {.absolute = allowance(expected, relative)};
  return compare_elements(as_real(actual), as_real(expected), tolerance);
}

// The keys or the values of a map, in an order that depends only on the set of keys.
Tensor in_key_order(const Tensor& keys, const Tensor& column) {
  std::vector<std::pair<std::string, int64_t>> order;
  order.reserve(keys.size());
  for (int64_t i = 0; i < keys.size(); ++i) order.emplace_back(format_element(keys, i), i);
  std::sort(order.begin(), order.end());
  Tensor sorted = Tensor::uninitialized(column.dtype(), column.extents());
  for (int64_t i = 0; i < keys.size(); ++i) copy_elements(sorted, i, column, order[i].second, 1);
  return sorted;
}

Found compare_maps(std::span<const RuntimeValue> actual, std::span<const RuntimeValue> expected,
                   Tolerance tolerance) {
  // A file does not record the type of an empty map's values.
  if (actual[0].tensor().size() == 0 && expected[0].tensor().size() == 0) return std::nullopt;
  for (const size_t column : {0, 1}) {
    const auto found =
        mismatch(in_key_order(actual[0].tensor(), actual[column].tensor()),
                 in_key_order(expected[0].tensor(), expected[column].tensor()), tolerance);
    if (found)
      return Mismatch{fmt::format("the map's {}: {}", column == 0 ? "keys" : "values", *found)};
  }
  return std::nullopt;
}

bool same_form(const RuntimeValue& a, const RuntimeValue& b) {
  if (a.is_tensor() && b.is_tensor())
    return a.tensor().dtype() == b.tensor().dtype() && a.tensor().extents() == b.tensor().extents();
  const auto both = [&](Container container) { return a.is(container) && b.is(container); };
  return (both(Container::Sequence) || both(Container::Optional) || both(Container::Map)) &&
         a.items().size() == b.items().size();
}

}  // namespace

Rule tolerance_rule_named(std::string_view name) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"elementwise", "close", "rms", "mostly", "finite", "ignore"});
  const auto* found = std::find(kNames.begin(), kNames.end(), name);
  if (found == kNames.end())
    throw Error(Kind::BadArgument, fmt::format("there is no rule '{}'", name));
  return static_cast<Rule>(found - kNames.begin());
}

Found compare(const RuntimeValue& actual, const RuntimeValue& expected, Tolerance tolerance) {
  if (tolerance.rule == Rule::Ignore) return std::nullopt;
  if (tolerance.rule == Rule::Mostly && actual.is_tensor() && expected.is_tensor() &&
      have_alike_rows(actual.tensor(), expected.tensor()))
    return compare_rows(actual.tensor(), expected.tensor(), tolerance);
  if (!same_form(actual, expected))
    return Mismatch{
        fmt::format("the value is {}, expected {}", describe(actual), describe(expected)),
        /*is_of_form=*/true};
  if (actual.is_tensor()) return compare_tensors(actual.tensor(), expected.tensor(), tolerance);
  if (tolerance.rule != Rule::Exact) tolerance.rule = Rule::Elementwise;
  if (actual.is(Container::Map)) return compare_maps(actual.items(), expected.items(), tolerance);
  for (size_t i = 0; i < actual.items().size(); ++i) {
    if (const auto found = mismatch(actual.items()[i], expected.items()[i], tolerance))
      return Mismatch{actual.is(Container::Sequence) ? fmt::format("item {}: {}", i, *found)
                                                     : *found};
  }
  return std::nullopt;
}

std::optional<std::string> mismatch(const RuntimeValue& actual, const RuntimeValue& expected,
                                    Tolerance tolerance) {
  const Found found = compare(actual, expected, tolerance);
  return found ? std::optional(found->text) : std::nullopt;
}

// A mask of -1e9 must not hide the errors in the elements beside it.
double typical_magnitude(const std::vector<double>& elements) {
  constexpr double kSmallestMask = 1e4;
  constexpr double kFloor = 1e-3;  // For a tensor that cancels altogether.
  std::vector<double> magnitudes;
  double squares = 0;
  double count = 0;
  for (const double element : elements) {
    if (!std::isfinite(element) || element == 0) continue;
    magnitudes.push_back(std::abs(element));
    if (magnitudes.back() >= kSmallestMask) continue;
    squares += element * element;
    ++count;
  }
  if (magnitudes.empty()) return kFloor;
  const auto quartile = magnitudes.begin() + (std::ssize(magnitudes) - 1) / 4;
  std::nth_element(magnitudes.begin(), quartile, magnitudes.end());
  return std::max({*quartile, std::sqrt(squares / std::max(count, 1.0)), kFloor});
}

ElementCounts count_non_finite(const RuntimeValue& value) {
  ElementCounts counts;
  for (std::vector<const RuntimeValue*> pending = {&value}; !pending.empty();) {
    const RuntimeValue& next = *pending.back();
    pending.pop_back();
    if (!next.is_tensor()) {
      for (const RuntimeValue& item : next.items().subspan(next.is(Container::Map) ? 1 : 0))
        pending.push_back(&item);
      continue;
    }
    counts.elements += next.tensor().size();
    if (!is_float(next.tensor().dtype())) continue;
    for_each_pair<double>(next.tensor(), next.tensor(), [&](int64_t, double element, double) {
      counts.nans += std::isnan(element) ? 1 : 0;
      counts.infinities += std::isinf(element) ? 1 : 0;
    });
  }
  return counts;
}

bool is_finite(const Tensor& tensor) {
  const ElementCounts counts = count_non_finite(tensor);
  return counts.nans + counts.infinities == 0;
}

}  // namespace onnxc::inline base

#include "base/tensor/compare.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "base/tensor/rows.h"
#include "base/tensor/spec.h"

namespace onnxc::inline base {
namespace {

struct Differences {
  int64_t first = 0;
  int64_t count = 0;

  void add(int64_t index) {
    if (count++ == 0) first = index;
  }
};

bool floats_match(double actual, double expected, Tolerance tolerance) {
  if (std::isnan(actual) || std::isnan(expected)) return std::isnan(actual) && std::isnan(expected);
  if (tolerance.exact) return actual == expected && std::signbit(actual) == std::signbit(expected);
  if (std::isinf(actual) || std::isinf(expected)) return actual == expected;
  return std::abs(actual - expected) <=
         tolerance.absolute + (tolerance.relative * std::abs(expected));
}

template <class Wide, class Match>
Differences compare_rows(const Tensor& actual, const Tensor& expected, const Match& match) {
  constexpr int64_t kRowLength = 1024;
  Differences differences;
  std::vector<Wide> left;
  std::vector<Wide> right;
  for (int64_t first = 0; first < actual.size(); first += kRowLength) {
    const int64_t length = std::min(kRowLength, actual.size() - first);
    left.resize(length);
    right.resize(length);
    read_row(actual, first, left);
    read_row(expected, first, right);
    for (int64_t i = 0; i < length; ++i)
      if (!match(left[i], right[i])) differences.add(first + i);
  }
  return differences;
}

Differences compare_elements(const Tensor& actual, const Tensor& expected, Tolerance tolerance) {
  if (is_float(actual.dtype())) {
    return compare_rows<double>(actual, expected,
                                [=](double a, double b) { return floats_match(a, b, tolerance); });
  }
  if (actual.dtype() != DType::String)
    return compare_rows<int64_t>(actual, expected, [](int64_t a, int64_t b) { return a == b; });
  Differences differences;
  for (int64_t i = 0; i < actual.size(); ++i)
    if (actual.elements<std::string>()[i] != expected.elements<std::string>()[i])
      differences.add(i);
  return differences;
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

std::optional<std::string> element_mismatch(const Tensor& actual, const Tensor& expected,
                                            Tolerance tolerance) {
  const auto [first, count] = compare_elements(actual, expected, tolerance);
  if (count == 0) return std::nullopt;
  return fmt::format("element {} is {}, expected {} ({} of {} elements differ)",
                     format_index(actual.extents(), first), format_element(actual, first),
                     format_element(expected, first), count, actual.size());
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

std::optional<std::string> map_mismatch(std::span<const RuntimeValue> actual,
                                        std::span<const RuntimeValue> expected,
                                        Tolerance tolerance) {
  // A file does not record the type of an empty map's values.
  if (actual[0].tensor().size() == 0 && expected[0].tensor().size() == 0) return std::nullopt;
  for (const size_t column : {0, 1}) {
    const auto found =
        mismatch(in_key_order(actual[0].tensor(), actual[column].tensor()),
                 in_key_order(expected[0].tensor(), expected[column].tensor()), tolerance);
    if (found) return fmt::format("the map's {}: {}", column == 0 ? "keys" : "values", *found);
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

std::optional<std::string> mismatch(const RuntimeValue& actual, const RuntimeValue& expected,
                                    Tolerance tolerance) {
  if (!same_form(actual, expected))
    return fmt::format("the value is {}, expected {}", describe(actual), describe(expected));
  if (actual.is_tensor())
    return element_mismatch(as_real(actual.tensor()), as_real(expected.tensor()), tolerance);
  if (actual.is(Container::Map)) return map_mismatch(actual.items(), expected.items(), tolerance);
  for (size_t i = 0; i < actual.items().size(); ++i) {
    if (const auto found = mismatch(actual.items()[i], expected.items()[i], tolerance))
      return actual.is(Container::Sequence) ? fmt::format("item {}: {}", i, *found) : *found;
  }
  return std::nullopt;
}

bool is_finite(const Tensor& tensor) {
  if (!is_float(tensor.dtype())) return true;
  constexpr int64_t kRow = 4096;
  std::vector<double> row;
  for (int64_t first = 0; first < tensor.size(); first += kRow) {
    row.resize(std::min(kRow, tensor.size() - first));
    read_row(tensor, first, row);
    if (!std::ranges::all_of(row, [](double x) { return std::isfinite(x); })) return false;
  }
  return true;
}

}  // namespace onnxc::inline base

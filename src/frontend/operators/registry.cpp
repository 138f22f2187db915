#include "frontend/importer/registry.h"

#include <algorithm>
#include <utility>

#include "frontend/operators/families.h"

namespace onnxc::frontend {
namespace {

constexpr std::pair<std::string_view, int64_t> kNewestOpsets[] = {
    {"", 29},
    {"ai.onnx.ml", 5},
    {"ai.onnx.preview", 1},
    {"com.microsoft", 1},
};

using Key = std::pair<std::string_view, std::string_view>;
Key key_of(const Operator& row) { return {row.domain, row.name}; }

std::vector<Operator> sorted_rows() {
  std::vector<Operator> rows;
#define ONNXC_APPEND(family) rows.insert(rows.end(), family);
  ONNXC_FAMILIES(ONNXC_APPEND)
#undef ONNXC_APPEND
  std::sort(rows.begin(), rows.end(),
            [](const Operator& a, const Operator& b) { return key_of(a) < key_of(b); });
  return rows;
}

}  // namespace

std::span<const Operator> supported_operators() {
  static const std::vector<Operator> kRows = sorted_rows();
  return kRows;
}

const Operator* find_operator(std::string_view domain, std::string_view name) {
  const std::span<const Operator> rows = supported_operators();
  const Key key = {domain, name};
  const auto found = std::partition_point(rows.begin(), rows.end(),
                                          [&](const Operator& row) { return key_of(row) < key; });
  return found != rows.end() && key_of(*found) == key ? &*found : nullptr;
}

std::optional<int64_t> newest_opset(std::string_view domain) {
  for (const auto& [name, version] : kNewestOpsets) {
    if (name == domain) return version;
  }
  return std::nullopt;
}

std::string_view domain_name(std::string_view domain) {
  return domain.empty() ? "ai.onnx" : domain;
}

}  // namespace onnxc::frontend

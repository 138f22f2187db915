// The operators that onnxc has.
//
// To add one, write its definition (frontend/importer/node.h) in a file of frontend/operators, and
// give it a row in that file's table. To add a family, list its table in families.h.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <string_view>
#include <variant>
#include <vector>

namespace onnxc::inline ir {
class Value;
}  // namespace onnxc::inline ir

namespace onnxc::frontend {

class Node;

inline constexpr int kVariadic = std::numeric_limits<int>::max();

// One row serves all opsets: their differences are branches in the definition.
struct Operator {
  std::string_view name;
  int64_t first_opset;
  int min_inputs;  // Over all opsets, as is the maximum.
  int max_inputs;
  std::variant<Value (*)(Node&), std::vector<Value> (*)(Node&)> define;
  std::string_view domain = {};  // Empty for ai.onnx.
};

// Sorted by domain and name.
std::span<const Operator> supported_operators();
const Operator* find_operator(std::string_view domain, std::string_view name);  // Or null.

// None for a domain in which onnxc has no operators.
std::optional<int64_t> newest_opset(std::string_view domain);
std::string_view domain_name(std::string_view domain);  // "ai.onnx" for the empty one.

}  // namespace onnxc::frontend

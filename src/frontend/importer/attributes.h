// The attributes of one node, by type.
//
// Each getter throws Kind::InvalidAttribute, naming the attribute, if it has another type, or is
// missing and has no default. Attributes that no definition asks for are ignored.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "frontend/onnx/model.h"

namespace onnxc::frontend {

using Integers = std::vector<int64_t>;

class AttributeReader {
 public:
  explicit AttributeReader(const onnx::Node& node) : node_(node) {}

  bool has(std::string_view name) const { return find(name) != nullptr; }

  int64_t integer(std::string_view name, std::optional<int64_t> if_missing = {}) const;
  int64_t positive(std::string_view name, std::optional<int64_t> if_missing = {}) const;
  bool flag(std::string_view name, bool if_missing = false) const;
  double number(std::string_view name, std::optional<double> if_missing = {}) const;  // Or an int.
  std::string_view text(std::string_view name,
                        std::optional<std::string_view> if_missing = {}) const;
  // One of `options`, the first of which is the default.
  std::string_view choice(std::string_view name,
                          std::initializer_list<std::string_view> options) const;
  // An element type by its number or its name in TensorProto. Number 0 counts as missing.
  DType dtype(std::string_view name, std::optional<DType> if_missing = {}) const;

  const Integers& integers(std::string_view name) const;
  Integers integers(std::string_view name, Integers if_missing) const;
  const std::vector<float>& numbers(std::string_view name) const;
  const std::vector<std::string>& texts(std::string_view name) const;
  const Tensor& tensor(std::string_view name) const;
  const onnx::ValueType& value_type(std::string_view name) const;
  const onnx::Graph& body(std::string_view name) const;

  // `problem` goes on from "attribute 'name' ".
  [[noreturn]] static void reject(std::string_view name, std::string_view problem);

 private:
  const onnx::Attribute* find(std::string_view name) const;
  const onnx::Attribute& get(std::string_view name, onnx::Attribute::Type type) const;

  const onnx::Node& node_;
};

}  // namespace onnxc::frontend

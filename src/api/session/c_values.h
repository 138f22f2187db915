// Between the values of onnxc.h and those of the runtime.
#pragma once

#include <span>
#include <vector>

#include "base/tensor/runtime_value.h"
#include "onnxc/onnxc.h"

namespace onnxc::api {

onnxc_kind kind_of(std::span<const Container> containers);  // Of the outermost.

// Borrows the elements, unless they are strings. Throws Error, saying what is wrong with "it".
RuntimeValue to_runtime_value(const onnxc_value& value);

// Data, and views of them for C.
class ValueViews {
 public:
  ValueViews() = default;
  explicit ValueViews(std::vector<RuntimeValue> data);

  std::span<const onnxc_value> values() const { return values_; }

 private:
  std::vector<onnxc_value> views_of(std::span<const RuntimeValue> data);

  std::vector<RuntimeValue> data_;
  std::vector<onnxc_value> values_;
  std::vector<std::vector<onnxc_value>> items_;
  std::vector<std::vector<const char*>> strings_;
};

}  // namespace onnxc::api

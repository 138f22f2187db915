// Reads the specs of --input and --expected-output: those of base/tensor/spec.h, and `@x.pb`.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/tensor/spec.h"
#include "frontend/onnx/value_file.h"

namespace onnxc::tools::cli {

class ValueReader {
 public:
  // `containers` and `dtype` are what the model has in this place. Gives what SpecReader does.
  std::vector<std::optional<RuntimeValue>> read(const std::string& spec,
                                                std::span<const Container> containers,
                                                std::optional<DType> dtype) {
    if (spec.starts_with('@') && spec.ends_with(".pb"))
      return {onnx::read_value_file(spec.substr(1), containers).value};
    const std::vector<std::optional<Tensor>> tensors = specs_.read(spec, dtype);
    return {tensors.begin(), tensors.end()};
  }

  void finish() const { specs_.finish(); }

 private:
  SpecReader specs_;
};

}  // namespace onnxc::tools::cli

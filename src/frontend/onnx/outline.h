// What settings can refer to in a model. It is read before the model is, and needs no external
// data.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace onnxc::frontend::onnx {

struct Outline {
  struct Axis {
    std::optional<int64_t> size;
    std::string name;
    std::string denotation;  // Such as "DATA_BATCH".
  };
  using Operator = std::pair<std::string, std::string>;  // A domain and a type.

  std::map<std::string, std::vector<Axis>> inputs;  // The tensors that have no initializer.
  std::set<std::string> constants;                  // Initializers, and the outputs of Constant.
  // The TensorProto of each constant of the main graph that has external data.
  std::map<std::string, std::string> external;
  std::map<Operator, int> operators;  // With the number of inputs of a node that has it.
  std::map<std::string, int64_t> opsets;
  bool plain_strings = false;  // No string in an attribute's list holds a zero.
};

// Empty if `model` is damaged, which is for the reader to report.
Outline read_outline(std::string_view model);

}  // namespace onnxc::frontend::onnx

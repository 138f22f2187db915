// Tiny models that find out what ONNX Runtime's session options hold.
//
// ONNX Runtime has no function that reads back initializers, overrides or custom operators. But a
// session on one of these models shows them, in about a millisecond.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace onnxc::api {

// No weight has it, though one may well be empty.
inline constexpr std::array<int64_t, 4> kAbsentShape = {0, 65521, 0, 65521};

struct Probe {
  // Each is an output, and an initializer of kAbsentShape. One that comes out otherwise was given.
  std::vector<std::string> constants;
  std::map<std::string, std::string> external;  // The TensorProtos of those that stay as they are.
  // Each is the one dimension of an input: first the names, and then the denotations.
  std::vector<std::string> dimension_names;
  std::vector<std::string> denotations;
};

// It has no nodes. Its last output stands for nothing, since a model must have one.
std::string probe_model(const Probe& probe);

// Its only weight lies in a file that does not exist, so it never loads. How it fails depends on
// whether the options bring external data.
std::string absent_data_model();

// Draws one double from 0 to 1, with no seed of its own.
std::string random_model();

// Its only node has an attribute that no operator has, which only a custom one lets pass.
std::string operator_model(const std::string& domain, const std::string& op_type, int64_t opset,
                           int inputs);

}  // namespace onnxc::api

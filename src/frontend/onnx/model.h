// An ONNX model in memory. Tensors refer to the mapped files in place, and keep them alive.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/tensor/runtime_value.h"

namespace onnxc::frontend::onnx {

struct Dimension {
  std::optional<int64_t> value;  // None where the file has none, or a negative one.
  std::string name;
};

struct ValueType {
  std::vector<Container> containers;  // Outermost first. The rest describes the innermost tensors.
  DType key = DType::I64;             // Of a map.
  std::optional<DType> dtype;
  std::optional<std::vector<Dimension>> shape;
};

struct ValueInfo {
  std::string name;
  ValueType type;
};

struct Graph;

// Single values are lists of one. Sparse tensors have been made dense.
struct Attribute {
  // AttributeProto.AttributeType, with the sparse kinds read as their dense ones.
  enum class Type : uint8_t {
    Undefined = 0,
    Float = 1,
    Int = 2,
    String = 3,
    Tensor = 4,
    Graph = 5,
    Floats = 6,
    Ints = 7,
    Strings = 8,
    Tensors = 9,
    Graphs = 10,
    ValueType = 13,
    ValueTypes = 14,
  };
  std::string name;
  Type type = Type::Undefined;
  std::string reference;  // In a function: the caller's attribute that gives the value.
  std::vector<float> floats;
  std::vector<int64_t> ints;
  std::vector<std::string> strings;
  std::vector<Tensor> tensors;
  std::vector<std::shared_ptr<const Graph>> graphs;
  std::vector<ValueType> value_types;
};

struct Node {
  std::string name;
  std::string op_type;
  std::string domain;  // "ai.onnx" is read as "", here and in Opset.
  std::string overload;
  std::vector<std::string> inputs;  // An empty name is an operand that is left out.
  std::vector<std::string> outputs;
  std::vector<Attribute> attributes;
};

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

struct Graph {
  std::string name;
  std::vector<Node> nodes;  // In the file's order, which need not be one in which they can run.
  std::vector<NamedTensor> initializers;
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;
  std::vector<ValueInfo> value_info;
  std::string description;
};

struct Opset {
  std::string domain;
  int64_t version = 0;
};

struct Function {
  std::string name;
  std::string domain;
  std::string overload;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<Attribute> defaults;
  std::vector<Node> nodes;
  std::vector<Opset> opsets;
  std::vector<std::string> parameters;  // The names of the attributes that have no default.
};

struct Model {
  int64_t ir_version = 0;
  std::string producer;
  std::vector<Opset> opsets;
  Graph graph;
  std::vector<Function> functions;
  std::vector<std::pair<std::string, std::string>> metadata;
  std::string domain;
  std::string description;
  int64_t version = 0;
};

// Throws Error, at Stage::Read, naming the file and the cause.
Model read_model(const std::string& path);
// From bytes that `owner` keeps alive. External data is refused, having no folder to lie in.
Model parse_model(std::string_view bytes, std::shared_ptr<const void> owner);
std::string serialize_model(const Model& model);

}  // namespace onnxc::frontend::onnx

namespace onnxc {
namespace onnx = frontend::onnx;
}  // namespace onnxc

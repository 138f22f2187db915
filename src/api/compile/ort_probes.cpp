#include "api/compile/ort_probes.h"

#include <fmt/core.h>

#include <initializer_list>

#include "frontend/onnx/model.h"
#include "frontend/onnx/schema.h"
#include "frontend/onnx/tensor_proto.h"
#include "frontend/onnx/wire.h"

namespace onnxc::api {
namespace {

using namespace onnx;

constexpr int64_t kIrVersion = 8;
constexpr int64_t kOpset = 17;
constexpr const char* kOwnName = "onnxc probe";

// `bytes`, as the value of a field of a field of ... a message. Joining messages merges them.
std::string at(std::initializer_list<uint32_t> numbers, std::string bytes) {
  for (auto number = std::rbegin(numbers); number != std::rend(numbers); ++number) {
    FieldWriter message;
    message.add_bytes(*number, bytes);
    bytes = message.finish();
  }
  return bytes;
}

std::string integer(uint32_t number, int64_t value) {
  FieldWriter message;
  message.add_integer(number, value);
  return message.finish();
}

std::string model_of(const std::string& graph) {
  return serialize_model({.ir_version = kIrVersion, .opsets = {{"", kOpset}}}) +
         at({ModelField::kGraph}, graph);
}

std::string weight(const std::string& name, const std::string& tensor) {
  return at({GraphField::kInitializer}, tensor) +
         at({GraphField::kOutput, ValueInfoField::kName}, name);
}

std::string input(const std::string& dimension, size_t number) {
  const std::string type = integer(TensorTypeField::kElementType, static_cast<int>(DType::F32)) +
                           at({TensorTypeField::kShape, ShapeField::kDimension}, dimension);
  return at({GraphField::kInput},
            at({ValueInfoField::kName}, fmt::format("{} {}", kOwnName, number)) +
                at({ValueInfoField::kType, TypeField::kTensor}, type));
}

}  // namespace

std::string probe_model(const Probe& probe) {
  const Tensor absent =
      Tensor::uninitialized(DType::F32, {kAbsentShape.begin(), kAbsentShape.end()});
  std::string graph;
  for (const std::string& name : probe.constants) {
    const auto own = probe.external.find(name);
    graph +=
        weight(name, own == probe.external.end() ? serialize_tensor(name, absent) : own->second);
  }
  graph += weight(kOwnName, serialize_tensor(kOwnName, {}));
  size_t count = 0;
  for (const std::string& name : probe.dimension_names)
    graph += input(at({DimensionField::kName}, name), count++);
  for (const std::string& denotation : probe.denotations)
    graph += input(at({DimensionField::kDenotation}, denotation), count++);
  return model_of(graph);
}

std::string absent_data_model() {
  const std::string tensor =
      at({TensorField::kName}, kOwnName) +
      integer(TensorField::kDataType, static_cast<int>(DType::F32)) +
      integer(TensorField::kDataLocation, 1) +
      at({TensorField::kExternalData},
         at({EntryField::kKey}, "location") + at({EntryField::kValue}, kOwnName));
  return model_of(weight(kOwnName, tensor));
}

std::string random_model() {
  const Node node = {
      .op_type = "RandomUniform",
      .outputs = {"y"},
      .attributes = {
          {.name = "dtype", .type = Attribute::Type::Int, .ints = {static_cast<int>(DType::F64)}},
          {.name = "shape", .type = Attribute::Type::Ints, .ints = {1}}}};
  return serialize_model({.ir_version = kIrVersion,
                          .opsets = {{"", kOpset}},
                          .graph = {.nodes = {node}, .outputs = {{"y"}}}});
}

std::string operator_model(const std::string& domain, const std::string& op_type, int64_t opset,
                           int inputs) {
  const Node node = {.op_type = op_type,
                     .domain = domain,
                     .inputs = std::vector<std::string>(inputs, "x"),
                     .outputs = {"y"},
                     .attributes = {{.name = "onnxc", .type = Attribute::Type::Int, .ints = {0}}}};
  return serialize_model(
      {.ir_version = kIrVersion,
       .opsets = {{domain, opset}},
       .graph = {.nodes = {node}, .inputs = {{"x", {.dtype = DType::F32}}}, .outputs = {{"y"}}}});
}

}  // namespace onnxc::api

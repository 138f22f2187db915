// Turns a Model into the messages of a ModelProto.
#include <filesystem>

#include "frontend/onnx/model_files.h"
#include "frontend/onnx/schema.h"
#include "frontend/onnx/tensor_proto.h"
#include "frontend/onnx/weights.h"
#include "frontend/onnx/wire.h"

namespace onnxc::frontend::onnx {
namespace {

std::string serialize(const Graph& graph);
std::string serialize(const Node& node);

std::string serialize(const std::string& text) { return text; }

std::string serialize(const Tensor& tensor) { return serialize_tensor("", tensor); }

std::string serialize(const NamedTensor& named) {
  return serialize_tensor(named.name, named.tensor);
}

std::string serialize(const ValueType& type) { return serialize_type(type); }

std::string serialize(const std::shared_ptr<const Graph>& graph) { return serialize(*graph); }

std::string serialize(const ValueInfo& info) {
  FieldWriter message;
  message.add_bytes(ValueInfoField::kName, info.name);
  message.add_unless_empty(ValueInfoField::kType, serialize(info.type));
  return message.finish();
}

std::string serialize(const Opset& opset) {
  FieldWriter message;
  message.add_bytes(OpsetField::kDomain, opset.domain);
  message.add_integer(OpsetField::kVersion, opset.version);
  return message.finish();
}

std::string serialize(const std::pair<std::string, std::string>& entry) {
  FieldWriter message;
  message.add_bytes(EntryField::kKey, entry.first);
  message.add_bytes(EntryField::kValue, entry.second);
  return message.finish();
}

std::string serialize(const Attribute& attribute);
std::string serialize(const Function& function);

template <class Item>
void add_each(FieldWriter& message, uint32_t number, const std::vector<Item>& items) {
  for (const Item& item : items) message.add_bytes(number, serialize(item));
}

std::string serialize(const Attribute& attribute) {
  using Type = Attribute::Type;
  using Field = AttributeField;
  const auto is = [&](Type type) { return attribute.type == type; };
  FieldWriter message;
  message.add_bytes(Field::kName, attribute.name);
  for (const float value : attribute.floats)
    message.add_float(is(Type::Float) ? Field::kFloat : Field::kFloats, value);
  for (const int64_t value : attribute.ints)
    message.add_integer(is(Type::Int) ? Field::kInt : Field::kInts, value);
  add_each(message, is(Type::String) ? Field::kString : Field::kStrings, attribute.strings);
  add_each(message, is(Type::Tensor) ? Field::kTensor : Field::kTensors, attribute.tensors);
  add_each(message, is(Type::Graph) ? Field::kGraph : Field::kGraphs, attribute.graphs);
  add_each(message, is(Type::ValueType) ? Field::kValueType : Field::kValueTypes,
           attribute.value_types);
  message.add_integer(Field::kType, static_cast<int64_t>(attribute.type));
  message.add_unless_empty(Field::kReference, attribute.reference);
  return message.finish();
}

std::string serialize(const Node& node) {
  FieldWriter message;
  add_each(message, NodeField::kInput, node.inputs);
  add_each(message, NodeField::kOutput, node.outputs);
  message.add_unless_empty(NodeField::kName, node.name);
  message.add_bytes(NodeField::kOpType, node.op_type);
  add_each(message, NodeField::kAttribute, node.attributes);
  message.add_unless_empty(NodeField::kDomain, node.domain);
  message.add_unless_empty(NodeField::kOverload, node.overload);
  return message.finish();
}

std::string serialize(const Graph& graph) {
  FieldWriter message;
  add_each(message, GraphField::kNode, graph.nodes);
  message.add_unless_empty(GraphField::kName, graph.name);
  add_each(message, GraphField::kInitializer, graph.initializers);
  message.add_unless_empty(GraphField::kDescription, graph.description);
  add_each(message, GraphField::kInput, graph.inputs);
  add_each(message, GraphField::kOutput, graph.outputs);
  add_each(message, GraphField::kValueInfo, graph.value_info);
  return message.finish();
}

std::string serialize(const Function& function) {
  FieldWriter message;
  message.add_bytes(FunctionField::kName, function.name);
  add_each(message, FunctionField::kInput, function.inputs);
  add_each(message, FunctionField::kOutput, function.outputs);
  add_each(message, FunctionField::kParameter, function.parameters);
  add_each(message, FunctionField::kNode, function.nodes);
  add_each(message, FunctionField::kOpset, function.opsets);
  message.add_bytes(FunctionField::kDomain, function.domain);
  add_each(message, FunctionField::kDefault, function.defaults);
  message.add_unless_empty(FunctionField::kOverload, function.overload);
  return message.finish();
}

std::string serialize_reference(const NamedTensor& named, const std::string& file, int64_t offset) {
  constexpr int64_t kExternal = 1;
  FieldWriter message;
  for (const int64_t extent : named.tensor.extents())
    message.add_integer(TensorField::kDims, extent);
  message.add_integer(TensorField::kDataType, static_cast<int64_t>(named.tensor.dtype()));
  message.add_bytes(TensorField::kName, named.name);
  add_each<std::pair<std::string, std::string>>(
      message, TensorField::kExternalData,
      {{"location", file},
       {"offset", std::to_string(offset)},
       {"length", std::to_string(named.tensor.byte_size())}});
  message.add_integer(TensorField::kDataLocation, kExternal);
  return message.finish();
}

std::string serialize(const Model& model, std::string_view more_of_graph) {
  FieldWriter message;
  message.add_integer(ModelField::kIrVersion, model.ir_version);
  message.add_unless_empty(ModelField::kProducer, model.producer);
  message.add_unless_empty(ModelField::kDomain, model.domain);
  if (model.version != 0) message.add_integer(ModelField::kVersion, model.version);
  message.add_unless_empty(ModelField::kDescription, model.description);
  message.add_bytes(ModelField::kGraph, serialize(model.graph).append(more_of_graph));
  add_each(message, ModelField::kOpset, model.opsets);
  add_each(message, ModelField::kMetadata, model.metadata);
  add_each(message, ModelField::kFunction, model.functions);
  return message.finish();
}

}  // namespace

std::string serialize_model(const Model& model) { return serialize(model, ""); }

void write_model_file(FileGroup& files, const Model& model, const std::string& path,
                      int64_t most_inside) {
  constexpr int64_t kSmallBytes = 1024;  // Shape inference reads only what is inside.
  int64_t total = 0;
  for (const NamedTensor& named : model.graph.initializers) total += named.tensor.byte_size();
  if (total <= most_inside) return files.write(path, serialize_model(model));

  AtomicFile& data = files.add(path + ".data");
  const std::string data_name = std::filesystem::path(path + ".data").filename();
  Model light = model;
  light.graph.initializers.clear();
  FieldWriter references;
  int64_t offset = 0;
  for (const NamedTensor& named : model.graph.initializers) {
    const Tensor& tensor = named.tensor;
    if (tensor.dtype() == DType::String || tensor.byte_size() < kSmallBytes) {
      light.graph.initializers.push_back(named);
      continue;
    }
    references.add_bytes(GraphField::kInitializer, serialize_reference(named, data_name, offset));
    data.write({tensor.bytes(), static_cast<size_t>(tensor.byte_size())});
    offset += tensor.byte_size();
  }
  files.write(path, serialize(light, references.finish()));
}

ModelFiles as_files(Model model) {
  ModelFiles source;
  Model outline = model;
  change_weights(outline, [&](Tensor& tensor) {
    const auto kept = std::make_shared<const Tensor>(tensor);
    source.files.push_back(
        MappedFile::borrow({kept->bytes(), static_cast<size_t>(kept->byte_size())}, kept));
    tensor = Tensor::of_strings({}, {describe(*kept)});
  });
  source.files.push_back(MappedFile::holding(serialize_model(outline)));
  source.model = std::move(model);
  return source;
}

}  // namespace onnxc::frontend::onnx

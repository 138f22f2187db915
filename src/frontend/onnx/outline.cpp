#include "frontend/onnx/outline.h"

#include <initializer_list>

#include "base/support/diagnostic.h"
#include "frontend/onnx/schema.h"
#include "frontend/onnx/wire.h"

namespace onnxc::frontend::onnx {
namespace {

using Messages = std::vector<std::string_view>;

// All values of a field of a field of ... the message.
Messages all(std::string_view message, std::initializer_list<uint32_t> numbers) {
  Messages found = {message};
  for (const uint32_t number : numbers) {
    for (const std::string_view outer : std::exchange(found, {})) {
      for (FieldReader field(outer); field.next();)
        if (field.number() == number) found.push_back(field.bytes());
    }
  }
  return found;
}

std::string text(std::string_view message, uint32_t number) {
  const Messages found = all(message, {number});
  return found.empty() ? "" : std::string(found.back());
}

std::optional<int64_t> integer(std::string_view message, uint32_t number) {
  std::optional<int64_t> found;
  for (FieldReader field(message); field.next();)
    if (field.number() == number) found = field.integer();
  return found;
}

std::string domain_of(std::string_view message, uint32_t number) {
  std::string domain = text(message, number);
  return domain == "ai.onnx" ? "" : domain;
}

void add_inputs(std::string_view graph, Outline& outline) {
  for (const std::string_view input : all(graph, {GraphField::kInput})) {
    for (const std::string_view axis :
         all(input, {ValueInfoField::kType, TypeField::kTensor, TensorTypeField::kShape,
                     ShapeField::kDimension})) {
      const std::optional<int64_t> size = integer(axis, DimensionField::kValue);
      outline.inputs[text(input, ValueInfoField::kName)].push_back(
          {size >= 0 ? size : std::nullopt, text(axis, DimensionField::kName),
           text(axis, DimensionField::kDenotation)});
    }
  }
  for (const std::string_view tensor : all(graph, {GraphField::kInitializer})) {
    const std::string name = text(tensor, TensorField::kName);
    outline.inputs.erase(name);
    if (integer(tensor, TensorField::kDataLocation) == 1) outline.external[name] = tensor;
  }
}

// To ONNX Runtime, each is an initializer with the name of its output. The last name counts.
void add_external_constants(std::string_view graph, Outline& outline) {
  for (const std::string_view node : all(graph, {GraphField::kNode})) {
    if (text(node, NodeField::kOpType) != "Constant") continue;
    const std::string name = text(node, NodeField::kOutput);
    for (const std::string_view tensor :
         all(node, {NodeField::kAttribute, AttributeField::kTensor})) {
      if (integer(tensor, TensorField::kDataLocation) != 1) continue;
      FieldWriter renaming;
      renaming.add_bytes(TensorField::kName, name);
      outline.external[name] = std::string(tensor) + renaming.finish();
    }
  }
}

void note_zeros(const Messages& strings, Outline& outline) {
  for (const std::string_view each : strings)
    if (each.find('\0') != std::string_view::npos) outline.plain_strings = false;
}

// Their bodies are added to `graphs`.
void add_nodes(const Messages& nodes, Messages& graphs, Outline& outline) {
  for (const std::string_view node : nodes) {
    const Outline::Operator kind = {domain_of(node, NodeField::kDomain),
                                    text(node, NodeField::kOpType)};
    if (kind == Outline::Operator("", "Constant")) {
      outline.constants.insert(text(node, NodeField::kOutput));
    } else {
      outline.operators[kind] = static_cast<int>(all(node, {NodeField::kInput}).size());
    }
    note_zeros(all(node, {NodeField::kAttribute, AttributeField::kStrings}), outline);
    for (const std::string_view body : all(node, {NodeField::kAttribute, AttributeField::kGraph}))
      graphs.push_back(body);
  }
}

Outline outline_of(std::string_view model) {
  Outline outline;
  for (const std::string_view opset : all(model, {ModelField::kOpset})) {
    outline.opsets[domain_of(opset, OpsetField::kDomain)] =
        integer(opset, OpsetField::kVersion).value_or(0);
  }
  Messages graphs = all(model, {ModelField::kGraph});
  outline.plain_strings = !graphs.empty();
  note_zeros(all(model, {ModelField::kFunction, FunctionField::kDefault, AttributeField::kStrings}),
             outline);
  for (const std::string_view graph : graphs) {
    add_inputs(graph, outline);
    add_external_constants(graph, outline);
  }
  add_nodes(all(model, {ModelField::kFunction, FunctionField::kNode}), graphs, outline);
  while (!graphs.empty()) {
    const std::string_view graph = graphs.back();
    graphs.pop_back();
    for (const Messages& names : {all(graph, {GraphField::kInitializer, TensorField::kName}),
                                  all(graph, {GraphField::kSparseInitializer,
                                              SparseTensorField::kValues, TensorField::kName})}) {
      for (const std::string_view name : names) outline.constants.emplace(name);
    }
    add_nodes(all(graph, {GraphField::kNode}), graphs, outline);
  }
  outline.constants.erase("");
  return outline;
}

}  // namespace

Outline read_outline(std::string_view model) {
  try {
    return outline_of(model);
  } catch (const Error&) {
    return {};
  }
}

}  // namespace onnxc::frontend::onnx

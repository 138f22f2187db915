#include "tools/debug/test_case.h"

#include <fmt/core.h>

#include <filesystem>
#include <utility>

#include "frontend/onnx/model_files.h"

namespace onnxc::tools::debug {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void refuse(std::string_view what, const std::string& name) {
  throw Error(Kind::BadInput, fmt::format("the model has no {} '{}'", what, printable(name)));
}

onnx::ValueInfo& input_named(onnx::Graph& graph, const std::string& name) {
  for (onnx::ValueInfo& input : graph.inputs)
    if (input.name == name) return input;
  refuse("input", name);
}

void fix_shape(onnx::ValueType& type, const Extents& extents) {
  std::vector<onnx::Dimension> shape = type.shape.value_or(std::vector<onnx::Dimension>());
  shape.resize(extents.size());
  for (size_t axis = 0; axis < extents.size(); ++axis)
    if (extents[axis] >= 0) shape[axis] = {extents[axis]};
  type.shape = std::move(shape);
}

void fix_dimension(onnx::Graph& graph, const std::string& name, int64_t size) {
  bool found = false;
  for (onnx::ValueInfo& input : graph.inputs) {
    if (!input.type.shape) continue;
    for (onnx::Dimension& dimension : *input.type.shape) {
      if (dimension.name != name) continue;
      dimension = {size};
      found = true;
    }
  }
  if (!found) refuse("input dimension", name);
}

}  // namespace

Values by_name(const TestCase& test_case, std::span<const RuntimeValue> outputs) {
  Values values;
  for (size_t i = 0; i < outputs.size(); ++i)
    values[test_case.model.graph.outputs.at(i).name] = outputs[i];
  return values;
}

std::string worst_difference(const Values& actual, const Values& expected, double tolerance) {
  Mismatch worst = {.error = -1};
  for (const auto& [name, value] : actual) {
    if (!expected.contains(name)) continue;
    const auto found = compare(value, expected.at(name), beyond_rounding(tolerance));
    if (found && !(found->error <= worst.error))
      worst = {.text = fmt::format("'{}': {}", name, found->text), .error = found->error};
  }
  return worst.text;
}

TestCase make_test_case(onnx::Model model, GivenInputs inputs,
                        const frontend::ImportOptions& define) {
  onnx::Graph& graph = model.graph;
  for (const auto& [name, size] : define.dims) fix_dimension(graph, name, size);
  for (const auto& [name, extents] : define.shapes)
    fix_shape(input_named(graph, name).type, extents);
  std::erase_if(inputs, [](const auto& input) { return !input.second; });
  for (const std::string& name : define.kept_inputs) {
    input_named(graph, name);
    for (const onnx::NamedTensor& initializer : graph.initializers)
      if (initializer.name == name) inputs.try_emplace(name, initializer.tensor);
  }
  std::erase_if(graph.initializers, [&](const onnx::NamedTensor& initializer) {
    return inputs.contains(initializer.name);
  });
  return {std::move(model), std::move(inputs)};
}

void write_test_case(const TestCase& test_case, const std::string& model_path,
                     const std::string& inputs_folder) {
  FileGroup files;
  int count = write_inputs(files, test_case.model.graph, test_case.inputs, inputs_folder);
  onnx::write_model_file(files, test_case.model, model_path);
  files.commit();
  std::error_code ignored;
  while (fs::remove(fmt::format("{}/input_{}.pb", inputs_folder, count), ignored)) ++count;
}

std::optional<onnx::ValueType> type_of(const RuntimeValue& value) {
  if (value.is_tensor()) {
    onnx::ValueType type = {.dtype = value.tensor().dtype()};
    fix_shape(type, value.tensor().extents());
    return type;
  }
  if (!value.is(Container::Sequence) || value.items().empty() || !value.items().front().is_tensor())
    return std::nullopt;
  return onnx::ValueType{.containers = {Container::Sequence},
                         .dtype = value.items().front().tensor().dtype()};
}

}  // namespace onnxc::tools::debug

// The inputs and outputs of a model, as it declares them and as the options narrow them.
//
// Only the types of inputs are believed, since a run checks them. Two dimensions of one name need
// not be equal, so each dynamic dimension gets a symbol of its own.
#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "frontend/importer/importer.h"
#include "ir/builder.h"

namespace onnxc::frontend {
namespace {

using Names = std::vector<std::string>;

struct DeclaredInput {
  onnx::ValueInfo info;
  const Tensor* initializer = nullptr;
  bool folded = false;
};

// "sequence<f32[batch,?,3]>". The type must have an element type.
std::string describe(const onnx::ValueType& declared) {
  std::string text = to_string(
      Type{.dtype = *declared.dtype, .containers = declared.containers, .key = declared.key});
  std::string dims = declared.shape ? "" : "*";
  for (const auto& [value, name] : declared.shape.value_or(std::vector<onnx::Dimension>())) {
    if (!dims.empty()) dims += ',';
    dims += value ? std::to_string(*value) : printable(name.empty() ? "?" : name);
  }
  return text.insert(text.rfind(']'), dims);
}

std::vector<DeclaredInput> declared_inputs(const onnx::Graph& main, ErrorList& errors) {
  std::unordered_map<std::string_view, const Tensor*> initializers;
  for (const auto& [name, tensor] : main.initializers) initializers[name] = &tensor;
  std::vector<DeclaredInput> inputs;
  for (const onnx::ValueInfo& info : main.inputs) {
    DeclaredInput& input = inputs.emplace_back(DeclaredInput{info});
    if (const auto found = initializers.find(info.name); found != initializers.end()) {
      input.initializer = found->second;
      input.folded = true;
      input.info.type.dtype = input.initializer->dtype();
    } else if (!info.type.dtype) {
      errors.add(Kind::InvalidGraph,
                 fmt::format("input '{}' has no element type", printable(info.name)));
    }
  }
  return inputs;
}

void report_unknown(std::string_view what, const std::string& name, const Names& known,
                    ErrorList& errors) {
  errors.add({.kind = Kind::BadInput,
              .message = fmt::format("the model has no {} named '{}'", what, printable(name)),
              .advice = fmt::format("it has {}", name_list(known))});
}

// Among those that have an initializer, or else among those that a run takes. Null if it is none.
DeclaredInput* find_input(std::vector<DeclaredInput>& inputs, const std::string& name,
                          bool initialized, ErrorList& errors) {
  Names known;
  for (DeclaredInput& input : inputs) {
    if (initialized ? input.initializer == nullptr : input.folded) continue;
    if (input.info.name == name) return &input;
    known.push_back(input.info.name);
  }
  report_unknown(initialized ? "input with an initializer" : "input", name, known, errors);
  return nullptr;
}

bool admits(const onnx::ValueType& declared, const Extents& extents) {
  const auto fits = [](const onnx::Dimension& dim, int64_t extent) {
    return extent == kUnknownExtent || dim.value.value_or(extent) == extent;
  };
  return !declared.shape || std::equal(declared.shape->begin(), declared.shape->end(),
                                       extents.begin(), extents.end(), fits);
}

// The name of a dimension stays beside its value, for the options that follow.
void fix_shape(onnx::ValueInfo& input, const Extents& extents, ErrorList& errors) {
  if (!admits(input.type, extents)) {
    errors.add(Kind::BadInput,
               fmt::format("input '{}' is {}, and cannot have the shape {}", printable(input.name),
                           describe(input.type), to_string(to_shape(extents))));
    return;
  }
  if (!input.type.shape) input.type.shape.emplace(extents.size());
  for (size_t axis = 0; axis < extents.size(); ++axis)
    if (extents[axis] != kUnknownExtent) (*input.type.shape)[axis].value = extents[axis];
}

void fix_dim(std::vector<DeclaredInput>& inputs, const std::string& name, int64_t value,
             ErrorList& errors) {
  Names known;
  std::unordered_set<std::string_view> seen;
  for (DeclaredInput& input : inputs) {
    if (input.folded || !input.info.type.shape) continue;
    for (onnx::Dimension& dim : *input.info.type.shape) {
      if (dim.name.empty()) continue;
      if (seen.insert(dim.name).second) known.push_back(dim.name);
      if (dim.name == name && !dim.value) dim.value = value;
    }
  }
  if (!seen.contains(name)) report_unknown("input dimension", name, known, errors);
}

void check_input(const DeclaredInput& input, ErrorList& errors) {
  const auto& [name, declared] = input.info;
  if (input.folded || !declared.shape) return;
  for (const onnx::Dimension& dim : *declared.shape) {
    if (!dim.value || (*dim.value >= 0 && *dim.value <= kMaxExtent)) continue;
    errors.add(Kind::LimitExceeded, fmt::format("input '{}' cannot have a dimension of {}",
                                                printable(name), *dim.value));
  }
  if (input.initializer != nullptr && !admits(declared, input.initializer->extents())) {
    errors.add(Kind::BadInput,
               fmt::format("input '{}' is {}, but its initializer is {}", printable(name),
                           describe(declared), describe(*input.initializer)));
  }
}

Value add_input(Graph& graph, const onnx::ValueInfo& input) {
  const auto& [name, declared] = input;
  Type type = {.dtype = *declared.dtype,
               .ranked = declared.shape.has_value(),
               .containers = declared.containers,
               .key = declared.key};
  for (int axis = 0; type.ranked && axis < std::ssize(*declared.shape); ++axis) {
    const onnx::Dimension& dim = (*declared.shape)[axis];
    if (dim.value || !type.is_tensor()) {
      type.shape.emplace_back(dim.value.value_or(kUnknownExtent));
      continue;
    }
    type.shape.push_back(
        graph.dims().new_symbol(dim.name.empty() ? fmt::format("{}_{}", name, axis) : dim.name,
                                fmt::format("dimension {} of input '{}'", axis, printable(name))));
  }
  return onnxc::input(graph, name, std::move(type));
}

}  // namespace

std::vector<Value> import_inputs(Graph& graph, const onnx::Graph& main,
                                 const ImportOptions& options, ErrorList& errors) {
  const size_t earlier_errors = errors.count();
  const auto stop_at_errors = [&] {
    if (errors.count() != earlier_errors) errors.throw_if_any();
  };
  std::vector<DeclaredInput> inputs = declared_inputs(main, errors);
  stop_at_errors();
  for (const std::string& name : options.kept_inputs) {
    if (auto* input = find_input(inputs, name, /*initialized=*/true, errors)) input->folded = false;
  }
  for (const auto& [name, extents] : options.shapes) {
    if (auto* input = find_input(inputs, name, /*initialized=*/false, errors))
      fix_shape(input->info, extents, errors);
  }
  for (const auto& [name, value] : options.dims) fix_dim(inputs, name, value, errors);
  for (const DeclaredInput& input : inputs) check_input(input, errors);
  stop_at_errors();

  std::vector<Value> values;
  for (const auto& [info, initializer, folded] : inputs) {
    values.push_back(folded ? Value() : add_input(graph, info));
    if (folded) {
      graph.info().folded_inputs.push_back(info.name);
      continue;
    }
    Port& port = graph.info().inputs.emplace_back(Port{info.name, describe(info.type)});
    if (initializer != nullptr) port.fallback = *initializer;
    const Names& overwritten = options.overwritten_inputs;
    port.overwritten = !port.fallback && std::ranges::count(overwritten, info.name) != 0;
  }
  return values;
}

Port output_port(const onnx::ValueInfo& output, const Type& inferred) {
  const bool declared = output.type.dtype && output.type.shape;
  return {output.name, declared ? describe(output.type) : to_string(inferred)};
}

}  // namespace onnxc::frontend

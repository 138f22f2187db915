#include "tools/inputs/made_up_inputs.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <map>
#include <random>
#include <set>
#include <string>
#include <string_view>
#include <utility>

#include "base/support/text.h"
#include "base/tensor/rows.h"
#include "tools/inputs/graph_analysis.h"

namespace onnxc::tools {
namespace {

bool mentions(std::string_view name, std::string_view word) {
  return lower_case(name).find(word) != std::string::npos;
}

std::vector<std::string> dimension_names(const plan::Port& port) {
  std::vector<std::string> names;
  for (const plan::DeclaredAxis& axis : port.declared_axes)
    names.push_back(axis.name == "?" ? "" : axis.name);
  return names;
}

int64_t default_extent(const Extents& extents, size_t axis, std::string_view name) {
  if (mentions(name, "batch") || (axis == 0 && extents.size() > 1)) return 1;
  if (mentions(name, "past") && !mentions(name, "+")) return 0;
  const auto colours = [&](size_t at) { return extents[at] == 1 || extents[at] == 3; };
  if (extents.size() == 4 && (colours(1) || colours(3))) return 224;
  if (extents.size() >= 4 && axis == 1) return 3;  // Channels.
  return extents.size() > 4 ? 32 : 128;
}

class InputMaker {
 public:
  InputMaker(const frontend::ImportOptions& sizes, const onnx::Graph& graph)
      : graph_(graph), bounds_(index_bounds(graph)) {
    for (const auto& [name, shape] : sizes.shapes) shapes_[name] = shape;
    for (const auto& [name, extent] : sizes.dims) dims_[name] = extent;
  }

  std::optional<RuntimeValue> make(const plan::Port& port) {
    if (port.optional && !shapes_.contains(port.name)) return std::nullopt;
    RuntimeValue value;
    std::span<const Container> around = port.containers;
    if (!around.empty() && around.back() == Container::Map) {
      value = RuntimeValue::map(Tensor::zeros(port.key, {1}), make_tensor(port, {1}));
      around = around.first(around.size() - 1);
    } else {
      value = make_tensor(port, choose_shape(port));
    }
    for (auto container = around.rbegin(); container != around.rend(); ++container)
      value = *container == Container::Optional ? RuntimeValue::some(value)
                                                : RuntimeValue::sequence({value});
    return value;
  }

 private:
  Extents choose_shape(const plan::Port& port) {
    const bool given = shapes_.contains(port.name);
    if (!port.ranked && !given) {
      throw Error({.kind = Kind::BadInput,
                   .message = fmt::format("cannot make up input '{}' of unknown rank", port.name),
                   .advice = "Give its shape with --shape, or give the inputs."});
    }
    Extents shape = given ? shapes_.at(port.name) : port.extents;
    std::vector<std::string> names = dimension_names(port);
    names.resize(shape.size());
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] != plan::kNone) continue;
      const int64_t guess = default_extent(shape, axis, names[axis]);
      shape[axis] = names[axis].empty() ? guess : dims_.emplace(names[axis], guess).first->second;
    }
    return shape;
  }

  Tensor make_tensor(const plan::Port& port, Extents shape) {
    Tensor tensor = Tensor::zeros(port.dtype, std::move(shape));
    const bool real = is_float(port.dtype);
    if (!real && !is_integer(port.dtype) && port.dtype != DType::Bool) return tensor;
    const std::function<double(int64_t)> element = elements_of(port.name, tensor);
    std::vector<double> row;
    for (int64_t first = 0; first < tensor.size(); first += std::ssize(row)) {
      row.resize(std::min<int64_t>(tensor.size() - first, 4096));
      for (int64_t i = 0; i < std::ssize(row); ++i) row[i] = element(first + i);
      write_row(tensor, first, row);
    }
    return tensor;
  }

  // The standard fixes the engine's numbers, but not those of its distributions.
  std::function<double(int64_t)> elements_of(const std::string& name, const Tensor& tensor) {
    const auto all = [](double value) { return [value](int64_t) { return value; }; };
    const bool is_bool = tensor.dtype() == DType::Bool;
    if (is_bool || mentions(name, "mask")) {
      // An exported decoder must not be told to use a cache that is empty.
      if (!mentions(name, "mask") && mentions(name, "cache")) return all(0);
      const bool marks_padding =
          mentions(name, "key_padding") || (is_bool && mentions(name, "pad"));
      return all(value_that_hides_nothing(graph_, name).value_or(marks_padding ? 0 : 1));
    }
    if (is_float(tensor.dtype()))
      return [this](int64_t) { return static_cast<double>(random_()) / 0x1p32; };
    if (mentions(name, "type") || mentions(name, "segment")) return all(0);
    const bool indexes = bounds_.contains(name);
    const int64_t bound = indexes ? std::max<int64_t>(bounds_.at(name), 1) : 2;
    if (mentions(name, "position") && tensor.rank() > 0) {
      const int64_t period = indexes ? bound : tensor.size();
      return [period, length = tensor.extents().back()](int64_t i) {
        return static_cast<double>(i % length % period);
      };
    }
    if (!indexes && tensor.size() == 1) return all(1);  // More often a count than an index.
    // The type must hold them too.
    const int64_t most = int64_t{1} << std::min(bit_width(tensor.dtype()) - 1, 31);
    return [this, range = std::min(bound, most)](int64_t) {
      return static_cast<double>(random_() % range);
    };
  }

  const onnx::Graph& graph_;
  std::map<std::string, int64_t> bounds_;
  std::map<std::string, Extents> shapes_;
  std::map<std::string, int64_t> dims_;  // Dimensions of one name get one size.
  std::mt19937 random_;
};

void check_names(std::span<const plan::Port> ports, const frontend::ImportOptions& sizes) {
  std::set<std::string> inputs;
  std::set<std::string> dimensions;
  for (const plan::Port& port : ports) {
    inputs.insert(port.name);
    for (const std::string& name : dimension_names(port)) dimensions.insert(name);
  }
  for (const auto& [name, shape] : sizes.shapes) {
    if (!inputs.contains(name))
      throw Error(Kind::BadInput, fmt::format("--shape: no input is named '{}'", name));
  }
  for (const auto& [name, extent] : sizes.dims) {
    if (!dimensions.contains(name))
      throw Error(Kind::BadInput, fmt::format("--dim: no input has a dimension '{}'", name));
  }
}

// Those that have no initializer.
std::vector<plan::Port> required_ports(const onnx::Graph& graph) {
  const std::vector<InputSlot> slots = slots_of(graph);
  std::vector<plan::Port> ports;
  for (size_t i = 0; i < slots.size(); ++i) {
    const auto& [name, type] = graph.inputs[i];
    if (slots[i].need != InputSlot::Need::Required) continue;
    plan::Port& port =
        ports.emplace_back(plan::Port{.name = name,
                                      .containers = type.containers,
                                      .dtype = type.dtype.value_or(DType::F32),
                                      .key = type.key,
                                      .ranked = type.shape || !type.containers.empty()});
    for (const auto& [extent, dimension] : type.shape.value_or(std::vector<onnx::Dimension>())) {
      port.extents.push_back(extent.value_or(plan::kNone));
      port.declared_axes.push_back({port.extents.back(), dimension});
    }
  }
  return ports;
}

}  // namespace

GivenInputs make_up_inputs(const onnx::Model& model, const frontend::ImportOptions& sizes) {
  const std::vector<plan::Port> ports = required_ports(model.graph);
  check_names(ports, sizes);
  InputMaker maker(sizes, model.graph);
  GivenInputs inputs;
  for (const plan::Port& port : ports) inputs[port.name] = maker.make(port);
  return inputs;
}

std::vector<std::optional<RuntimeValue>> make_up_inputs(std::span<const plan::Port> ports,
                                                        const frontend::ImportOptions& sizes) {
  check_names(ports, sizes);
  const onnx::Graph unknown;
  InputMaker maker(sizes, unknown);
  std::vector<std::optional<RuntimeValue>> inputs;
  for (const plan::Port& port : ports) inputs.push_back(maker.make(port));
  return inputs;
}

}  // namespace onnxc::tools

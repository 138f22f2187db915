#include "cli/made_up_inputs.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <random>
#include <set>
#include <string>
#include <string_view>

#include "support/text.h"
#include "tensor/rows.h"

namespace onnxc::cli {
namespace {

bool mentions(std::string_view name, std::string_view word) {
  return lower_case(name).find(word) != std::string::npos;
}

// From "f32[batch,3,?]": "batch", "3" and "". All empty if a name is odd enough to hide the commas.
std::vector<std::string> dimension_names(const plan::Port& port) {
  const std::string_view declared = port.declared;
  const size_t first = declared.find('[') + 1;
  std::vector<std::string> names;
  for (const std::string_view name :
       split(declared.substr(first, declared.rfind(']') - first), ","))
    names.emplace_back(name == "?" ? "" : name);
  if (names.size() != port.extents.size()) names.assign(port.extents.size(), "");
  return names;
}

int64_t usual_extent(const Extents& extents, size_t axis, std::string_view name) {
  if (mentions(name, "batch") || (axis == 0 && extents.size() > 1)) return 1;
  const auto colours = [&](size_t at) { return extents[at] == 1 || extents[at] == 3; };
  if (extents.size() == 4 && (colours(1) || colours(3))) return 224;
  if (extents.size() >= 4 && axis == 1) return 3;  // Channels.
  return extents.size() > 4 ? 32 : 128;
}

class InputMaker {
 public:
  explicit InputMaker(const DefineOptions& sizes) {
    for (const auto& [name, shape] : sizes.shapes) shapes_[name] = shape;
    for (const auto& [name, extent] : sizes.dims) dims_[name] = extent;
  }

  std::optional<Datum> make(const plan::Port& port) {
    if (port.optional && !shapes_.contains(port.name)) return std::nullopt;
    Datum datum;
    std::span<const Container> around = port.containers;
    if (!around.empty() && around.back() == Container::Map) {
      datum = Datum::map(Tensor::zeros(port.key, {1}), make_tensor(port, {1}));
      around = around.first(around.size() - 1);
    } else {
      datum = make_tensor(port, choose_shape(port));
    }
    for (auto container = around.rbegin(); container != around.rend(); ++container)
      datum = *container == Container::Optional ? Datum::some(datum) : Datum::sequence({datum});
    return datum;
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
      const int64_t usual = usual_extent(shape, axis, names[axis]);
      shape[axis] = names[axis].empty() ? usual : dims_.emplace(names[axis], usual).first->second;
    }
    return shape;
  }

  Tensor make_tensor(const plan::Port& port, Extents shape) {
    Tensor tensor = Tensor::zeros(port.dtype, std::move(shape));
    const bool real = is_float(port.dtype);
    if (!real && !is_integer(port.dtype) && port.dtype != DType::Bool) return tensor;
    // A lone integer is more often a count than an index.
    const bool ones =
        mentions(port.name, "mask") || port.dtype == DType::Bool || (!real && tensor.size() == 1);
    std::vector<double> row;
    for (int64_t first = 0; first < tensor.size(); first += std::ssize(row)) {
      row.resize(std::min<int64_t>(tensor.size() - first, 4096));
      for (double& value : row) value = ones ? 1 : (real ? next_fraction() : next_bit());
      write_row(tensor, first, row);
    }
    return tensor;
  }

  // The standard fixes the engine's numbers, but not those of its distributions.
  double next_fraction() { return static_cast<double>(random_()) / 0x1p32; }
  double next_bit() { return static_cast<double>(random_() % 2); }

  std::map<std::string, Extents> shapes_;
  std::map<std::string, int64_t> dims_;  // Dimensions of one name get one size.
  std::mt19937 random_;
};

void check_names(std::span<const plan::Port> ports, const DefineOptions& sizes) {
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

}  // namespace

std::vector<std::optional<Datum>> make_up_inputs(std::span<const plan::Port> ports,
                                                 const DefineOptions& sizes) {
  check_names(ports, sizes);
  InputMaker maker(sizes);
  std::vector<std::optional<Datum>> inputs;
  for (const plan::Port& port : ports) inputs.push_back(maker.make(port));
  return inputs;
}

}  // namespace onnxc::cli

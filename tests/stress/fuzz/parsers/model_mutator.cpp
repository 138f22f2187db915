// Changes a model's parts. A changed byte seldom makes a number longer and leaves the file whole.
#include <algorithm>
#include <array>
#include <random>

#include "base/support/diagnostic.h"
#include "base/tensor/rows.h"
#include "frontend/onnx/model.h"

namespace onnxc::fuzz {
namespace {

constexpr int64_t kMaxShapeElements = 16;

class Mutator {
 public:
  explicit Mutator(unsigned seed) : random_(seed) {}

  void change(onnx::Model& model) {
    onnx::Graph& graph = model.graph;
    const size_t choice = below(16);
    if (choice == 0 && !model.opsets.empty()) {
      one_of(model.opsets).version = static_cast<int64_t>(below(30));
    } else if (choice < 7 && !graph.inputs.empty()) {
      const auto input = graph.inputs.begin() + static_cast<ptrdiff_t>(below(graph.inputs.size()));
      if (choice < 4 || !make_constant(*input, graph)) change(input->type);
    } else if (choice < 10 && !graph.initializers.empty()) {
      change(one_of(graph.initializers).tensor);
    } else if (!graph.nodes.empty()) {
      change(one_of(graph.nodes));
    }
  }

 private:
  size_t below(size_t count) { return random_() % count; }

  template <class List>
  typename List::reference one_of(List& list) {
    return list[below(list.size())];
  }

  int64_t edge() {
    if (below(2) == 0) return static_cast<int64_t>(below(9)) - 3;
    constexpr std::array kBits = {16, 31, 32, 48, 62, 63};
    const uint64_t near = (uint64_t{1} << kBits[below(kBits.size())]) - below(2);
    return static_cast<int64_t>(below(4) == 0 ? 0 - near : near);
  }

  void change(onnx::ValueType& type) {
    if (!type.shape || below(8) == 0) {
      type.dtype = dtype_from_onnx(static_cast<int64_t>(below(30))).value_or(DType::F32);
    } else if (type.shape->empty() || below(4) == 0) {
      type.shape->resize(below(6), {.value = 1});
    } else {
      one_of(*type.shape).value = edge();  // A negative one is read as unknown.
    }
  }

  bool make_constant(const onnx::ValueInfo& input, onnx::Graph& graph) {
    const onnx::ValueType& type = input.type;
    if (!type.dtype || !type.shape || type.shape->size() > 1) return false;
    if (!is_integer(*type.dtype) && !is_float(*type.dtype)) return false;
    Extents extents;
    for (const onnx::Dimension& dim : *type.shape)
      extents.push_back(std::min(dim.value.value_or(1), kMaxShapeElements));
    std::vector<int64_t> values(element_count(extents));
    for (int64_t& value : values) value = below(4) == 0 ? edge() : static_cast<int64_t>(below(4));
    graph.initializers.push_back({input.name, Tensor::of_integers(*type.dtype, extents, values)});
    return true;
  }

  void change(Tensor& tensor) {
    if (tensor.size() == 0 || (!is_integer(tensor.dtype()) && !is_float(tensor.dtype()))) return;
    tensor = tensor.copy();
    const std::array value = {edge()};
    write_row(tensor, static_cast<int64_t>(below(tensor.size())), std::span<const int64_t>(value));
  }

  void change(onnx::Node& node) {
    if (node.attributes.empty() || below(8) == 0) {
      if (!node.inputs.empty()) one_of(node.inputs) = std::string(one_of(node.inputs));
      return;
    }
    onnx::Attribute& attribute = one_of(node.attributes);
    if (attribute.type == onnx::Attribute::Type::Ints && below(4) == 0)
      attribute.ints.resize(below(attribute.ints.size() + 3), 1);
    if (!attribute.ints.empty()) one_of(attribute.ints) = edge();
    if (!attribute.floats.empty()) one_of(attribute.floats) = static_cast<float>(edge());
    if (!attribute.tensors.empty()) change(one_of(attribute.tensors));
  }

  std::minstd_rand random_;
};

// Empty if `file` is no model.
std::string with_a_part_changed(std::string_view file, unsigned seed) {
  try {
    onnx::Model model = onnx::parse_model(file, nullptr);
    Mutator(seed).change(model);
    return onnx::serialize_model(model);
  } catch (const Error&) {
    return {};
  }
}

}  // namespace
}  // namespace onnxc::fuzz

// NOLINTBEGIN(readability-identifier-naming)
// Weak, because a build without libFuzzer lacks it.
extern "C" [[gnu::weak]] size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t room);

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t room, unsigned seed) {
  if (seed % 3 == 0) return LLVMFuzzerMutate(data, size, room);
  const std::string changed =
      onnxc::fuzz::with_a_part_changed({reinterpret_cast<const char*>(data), size}, seed);
  if (changed.empty() || changed.size() > room) return LLVMFuzzerMutate(data, size, room);
  std::copy(changed.begin(), changed.end(), data);
  return changed.size();
}
// NOLINTEND(readability-identifier-naming)

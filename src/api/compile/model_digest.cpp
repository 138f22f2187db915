// Stored precision maps hold this digest, so it must never change.
#include <fmt/core.h>
#include <xxhash.h>

#include <map>
#include <set>
#include <span>

#include "api/compile/precision_file.h"
#include "base/support/interruption.h"

namespace onnxc::api {
namespace {

uint64_t hash(std::span<const std::byte> bytes, uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}
uint64_t hash(std::string_view text, uint64_t seed = 0) {
  return hash(std::as_bytes(std::span(text)), seed);
}

// A sum, which the order of the nodes does not change. As in ONNX Runtime's view of a model, a
// Constant node is an initializer, one that nothing uses is gone, and attributes may be filled in.
class Digester {
 public:
  void add(const onnx::Graph& graph) {
    for (const auto& [name, tensor] : graph.initializers) add_constant(name, tensor);
    for (const onnx::ValueInfo& output : graph.outputs) used_.insert(output.name);
    add(graph.nodes);
  }

  void add(std::span<const onnx::Node> nodes) {
    for (const onnx::Node& node : nodes) {
      if (node.op_type == "Constant" && node.outputs.size() == 1 && node.attributes.size() == 1) {
        add_constant(node.outputs.front(), node.attributes.front());
        continue;
      }
      uint64_t sum = hash(node.op_type);
      for (const std::vector<std::string>* names : {&node.inputs, &node.outputs})
        for (const std::string& name : *names) sum = hash(name, sum);
      nodes_ += sum;
      used_.insert(node.inputs.begin(), node.inputs.end());
      for (const onnx::Attribute& attribute : node.attributes)
        for (const auto& body : attribute.graphs) add(*body);
    }
  }

  uint64_t total() const {
    uint64_t sum = nodes_;
    for (const auto& [name, contents] : constants_)
      if (used_.contains(name)) sum += contents;
    return sum;
  }

 private:
  void add_constant(std::string_view name, std::span<const std::byte> bytes) {
    check_interruption();
    constants_[name] += hash(bytes, hash(name));
  }
  void add_constant(std::string_view name, const Tensor& tensor) {
    const size_t bytes = tensor.dtype() == DType::String ? 0 : tensor.byte_size();
    add_constant(name, std::span(tensor.bytes(), bytes));
  }
  void add_constant(std::string_view name, const onnx::Attribute& value) {
    if (!value.tensors.empty()) return add_constant(name, value.tensors.front());
    add_constant(name, value.floats.empty() ? std::as_bytes(std::span(value.ints))
                                            : std::as_bytes(std::span(value.floats)));
  }

  uint64_t nodes_ = 0;
  std::map<std::string_view, uint64_t> constants_;
  std::set<std::string_view> used_;
};

}  // namespace

std::string model_digest(const onnx::ModelFiles& source) {
  Digester digester;
  digester.add(source.model.graph);
  for (const onnx::Function& function : source.model.functions) digester.add(function.nodes);
  return fmt::format("{:016x}", digester.total());
}

}  // namespace onnxc::api

// Says what a node of one model stands for: an operator of onnxc, or one of the model's functions.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "base/support/diagnostic.h"
#include "frontend/importer/registry.h"
#include "frontend/onnx/model.h"

namespace onnxc::frontend {

using Opsets = std::map<std::string, int64_t, std::less<>>;  // Versions, by domain.

// A node with no name is called after its first output. The opset is 0 if it is not imported.
SourceNode source_of(const onnx::Node& node, const Opsets& opsets, std::string_view prefix = {});

struct LocalFunction {
  const onnx::Function* definition = nullptr;
  Opsets opsets;  // Its own.
};

// At most one is set.
struct Callee {
  const Operator* builtin = nullptr;
  const LocalFunction* function = nullptr;
};

// Refers to the model.
class Catalog {
 public:
  explicit Catalog(const onnx::Model& model);

  const Opsets& opsets() const { return opsets_; }  // Those of the main graph.
  Callee find(const onnx::Node& node, const Opsets& opsets) const;

 private:
  Opsets opsets_;
  // By domain, name and overload.
  std::map<std::tuple<std::string_view, std::string_view, std::string_view>, LocalFunction>
      functions_;
};

// The function as a graph for one call: each attribute reference has the caller's value or the
// default, or is gone if there is neither.
onnx::Graph instantiate(const onnx::Function& function, const onnx::Node& call);

}  // namespace onnxc::frontend

// A first look at every node that a graph can reach, in its bodies and through functions.
//
// It finds what needs no types, and so is reported even for nodes that follow a faulty one.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "frontend/importer/catalog.h"
#include "frontend/importer/faults.h"

namespace onnxc::frontend {

inline constexpr int kMaxNesting = 100;                     // Of bodies and calls together.
inline constexpr int64_t kMaxExpansion = int64_t{1} << 20;  // Nodes that calls may add to a model.

struct Survey {
  int64_t expanded_size = 0;                    // In nodes, with every call inlined.
  std::vector<const LocalFunction*> functions;  // Those that are called.
};

// Adds unknown operators to `faults`. If nothing may be defined, it throws them all: for an opset
// from the future, a function that calls itself, and past the limits above.
Survey survey(const Catalog& catalog, std::span<const onnx::Node> nodes, const Opsets& opsets,
              Faults& faults);

}  // namespace onnxc::frontend

// Raises the primitives that spell out a well-known function to one Composite, and lowers it again.
//
//   s = sigmoid x; y = multiply x s   <->   y = composite x swish [] { a = input; ...; return b }
//
// A round trip gives the same primitives in the same order, except that those of a composite move
// down to where its result stands. Both ways take linear time.
#pragma once

#include <memory>
#include <vector>

#include "ir/graph.h"

namespace onnxc::opt {

// A composite that is spelled out in a graph.
struct InlinedComposite {
  CompositeKind kind;
  ValueId result;
  Axes axes;
  std::vector<ValueId> operands;
  std::vector<ValueId> parts;  // Its primitives in order, with the result last.
};

// In a simplified graph with this run order. Nothing outside a composite uses its parts but the
// result. Only an attention contains others, and it is listed after them.
std::vector<InlinedComposite> find_composites(Graph& graph,
                                              const std::vector<std::vector<ValueId>>& order);

// Returns `graph` itself if it spells out none.
std::shared_ptr<Graph> raise_composites(std::shared_ptr<Graph> graph);

struct DecomposedGraph {
  std::shared_ptr<Graph> graph;
  std::vector<InlinedComposite> composites;  // In the order of their results.
};

// Puts its body in the place of each composite.
DecomposedGraph decompose(std::shared_ptr<Graph> graph);

}  // namespace onnxc::opt

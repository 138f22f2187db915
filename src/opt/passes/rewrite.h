// The one driver of rewrites. A rule returns a replacement; only the driver edits the graph.
//
// A round copies what has to run into a new graph, in order, with its dimensions resolved by the
// guarded equalities. It offers each copy to the rules, so a rule sees operands that are rewritten
// already. A round takes time linear in the size of the graph.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "ir/graph.h"
#include "opt/passes/context.h"

namespace onnxc::opt {

// Returns a value of the same type, or nothing. It must add no guard and bind no symbol. It is
// given only primitives that compute a tensor: no input, guard, tuple, Result or ValueAsDim.
using Rule = std::function<std::optional<Value>(Value value, const RewriteContext& context)>;

// Runs rounds until no rule applies, up to a fixed limit. The first rule that applies wins.
//
// An If on a constant gives way to its branch. A region with a guard that is certain to fail is cut
// down to that guard; if it is the root region, the guard's Error is thrown.
std::unique_ptr<Graph> rewrite(const Graph& graph, const std::vector<Rule>& rules);

}  // namespace onnxc::opt

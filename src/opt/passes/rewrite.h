// The one driver of rewrites. A rule returns a replacement; only the driver edits the graph.
//
// A round copies what has to run into a new graph, in order, with its dimensions resolved by the
// guarded equalities. It offers each copy to the rules, so a rule sees operands that are rewritten
// already. A round takes time linear in the size of the graph.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "ir/graph.h"

namespace onnxc::opt {

// How often each value is an operand or a result, given the graph's run order.
std::vector<int> count_uses(const Graph& graph, const std::vector<std::vector<ValueId>>& order);

// What a rule may know about the graph that is being built. The driver keeps it up to date.
class RewriteContext {
 public:
  explicit RewriteContext(const Graph& graph, std::vector<int> use_counts = {})
      : graph_(graph), use_counts_(std::move(use_counts)) {}

  // How often the value will be an operand or a result once the graph is whole.
  int use_count(Value value) const;
  bool is_only_user(Value user, Value operand) const;

  // For the driver. A value that gains its first use or loses its last passes that on to its
  // operands.
  void add_uses(ValueId id, int count);

  // Whether the value being rewritten reaches a floor, a comparison or the like, where an error in
  // its last bit would become a whole step.
  bool last_bit_matters = false;
  // Whether its only use is as a term of a sum of the same shape.
  bool is_partial_sum = false;
  // Whether it is in the body of an attention.
  bool is_in_attention = false;

 private:
  const Graph& graph_;
  std::vector<int> use_counts_;
};

// Returns a value of the same type, or nothing. It must add no guard and bind no symbol. It is
// given only primitives that compute a tensor: no input, guard, tuple, Result or ValueAsDim. Of a
// composite it is given the body.
using Rule = std::function<std::optional<Value>(Value value, const RewriteContext& context)>;

// Runs rounds until no rule applies, up to a fixed limit. The first rule that applies wins.
//
// An If on a constant gives way to its branch. A region with a guard that is certain to fail is cut
// down to that guard; if it is the root region, the guard's Error is thrown.
std::unique_ptr<Graph> rewrite(const Graph& graph, const std::vector<Rule>& rules);

}  // namespace onnxc::opt

// What a rule may know besides the value that it is given.
#pragma once

#include <vector>

#include "ir/graph.h"

namespace onnxc::opt {

// Facts about the graph that a rewrite is building. Its driver keeps them up to date.
class RewriteContext {
 public:
  explicit RewriteContext(const Graph& graph) : graph_(graph) {}

  // How often the value will be an operand or a result once the graph is whole.
  int use_count(Value value) const;
  bool is_only_user(Value user, Value operand) const;

  // Whether `evaluate_constant` can compute the value.
  bool is_constant(Value value) const { return value.is_constant(); }

  // Whether the value being rewritten reaches a floor, a comparison or the like, where an error in
  // its last bit would become a whole step.
  bool last_bit_matters() const { return last_bit_matters_; }

  // Whether its only use is as a term of a sum of the same shape.
  bool is_partial_sum() const { return is_partial_sum_; }

  // ---- For the driver

  // A value that gains its first use or loses its last passes that on to its operands.
  void add_uses(ValueId id, int count);
  void set_last_bit_matters(bool matters) { last_bit_matters_ = matters; }
  void set_partial_sum(bool is_partial) { is_partial_sum_ = is_partial; }

 private:
  const Graph& graph_;
  std::vector<int> use_counts_;
  bool last_bit_matters_ = false;
  bool is_partial_sum_ = false;
};

// `last_bit_matters` for each primitive of a finished graph, given its run order.
std::vector<bool> find_last_bits_that_matter(const Graph& graph,
                                             const std::vector<std::vector<ValueId>>& order);

}  // namespace onnxc::opt

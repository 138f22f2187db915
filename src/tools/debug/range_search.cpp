#include "tools/debug/range_search.h"

#include <algorithm>
#include <map>
#include <utility>

#include "tools/debug/rounding.h"
#include "tools/debug/test_case.h"

namespace onnxc::tools::debug {
namespace {

// Whether the model, as it is defined, can give `results`. The inputs in `inexact` are jittered
// too.
bool can_give(const TestCase& test_case, const Values& results, const Values& inexact,
              const RangeSearch& search) {
  const double tolerance = search.tolerance;
  std::shared_ptr<const Graph> graph;
  const Outcome defined = try_run([&] {
    graph = as_defined(test_case.model, search.target);
    return std::vector<RuntimeValue>();
  });
  if (defined.failed()) return false;
  const LeewayRule rule(*graph, tolerance);
  const auto sample = [&](Jitter& jitter) -> std::optional<std::vector<RuntimeValue>> {
    GivenInputs inputs = test_case.inputs;
    for (auto& [name, value] : inputs) {
      if (jitter.moves() && inexact.contains(name) && value && value->is_tensor())
        value = jitter(value->tensor(), rule.of_input(value->tensor()));
    }
    std::map<ValueId, Tensor> made;
    const auto move = [&](ValueId id, RuntimeValue& value, const Compute& compute) {
      if (!jitter.moves() || !value.is_tensor()) return;
      std::vector<Tensor> operands;
      for (const ValueId operand : graph->at(id).operands) operands.push_back(made[operand]);
      value = made[id] =
          jitter(value.tensor(), rule.of_result(id, value.tensor(), operands, compute));
    };
    Outcome outcome = try_run([&] { return evaluate(*graph, inputs, move); });
    return outcome.failed() ? std::nullopt : std::optional(std::move(outcome.outputs));
  };
  std::vector<RuntimeValue> wanted;
  for (const onnx::ValueInfo& output : test_case.model.graph.outputs)
    wanted.push_back(results.at(output.name));
  return rounding_explains(wanted, sample, tolerance);
}

class Searcher {
 public:
  Searcher(const Cutter& cutter, const RangeSearch& search)
      : cutter_(cutter), search_(search), cuts_(search.expected) {
    // What works on weights stays, since passes look for that too.
    std::erase_if(cuts_, [&](const auto& value) { return cutter.is_constant(value.first); });
  }

  std::optional<WrongRange> run() const {
    int begin = 0;
    const auto differs_up_to = [&](int end) { return differs(begin, end, search_.compiled); };
    while (const std::optional<int> end = early_boundary(begin, cutter_.size(), differs_up_to)) {
      if (last_node_is_wrong(begin, *end, search_.compiled)) {
        if (const std::optional<int> from = shortest_start(begin, *end))
          return WrongRange{cut_range(*from, *end), *end - 1};
      }
      begin = *end;
    }
    return std::nullopt;
  }

 private:
  TestCase cut_range(int begin, int end) const {
    return cutter_.cut(node_range(begin, end), cuts_).test_case;
  }

  bool differs(const Values& values) const {
    return !worst_difference(values, search_.expected, search_.tolerance).empty();
  }

  // What leaves the range. None if it fails.
  std::optional<Values> values_of(int begin, int end, const Runner& runner) const {
    if (begin == end) return Values();
    const TestCase part = cut_range(begin, end);
    const Outcome outcome = runner(part);
    throw_if_starved(outcome);
    return outcome.failed() ? std::nullopt : std::optional(by_name(part, outcome.outputs));
  }

  bool differs(int begin, int end, const Runner& runner) const {
    const std::optional<Values> values = values_of(begin, end, runner);
    return !values || differs(*values);
  }

  bool last_node_is_wrong(int begin, int end, const Runner& runner) const {
    const std::optional<Values> after = values_of(begin, end, runner);
    if (after && !differs(*after)) return false;
    const std::optional<Values> before = values_of(begin, end - 1, runner);
    if (!after || !before) return true;

    const TestCase as_in_reference = cut_range(end - 1, end);
    Values of_others = *after;
    for (const onnx::ValueInfo& output : as_in_reference.model.graph.outputs)
      of_others.erase(output.name);
    if (differs(of_others) && !differs(*before)) return true;  // A pass has acted on seeing it.

    Values given = *before;
    given.insert(cuts_.begin(), cuts_.end());
    return !can_give(as_in_reference, search_.expected, {}, search_) ||
           !can_give(cutter_.cut({end - 1}, given).test_case, *after, *before, search_);
  }

  std::optional<int> shortest_start(int begin, int end) const {
    for (int from = end, count = 1; from > begin; count *= 2) {
      from = std::max(begin, end - count);
      if (differs(from, end, search_.compiled) && last_node_is_wrong(from, end, search_.rewritten))
        return from;
    }
    return std::nullopt;
  }

  const Cutter& cutter_;
  const RangeSearch& search_;
  Values cuts_;
};

}  // namespace

std::optional<WrongRange> find_wrong_range(const Cutter& cutter, const RangeSearch& search) {
  return Searcher(cutter, search).run();
}

}  // namespace onnxc::tools::debug

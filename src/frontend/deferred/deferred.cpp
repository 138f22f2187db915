// Runs deferred subgraphs: it imports them again with the real operands, and evaluates that.
#include <fmt/core.h>

#include <algorithm>
#include <list>
#include <mutex>

#include "frontend/deferred/fallback.h"
#include "frontend/importer/import.h"
#include "frontend/onnx/model.h"
#include "ir/walk.h"

namespace onnxc::frontend {
namespace {

constexpr size_t kRememberedVariants = 256;
constexpr int64_t kMaxFixedElements = 64;  // More than any list of axes, extents or pads has.
// A subgraph may defer a part of itself again, when one of its own values decides a rank.
constexpr int kMaxNesting = 64;

// All that an import knows of an operand.
struct Known {
  std::optional<DType> dtype;
  std::optional<Extents> extents;  // kUnknownExtent where the items of a container differ.
  std::optional<Tensor> value;
  bool operator==(const Known&) const = default;
};

// Forgets what does not hold for the tensors in `value` too.
void cover(Known& known, const RuntimeValue& value) {
  if (value.is(Container::Map)) return;
  if (!value.is_tensor()) {
    for (const RuntimeValue& item : value.items()) cover(known, item);
    return;
  }
  const Extents& extents = value.tensor().extents();
  if (!known.dtype) known = {value.tensor().dtype(), extents};
  if (known.extents && known.extents->size() != extents.size()) known.extents.reset();
  for (size_t axis = 0; known.extents && axis < extents.size(); ++axis) {
    if ((*known.extents)[axis] != extents[axis]) (*known.extents)[axis] = kUnknownExtent;
  }
}

std::vector<Known> shapes_of(std::span<const RuntimeValue> operands) {
  std::vector<Known> known(operands.size());
  for (size_t i = 0; i < operands.size(); ++i) cover(known[i], operands[i]);
  return known;
}

bool may_decide_a_shape(const RuntimeValue& operand) {
  if (!operand.is_tensor() || operand.tensor().size() > kMaxFixedElements) return false;
  const DType dtype = operand.tensor().dtype();
  return is_integer(dtype) || is_float(dtype) || dtype == DType::Bool;
}

// Gives the inputs their shapes, and turns those whose values are known into initializers.
void specialise(onnx::Graph& graph, std::span<const Known> operands) {
  ONNXC_CHECK(graph.inputs.size() == operands.size());
  std::vector<onnx::ValueInfo> inputs;
  for (size_t i = 0; i < operands.size(); ++i) {
    const auto& [dtype, extents, value] = operands[i];
    if (value) {
      graph.initializers.push_back({graph.inputs[i].name, *value});
      continue;
    }
    onnx::ValueType& type = inputs.emplace_back(graph.inputs[i]).type;
    if (dtype) type.dtype = dtype;
    if (!extents) continue;
    type.shape.emplace();
    for (const int64_t extent : *extents)
      type.shape->push_back({extent == kUnknownExtent ? std::nullopt : std::optional(extent)});
  }
  graph.inputs = std::move(inputs);
}

std::unique_ptr<Graph> import_subgraph(const Deferred& subgraph, std::span<const Known> operands) {
  try {
    const auto bytes = std::make_shared<const std::string>(subgraph.model);
    onnx::Model model = onnx::parse_model(*bytes, bytes);
    specialise(model.graph, operands);
    return import_model(model, {});
  } catch (const Error& error) {
    std::vector<Diagnostic> diagnostics = error.diagnostics();
    for (Diagnostic& diagnostic : diagnostics) diagnostic.stage = Stage::Run;
    throw Error(std::move(diagnostics));
  }
}

bool defers(const Graph& graph) {
  for (const std::vector<ValueId>& region : run_order(graph)) {
    for (const ValueId id : region) {
      if (graph.at(id).op() == Op::Deferred) return true;
    }
  }
  return false;
}

struct Variant {
  std::string model;
  std::vector<Known> operands;
  int nesting;
  std::unique_ptr<Graph> graph;
  Evaluator evaluator;
  bool defers;
};

class DeferredRunner {
 public:
  // Shapes alone serve many calls, so values are fixed only where shapes leave something deferred.
  std::vector<RuntimeValue> run(const Deferred& subgraph, std::span<const RuntimeValue> operands,
                                const RunContext& context, int nesting) {
    if (nesting == kMaxNesting) {
      throw Error(Kind::LimitExceeded,
                  fmt::format("ranks or axes are still unknown after {} attempts with the real "
                              "operands: {}",
                              nesting, subgraph.reason));
    }
    std::vector<Known> known = shapes_of(operands);
    const auto for_shapes = variant(subgraph, known, nesting);
    if (!for_shapes->defers) return for_shapes->evaluator.run(operands, context);

    std::vector<RuntimeValue> inputs;
    for (size_t i = 0; i < operands.size(); ++i) {
      if (may_decide_a_shape(operands[i])) {
        known[i].value = operands[i].tensor().copy();  // The operand may be only borrowed.
      } else {
        inputs.push_back(operands[i]);
      }
    }
    return variant(subgraph, known, nesting)->evaluator.run(inputs, context);
  }

 private:
  std::shared_ptr<const Variant> variant(const Deferred& subgraph,
                                         const std::vector<Known>& operands, int nesting) {
    if (auto remembered = recall(subgraph, operands, nesting)) return remembered;
    std::unique_ptr<Graph> graph = import_subgraph(subgraph, operands);
    Evaluator evaluator(*graph,
                        [this, nesting](const Deferred& inner, std::span<const RuntimeValue> data,
                                        const RunContext& context) {
                          return run(inner, data, context, nesting + 1);
                        });
    const bool still_defers = defers(*graph);
    auto made = std::make_shared<const Variant>(Variant{
        subgraph.model, operands, nesting, std::move(graph), std::move(evaluator), still_defers});
    const std::lock_guard lock(mutex_);
    recent_.push_front(made);
    if (recent_.size() > kRememberedVariants) recent_.pop_back();
    return made;
  }

  std::shared_ptr<const Variant> recall(const Deferred& subgraph,
                                        const std::vector<Known>& operands, int nesting) {
    const std::lock_guard lock(mutex_);
    const auto found = std::find_if(recent_.begin(), recent_.end(), [&](const auto& known) {
      return known->nesting == nesting && known->operands == operands &&
             known->model == subgraph.model;
    });
    if (found == recent_.end()) return nullptr;
    recent_.splice(recent_.begin(), recent_, found);
    return recent_.front();
  }

  std::mutex mutex_;
  std::list<std::shared_ptr<const Variant>> recent_;  // The last one used comes first.
};

}  // namespace

RunDeferred deferred_evaluator() {
  return [runner = std::make_shared<DeferredRunner>()](
             const Deferred& subgraph, std::span<const RuntimeValue> operands,
             const RunContext& context) { return runner->run(subgraph, operands, context, 0); };
}

}  // namespace onnxc::frontend

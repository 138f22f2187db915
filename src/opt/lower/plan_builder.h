// Collects the parts of a plan, sharing what is alike.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <tuple>
#include <unordered_map>
#include <utility>
#include <vector>

#include "ir/dim_walk.h"
#include "ir/graph.h"
#include "opt/layout/view.h"
#include "opt/shape_hints.h"
#include "runtime/format/executable.h"

namespace onnxc::opt {

class PlanBuilder {
 public:
  using Action = plan::Action;
  using Nodes = std::vector<plan::NodeId>;
  using Fill = std::function<void(const Graph& graph, std::span<std::byte> to)>;

  explicit PlanBuilder(const std::shared_ptr<const Graph>& graph);

  plan::ExpressionId expression(Dim dim);
  std::vector<plan::ExpressionId> expressions(const Shape& dims);
  const ShapeHints& hints() const { return hints_; }

  // A new buffer of the current region, for steps to write.
  View allocate(DType dtype, const Shape& shape, const Axes& order);
  // A new buffer for a value that comes whole: an input, or the result of a step.
  View heap_buffer(const Type& type);
  // Weights that `fill` will make of a constant. Equal forms of it are stored once.
  View transformed(ValueId constant, std::vector<int64_t> form, DType dtype, int64_t elements,
                   Fill fill);

  plan::Address address(const View& view);
  // Whether the view is all of its buffer or constant, in order, and so can be an operand.
  bool is_whole(const View& view) const;
  plan::Operand operand(const View& view, const Type& type);
  plan::Operand operand(const Tensor& tensor);

  // Calls `build` with a new region current. The first is the model's.
  plan::RegionId add_region(const std::function<void()>& build);
  plan::Region& region() { return plan_.regions[current_]; }
  plan::RegionId region_id() const { return current_; }
  void add_step(Action action, Nodes nodes);
  // For steps that wait to be merged with later ones. `add_steps` is called once, before any other
  // step is added and before the current region changes. It takes the place of an earlier one.
  void postpone(std::function<void()> add_steps) { postponed_ = std::move(add_steps); }
  void add_postponed_steps();
  int32_t add_kernel(std::string name);

  runtime::Executable finish();

 private:
  plan::ExpressionId append(const plan::Expression& expression);
  plan::BufferId add_buffer(plan::Buffer buffer, Dim elements);
  int64_t add_weights(int64_t bytes, Fill fill);
  plan::BufferId weights_buffer(int64_t offset, DType dtype, int64_t elements);
  plan::BufferId strings_buffer(const Tensor& tensor);
  plan::BufferId buffer_of(const View& view);
  void describe_model();

  std::shared_ptr<const Graph> graph_;
  ShapeHints hints_;
  plan::Plan plan_;
  plan::RegionId current_ = plan::kNone;
  std::function<void()> postponed_;
  std::vector<Dim> elements_;  // For each buffer.
  DimWalker walker_;
  std::unordered_map<Dim, plan::ExpressionId, DimHash> expressions_;
  std::vector<runtime::LazyConstant> weights_;
  // By the elements of a stored constant, which its reshapes share, or else by value; and by form.
  std::map<std::tuple<const std::byte*, int64_t, std::vector<int64_t>>, int64_t> offsets_;
};

}  // namespace onnxc::opt

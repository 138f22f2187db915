// Collects the parts of a plan, sharing what is alike, and plans its memory at the end.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <unordered_map>
#include <vector>

#include "cpu/generators/fusion.h"
#include "cpu/lower/layout.h"
#include "cpu/lower/schedule.h"
#include "cpu/lower/view.h"
#include "cpu/lower/weights.h"
#include "ir/dim_walk.h"

namespace onnxc::cpu {

class PlanBuilder {
 public:
  using Action = plan::Action;
  using Nodes = std::vector<plan::NodeId>;

  explicit PlanBuilder(const std::shared_ptr<const Graph>& graph);

  plan::ExpressionId expression(Dim dim);
  std::vector<plan::ExpressionId> expressions(const Shape& dims);
  bool knows(Dim dim) const { return dim.newest_symbol() <= newest_symbol_; }  // At the next step.
  const UsualSizes& usual() const { return usual_; }

  // A new buffer of the current region, for steps to write.
  View allocate(DType dtype, const Shape& shape, const Axes& order);
  // A new buffer for a value that comes whole: an input, or the result of a step.
  View hold(const Type& type);
  // The constant that `view` shows, packed.
  View packed(const View& view, const PanelLayout& layout);
  View packed(const View& view, const WinogradFilters& layout);
  View packed(const CodedMatrix& matrix, int64_t width);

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
  int32_t add_kernel(const GeneratedKernel& kernel);

  Schedule finish();

 private:
  plan::ExpressionId append(const plan::Expression& expression);
  plan::BufferId add_buffer(plan::Buffer buffer, Dim elements);
  plan::BufferId weights_buffer(int64_t offset, DType dtype, int64_t elements);
  plan::BufferId strings_buffer(const Tensor& tensor);
  plan::BufferId buffer_of(const View& view);
  void describe_model();

  std::shared_ptr<const Graph> graph_;
  UsualSizes usual_;
  Weights weights_;
  plan::Plan plan_;
  plan::RegionId current_ = plan::kNone;
  int newest_symbol_ = -1;
  std::vector<Dim> elements_;  // For each buffer.
  DimWalker walker_;
  std::unordered_map<Dim, plan::ExpressionId, DimHash> expressions_;
  std::map<loop::Function, int32_t> kernels_;
};

}  // namespace onnxc::cpu

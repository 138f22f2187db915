// Follows the layouts of a fused graph: the view that each value gets as the program goes along.
#pragma once

#include <span>
#include <vector>

#include "opt/fused_graph.h"
#include "opt/layout/view.h"

namespace onnxc::opt {

// By itself it only numbers the buffers, which is enough to choose and to check layouts. Lowering
// makes them real.
class Placement {
 public:
  explicit Placement(const FusedGraph& fused);
  virtual ~Placement() = default;

  const FusedGraph& fused() const { return fused_; }
  const View& view(ValueId id) const { return views_[id]; }
  std::vector<View> views(std::span<const ValueId> ids) const;
  bool is_placed(ValueId id) const { return placed_[id]; }
  const View& place(ValueId id, View view);

  // A value that has a layout. Placing it again changes nothing.
  const View& place_result(ValueId id);
  // For Role::View. False if strides cannot express it.
  bool place_view(ValueId id);
  // For a value that no kernel writes: an input, sizes, or the result of some other step.
  const View& place_planned(ValueId id);

 protected:
  virtual View allocate(DType dtype, const Shape& shape, const Axes& order);
  virtual View heap_buffer(const Type& type);
  virtual View row_major_copy(ValueId id);

 private:
  const FusedGraph& fused_;
  std::vector<View> views_;
  std::vector<bool> placed_;
  int32_t buffer_count_ = 0;
};

// Where an operand that a Concat takes once begins in its result.
Shape starts_in_concat(const Graph& graph, ValueId concat, ValueId operand);

}  // namespace onnxc::opt

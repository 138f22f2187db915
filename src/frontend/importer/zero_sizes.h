// Decides where a Reshape may take a computed size as it stands.
//
// A size of 0 copies a dimension of the operand. Leaving that choice in the result's dimension
// hides from all that follows that it equals others, as `length` does here:
//
//   Reshape(x[batch * length, 768], [batch, length, 768])
//
// A guard can stand in for the choice only if it refuses no run that the model allows. So the model
// is defined again with each such size of its inputs at 0. A real model then fails, at that Reshape
// or later. Where one does not, the Reshapes that copied keep their choice.
#pragma once

#include <cstdint>
#include <set>
#include <utility>

#include "ir/graph.h"

namespace onnxc::frontend {

class ZeroSizes {
 public:
  using Place = std::pair<int32_t, int>;  // The record of a Reshape, and an axis of its result.
  using Symbols = std::set<int>;

  // For each size of a Reshape of `count` elements. True if a guard is to refuse the copy.
  bool may_refuse_copy(const Graph& graph, Place place, Dim given, Dim old, Dim count);

  // After the first definition. Each set of the inputs' symbols is to be tried at 0.
  std::set<Symbols> begin_probes();
  void probe_succeeded(const Graph& graph);
  void probe_failed() { copies_.clear(); }
  // True if the model must be defined once more.
  bool end_probes();

 private:
  enum class Stage : uint8_t { First, Probe, Last };

  Stage stage_ = Stage::First;
  std::set<Place> guarded_;
  std::set<Symbols> probes_;
  std::set<std::pair<Place, RegionId>> copies_;  // Of the present probe.
  bool has_valid_copy_ = false;
};

}  // namespace onnxc::frontend

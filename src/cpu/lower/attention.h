// Finds a matmul, work along its rows and a second matmul, and runs them as one kernel:
//
//   s = matmul q k; p = softmax s; y = matmul p v
//
// It takes a slice of the queries at a time, so the scores are never in memory as a whole.
#pragma once

#include <array>
#include <map>
#include <set>

#include "cpu/lower/kernels.h"

namespace onnxc::cpu {

using Attention = std::array<const Group*, 3>;

struct Attentions {
  Attentions(const Graph& graph, const Roles& roles, const Groups& groups);

  std::map<const Group*, Attention> by_last_group;
  std::set<const Group*> earlier_groups;  // They wait for the last.
};

void schedule_attention(const KernelContext& context, const Attention& attention);

}  // namespace onnxc::cpu

// Cuts a failing model down to a few nodes that fail alike.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tools/debug/cutter.h"

namespace onnxc::tools::debug {

// A test case's outputs by name, or else the nodes that stand in the way, if those are known.
struct Computed {
  bool succeeded = false;
  Values values;
  std::vector<std::string> failing_nodes;
};

struct Reduction {
  std::function<bool(const TestCase&)> fails_alike;
  std::function<Computed(const TestCase&)> compute;  // Gives the values at the cuts.
  std::vector<std::string> suspects;                 // The names of nodes to try first.
  std::function<void(const TestCase&)> keep;         // Gets each smaller model that fails.
};

// `whole` must fail. No single node can be taken out of the result.
TestCase reduce(const TestCase& whole, const Reduction& reduction);

}  // namespace onnxc::tools::debug

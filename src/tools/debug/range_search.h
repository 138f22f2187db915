// Finds the node that a definition or a pass gets wrong, in a model whose kernels are right.
//
// It runs ever longer ranges of nodes, so that the passes see its patterns whole, until one
// differs from the reference. The last node is innocent if, as it is defined, it turns the
// reference's inputs into the reference's results, and onnxc's inputs into onnxc's: then rounding
// has added up or flipped a tie, and the search starts afresh from the reference's values.
#pragma once

#include <functional>
#include <optional>

#include "tools/debug/cutter.h"
#include "tools/debug/evaluation.h"

namespace onnxc::tools::debug {

using Runner = std::function<Outcome(const TestCase&)>;

struct RangeSearch {
  Values expected;   // Every value of the model, by the reference.
  Runner compiled;   // Quick, so it searches.
  Runner rewritten;  // The evaluator after all passes, which has the last word.
  double tolerance = 0;
  std::optional<Target> target;
};

struct WrongRange {
  TestCase test_case;  // As short as still shows it.
  int node = 0;        // Its last.
};

std::optional<WrongRange> find_wrong_range(const Cutter& cutter, const RangeSearch& search);

}  // namespace onnxc::tools::debug

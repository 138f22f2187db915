// Ensembles of decision trees: ONNX's two encodings of them, and the call that walks one.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "frontend/importer/node.h"
#include "ir/library/tables.h"

namespace onnxc::frontend {

// Links are those of ir/library/tables.h. They are in range, but may form cycles.
struct Forest {
  struct Test {
    int32_t feature = 0;
    int32_t true_outcomes = 0;          // A union of kBelow, kEqual, kAbove and kMissing.
    std::array<int32_t, 2> links = {};  // If false, and if true.
  };
  struct Branch {
    Test test;
    double threshold = 0;
  };
  struct Vote {
    int32_t target = 0;
    double weight = 0;
  };

  std::vector<int32_t> roots;
  std::vector<Branch> branches;
  std::vector<std::vector<Vote>> leaves;
  int64_t targets = 0;
  bool has_f64_thresholds = false;
};

// From TreeEnsembleClassifier and TreeEnsembleRegressor, whose nodes name each other by id.
// `votes` begins the names of the leaves' attributes: "class" or "target".
Forest read_forest_by_ids(const Node& node, const std::string& votes, int64_t targets);
// From TreeEnsemble, whose nodes name each other by position.
Forest read_forest_by_positions(const Node& node);

// The list in `name`, or in `name`_as_tensor; it may be empty.
Tensor real_list(const Node& node, const std::string& name);

struct Votes {
  Value scores;  // [samples, targets] of f32 or f64; 0 where no leaf has voted.
  Value voted;   // Bools of that shape.
};

// `combiner` is Add, Min or Max.
Votes walk_forest(const Node& node, const Forest& forest, Value samples, Combiner combiner);

}  // namespace onnxc::frontend

// The JSON files that users write for a suite. Both readers throw Error, naming the file.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/tensor/compare.h"
#include "tools/suite/entries.h"

namespace onnxc::tools::suite {

// How far a model's outputs may lie from the gold ones. docs/suite.md gives the rules.
struct Tolerances {
  Tolerance defaults;
  std::map<std::string, Tolerance> by_output;

  const Tolerance& of(const std::string& output) const {
    return by_output.contains(output) ? by_output.at(output) : defaults;
  }
};

std::vector<Entry> read_manifest(const std::string& path);

// `defaults`, overridden by the config.txt, data.json and tolerance.json in `folder`, in that
// order.
Tolerances read_tolerances(const std::string& folder, const Tolerance& defaults);

}  // namespace onnxc::tools::suite

// Chooses which of a suite's models run, and reads the lists of names that users write.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "tools/suite/entries.h"
#include "tools/suite/options.h"

namespace onnxc::tools::suite {

struct Selection {
  std::vector<Entry> entries;
  std::set<std::string> all_names;  // Of the whole suite; empty if that was not searched.
  std::set<std::string> expected_failures;
  std::vector<std::string> unmatched;  // Names in either file that are no model's.
};

// Throws Error if a file cannot be read, or if no model is left before sharding.
Selection select_entries(const Options& options);

}  // namespace onnxc::tools::suite

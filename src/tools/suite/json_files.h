// The JSON files that users write for a suite. Both readers throw Error, naming the file.
#pragma once

#include <string>
#include <vector>

#include "tools/suite/entries.h"
#include "tools/suite/tolerance.h"

namespace onnxc::tools::suite {

std::vector<Entry> read_manifest(const std::string& path);

// `defaults`, overridden by the config.txt, data.json and tolerance.json in `folder`, in that
// order.
Tolerances read_tolerances(const std::string& folder, const Rule& defaults);

}  // namespace onnxc::tools::suite

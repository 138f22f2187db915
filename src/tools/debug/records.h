// The JSON that `bisect` writes, and what `reduce` reads of onnxc's JSON.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tools/debug/bisect.h"

namespace onnxc::tools::debug {

// One way in which an attempt has failed.
struct Failure {
  std::string signature;  // Equal for failures that are alike.
  std::string description;
  std::vector<std::string> nodes;
};

std::string to_json(const Finding& finding, const Reference& reference);  // On one line.

// The errors of `--diagnostics json` and the differences of `bisect --json`, among any other lines.
std::vector<Failure> failures_in(std::string_view output);
bool found_only_nan(std::string_view output);

}  // namespace onnxc::tools::debug

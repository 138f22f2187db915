// Nodes that have the same fault are reported once, together.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/support/diagnostic.h"

namespace onnxc::inline base {

struct DiagnosticGroup {
  Diagnostic first;
  std::vector<std::string> nodes;  // The names of all that have the fault.
};

// Faults are the same if their kinds, their operators and the first lines of their messages are.
// The groups are in the order of their first members.
std::vector<DiagnosticGroup> group_alike(std::span<const Diagnostic> diagnostics);

std::string render(const DiagnosticGroup& group);

// "'a', 'b', 'c' and 12 more", or "none".
std::string name_list(const std::vector<std::string>& names);

}  // namespace onnxc::inline base

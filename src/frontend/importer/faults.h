// Collects the independent faults of a model.
#pragma once

#include <string>
#include <vector>

#include "base/support/diagnostic_groups.h"

namespace onnxc::frontend {

class Faults {
 public:
  void add(Diagnostic diagnostic);
  void add(Kind kind, std::string message, const SourceNode& node = {});
  size_t count() const { return diagnostics_.size(); }
  void throw_if_any() const;  // One Error, in the order in which they were added.

 private:
  std::vector<Diagnostic> diagnostics_;
};

}  // namespace onnxc::frontend

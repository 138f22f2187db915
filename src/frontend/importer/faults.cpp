#include "frontend/importer/faults.h"

#include <utility>

namespace onnxc::frontend {

void Faults::add(Diagnostic diagnostic) {
  diagnostic.stage = Stage::Define;
  diagnostics_.push_back(std::move(diagnostic));
}

void Faults::add(Kind kind, std::string message, const SourceNode& node) {
  add({.kind = kind, .message = std::move(message), .node = node});
}

void Faults::throw_if_any() const {
  if (!diagnostics_.empty()) throw Error(diagnostics_);
}

}  // namespace onnxc::frontend

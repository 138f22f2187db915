// What any exception comes to at the edge of the library.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/support/diagnostic.h"

namespace onnxc::api {

struct Failure {
  std::vector<Diagnostic> diagnostics;  // At least one.
  std::string text;
  bool internal = false;  // A bug in onnxc. The diagnostic's own kind then means nothing.

  std::string_view kind_of(const Diagnostic& diagnostic) const {
    return internal ? "internal" : name_of(diagnostic.kind);
  }
};

// Call it inside a handler. It may throw std::bad_alloc.
Failure current_failure();

}  // namespace onnxc::api

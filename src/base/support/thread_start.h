// What a user is told when the system refuses a thread.
#pragma once

#include <string>
#include <string_view>
#include <system_error>

#include "base/support/diagnostic.h"

namespace onnxc::inline base {

// `what` goes on from "cannot start ", and `instead` from "or ".
inline Error cannot_start(std::string_view what, const std::system_error& error,
                          std::string_view instead) {
  return Error({.kind = Kind::LimitExceeded,
                .message = "cannot start " + std::string(what) + ": " + error.code().message(),
                .advice = "Raise the limit on threads (ulimit -u, a container's pids limit) or on "
                          "memory (ulimit -v, ulimit -d), or " +
                          std::string(instead) + "."});
}

}  // namespace onnxc::inline base

// `--timeout`: a limit on the whole command.
#pragma once

#include <condition_variable>
#include <thread>

#include "base/support/interruption.h"
#include "tools/cli/reporter.h"

namespace onnxc::tools::cli {

// The work stops at its next check, which knows the node. If none comes within half a second more,
// as in one long kernel or on a pipe that is never written, the process ends with the same status.
class TimeLimit {
 public:
  TimeLimit(double seconds, const Reporter& reporter);  // 0 sets none.

 private:
  Deadline deadline_;
  std::condition_variable_any waiting_;
  std::jthread watchdog_;
};

}  // namespace onnxc::tools::cli

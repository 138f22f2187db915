#include "tools/cli/time_limit.h"

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <mutex>

#include "base/support/thread_start.h"
#include "tools/cli/arguments.h"

namespace onnxc::tools::cli {
namespace {

constexpr double kGraceSeconds = 0.5;
constexpr double kLongestWait = 1e9;  // The clock counts nanoseconds in 64 bits.

}  // namespace

TimeLimit::TimeLimit(double seconds, const Reporter& reporter) : deadline_(seconds) {
  if (seconds <= 0) return;
  const auto watch = [this, seconds, reporter](const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    const std::chrono::duration<double> wait(std::min(seconds + kGraceSeconds, kLongestWait));
    waiting_.wait_for(lock, stop, wait, [] { return false; });
    if (stop.stop_requested()) return;
    reporter.error(Error(time_is_up(seconds).diagnostic()));
    std::_Exit(static_cast<int>(ExitStatus::Refused));  // No file has its name until it is whole.
  };
  try {
    watchdog_ = std::jthread(watch);
  } catch (const std::system_error& error) {
    throw cannot_start("the thread that enforces --timeout", error, "leave out --timeout");
  }
}

}  // namespace onnxc::tools::cli

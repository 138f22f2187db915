#include "cli/time_limit.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <mutex>

#include "cli/arguments.h"

namespace onnxc::cli {
namespace {

constexpr double kGraceSeconds = 0.5;
constexpr double kLongestWait = 1e9;  // The clock counts nanoseconds in 64 bits.

}  // namespace

TimeLimit::TimeLimit(double seconds, const Reporter& reporter) : deadline_(seconds) {
  if (seconds <= 0) return;
  watchdog_ = std::jthread([seconds, reporter](const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    const std::chrono::duration<double> wait(std::min(seconds + kGraceSeconds, kLongestWait));
    std::condition_variable_any().wait_for(lock, stop, wait, [] { return false; });
    if (stop.stop_requested()) return;
    reporter.error(Error(time_is_up(seconds).diagnostic()));
    std::_Exit(static_cast<int>(ExitStatus::Refused));  // No file has its name until it is whole.
  });
}

}  // namespace onnxc::cli

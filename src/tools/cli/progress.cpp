#include "tools/cli/progress.h"

#include <fmt/core.h>

#include <chrono>
#include <condition_variable>
#include <system_error>

namespace onnxc::tools::cli {
namespace {

constexpr std::chrono::seconds kQuietTime{2};

}  // namespace

Progress::Progress(DiagnosticsForm form) : reporter_(form) {
  try {
    timer_ = std::jthread([this](const std::stop_token& stop) { wait_then_show(stop); });
  } catch (const std::system_error&) {
    return;  // Without the timer, the first stage to begin late is the first to be shown.
  }
}

void Progress::begin(std::string_view stage) {
  const std::lock_guard lock(mutex_);
  stage_ = stage;
  shown_ |= std::chrono::duration<double>(stopwatch_.seconds()) > kQuietTime;
  show();
}

api::CompileOptions Progress::watching(api::CompileOptions options) {
  options.progress = [this](std::string_view stage) { begin(stage); };
  return options;
}

void Progress::wait_then_show(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  waiting_.wait_for(lock, stop, kQuietTime, [] { return false; });
  shown_ = !stop.stop_requested();
  show();
}

void Progress::show() const {
  if (shown_ && !stage_.empty())
    reporter_.remark(fmt::format("compiling [{:5.1f} s] {}", stopwatch_.seconds(), stage_));
}

}  // namespace onnxc::tools::cli

#include "base/support/interruption.h"

#include <fmt/core.h>

#include <ctime>

namespace onnxc::inline base {
namespace {

thread_local CancellationToken* innermost_token = nullptr;

}  // namespace

CancellationToken::CancellationToken() : outer_(std::exchange(innermost_token, this)) {}

CancellationToken::~CancellationToken() { innermost_token = outer_; }

CancellationToken* CancellationToken::innermost() { return innermost_token; }

double coarse_seconds() {
  timespec now = {};
  ::clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return static_cast<double>(now.tv_sec) + (1e-9 * static_cast<double>(now.tv_nsec));
}

void Deadline::poll() {
  if (seconds_ > 0 && coarse_seconds() > end_) throw time_is_up(seconds_);
}

Interrupted time_is_up(double seconds) {
  return {Kind::TimedOut, fmt::format("the time limit of {:g} s has passed", seconds)};
}

}  // namespace onnxc::inline base

// Stops this thread's work once another thread sets a flag.
#pragma once

#include <atomic>

#include "base/support/interruption.h"

namespace onnxc::api {

class Cancellation final : public Watch {
 public:
  explicit Cancellation(const std::atomic<bool>& flag) : flag_(flag) {}

 private:
  void look() override {
    if (flag_.load(std::memory_order_relaxed))
      throw Interrupted(Kind::Cancelled, "the caller cancelled the run");
  }

  const std::atomic<bool>& flag_;
};

}  // namespace onnxc::api

// Lets a command clean up when it is stopped.
#pragma once

#include <array>
#include <csignal>

#include "base/support/interruption.h"

namespace onnxc::tools {

// While it lives, SIGINT, SIGTERM and SIGHUP only interrupt its thread's work. As it ends, such a
// signal has its normal effect. So make it before whatever must be cleaned up.
class StopSignals final : public Watch {
 public:
  StopSignals();
  ~StopSignals() override;

 private:
  static constexpr std::array kSignals = {SIGINT, SIGTERM, SIGHUP};

  void look() override;

  std::array<struct sigaction, kSignals.size()> before_ = {};
};

}  // namespace onnxc::tools

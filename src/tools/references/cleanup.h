// Temporary folders, and what lets a command remove them when a signal stops it.
#pragma once

#include <array>
#include <csignal>
#include <string>

#include "base/support/interruption.h"

namespace onnxc::tools {

// A new, private folder, which is removed with all that it holds.
class TemporaryFolder {
 public:
  TemporaryFolder();  // Under $TMPDIR. Throws Kind::WriteFailed.
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

// While it lives, SIGINT, SIGTERM and SIGHUP only interrupt its thread's work. As it ends, such a
// signal has its normal effect. So make it before whatever must be cleaned up.
class StopSignals final : public CancellationToken {
 public:
  StopSignals();
  ~StopSignals() override;

 private:
  static constexpr std::array kSignals = {SIGINT, SIGTERM, SIGHUP};

  void poll() override;

  std::array<struct sigaction, kSignals.size()> before_ = {};
};

}  // namespace onnxc::tools

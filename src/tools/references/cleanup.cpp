#include "tools/references/cleanup.h"

#include <fmt/core.h>

#include <atomic>
#include <cstdlib>
#include <filesystem>
#include <tuple>

#include "base/support/diagnostic.h"
#include "base/support/posix.h"

namespace onnxc::tools {
namespace {

std::atomic<int> caught = 0;

}  // namespace

TemporaryFolder::TemporaryFolder() {
  const std::string parent = environment_variable("TMPDIR", "/tmp");
  path_ = parent + "/onnxc-XXXXXX";
  if (::mkdtemp(path_.data()) != nullptr) return;
  throw Error(Kind::WriteFailed,
              fmt::format("cannot make a folder in '{}': {}", parent, last_error()));
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

StopSignals::StopSignals() {
  struct sigaction note = {};
  note.sa_handler = [](int signal) { caught = signal; };
  note.sa_flags = SA_RESTART;
  for (size_t i = 0; i < kSignals.size(); ++i) {
    ::sigaction(kSignals[i], nullptr, &before_[i]);
    if (before_[i].sa_handler != SIG_IGN) ::sigaction(kSignals[i], &note, nullptr);  // As by nohup.
  }
}

StopSignals::~StopSignals() {
  for (size_t i = 0; i < kSignals.size(); ++i) ::sigaction(kSignals[i], &before_[i], nullptr);
  if (const int signal = caught.exchange(0); signal != 0) std::ignore = std::raise(signal);
}

void StopSignals::poll() {
  if (caught != 0) throw Interrupted(Kind::Cancelled, "it was stopped by a signal");
}

}  // namespace onnxc::tools

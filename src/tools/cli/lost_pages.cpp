#include "tools/cli/lost_pages.h"

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <string>
#include <tuple>

#include "tools/cli/arguments.h"

namespace onnxc::tools::cli {
namespace {

std::string message;  // Made beforehand, since a handler may not allocate.
std::atomic_flag is_ending;

void on_bus_error(int signal, siginfo_t* cause, void*) {
  if (cause->si_code != BUS_ADRERR) {
    std::signal(signal, SIG_DFL);
    std::raise(signal);
    return;
  }
  while (is_ending.test_and_set()) ::pause();  // Another thread has met the same file.
  std::ignore = ::write(STDERR_FILENO, message.data(), message.size());
  std::_Exit(static_cast<int>(ExitStatus::Refused));  // No file has its name until it is whole.
}

}  // namespace

void report_lost_pages(const Reporter& reporter) {
  message = reporter.text_of(
      Error({.kind = Kind::FileUnreadable,
             .message = "a file changed while it was being read, or its device failed",
             .advice = "Try again once it is whole."}));
  struct sigaction action = {};
  action.sa_sigaction = on_bus_error;
  action.sa_flags = SA_SIGINFO;
  ::sigaction(SIGBUS, &action, nullptr);
}

}  // namespace onnxc::tools::cli

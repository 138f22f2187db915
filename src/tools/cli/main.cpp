// The `onnxc` command: runs one of its commands, and turns every failure into an exit status.
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <csignal>
#include <cstdlib>
#include <mutex>
#include <string>
#include <thread>
#include <tuple>

#include "api/session/failure.h"
#include "base/support/fp_mode_and_stack.h"
#include "base/support/interruption.h"
#include "base/support/thread_pool.h"
#include "tools/cli/arguments.h"
#include "tools/cli/console.h"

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

// From now on, a mapped file that is cut short ends the command with an error, and not with a
// signal. The libraries cannot do this, since they install no signal handler.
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

// `--timeout`, a limit on the whole command. The work stops at its next check, which knows the
// node. If none comes within half a second more, as in one long kernel or on a pipe that is never
// written, the process ends with the same status. 0 sets no limit.
class TimeLimit {
 public:
  TimeLimit(double seconds, const Reporter& reporter) : deadline_(seconds) {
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

 private:
  static constexpr double kGraceSeconds = 0.5;
  static constexpr double kLongestWait = 1e9;  // The clock counts nanoseconds in 64 bits.

  Deadline deadline_;
  std::condition_variable_any waiting_;
  std::jthread watchdog_;
};

// What --diagnostics asks for, even if the other words are wrong.
DiagnosticsForm diagnostics_form_in(const std::vector<std::string>& words) {
  for (size_t i = 0; i < words.size(); ++i) {
    const bool apart = i > 0 && words[i - 1] == "--diagnostics" && words[i] == "json";
    if (apart || words[i] == "--diagnostics=json") return DiagnosticsForm::Json;
  }
  return DiagnosticsForm::Text;
}

ExitStatus execute(const std::vector<std::string>& words) {
  Reporter reporter(diagnostics_form_in(words));
  try {
    const std::optional<Arguments> arguments = parse_arguments(words);
    if (!arguments) return ExitStatus::Done;
    reporter = Reporter(arguments->diagnostics);
    report_lost_pages(reporter);
    const TimeLimit limit(arguments->options.run.timeout, reporter);
    return with_fp_mode_and_stack([&] { return arguments->command(*arguments); });
  } catch (const UsageError& error) {
    reporter.failure("usage", error.what(), "See `onnxc --help` and `onnxc COMMAND --help`.");
    return ExitStatus::Usage;
  } catch (...) {
    const api::Failure failure = api::current_failure();
    const Diagnostic& first = failure.diagnostics.front();
    failure.internal ? reporter.failure("internal", first.message, first.advice)
                     : reporter.error(Error(failure.diagnostics));
    return failure.internal ? ExitStatus::Bug : ExitStatus::Refused;
  }
}

}  // namespace
}  // namespace onnxc::tools::cli

int main(int argc, char** argv) {
  // A closed pipe or a limit on file size then fails the write, which is reported.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  return static_cast<int>(onnxc::tools::cli::execute({argv + 1, argv + argc}));
}

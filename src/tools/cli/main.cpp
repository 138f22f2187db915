#include <csignal>
#include <new>

#include "base/support/own_conditions.h"
#include "tools/cli/commands.h"
#include "tools/cli/lost_pages.h"
#include "tools/cli/time_limit.h"
#include "tools/cli/words.h"

namespace onnxc::tools::cli {
namespace {

ExitStatus dispatch(const Arguments& arguments) {
  switch (arguments.command) {
    case Command::Compile:
      return compile_command(arguments);
    case Command::Run:
      return run_command(arguments);
    case Command::Bench:
      return bench_command(arguments);
    case Command::Inspect:
      return inspect_command(arguments);
    case Command::Suite:
      return suite_command(arguments);
    case Command::Bisect:
      return bisect_command(arguments);
    case Command::Reduce:
      return reduce_command(arguments);
    case Command::Operators:
      return operators_command();
    case Command::Peak:
      return peak_command(arguments);
  }
  ONNXC_UNREACHABLE();
}

ExitStatus execute(const std::vector<std::string>& words) {
  Reporter reporter(diagnostics_form_in(words));
  try {
    const std::optional<Arguments> arguments = parse_arguments(words);
    if (!arguments) return ExitStatus::Done;
    reporter = Reporter(arguments->diagnostics);
    report_lost_pages(reporter);
    const TimeLimit limit(arguments->timeout, reporter);
    return in_own_conditions([&] { return dispatch(*arguments); });
  } catch (const Interrupted& interrupted) {
    reporter.error(Error(interrupted.diagnostic()));
    return ExitStatus::Refused;
  } catch (const Error& error) {
    reporter.error(error);
    return ExitStatus::Refused;
  } catch (const std::bad_alloc&) {
    reporter.error(Error(Kind::OutOfMemory, "there is not enough memory"));
    return ExitStatus::Refused;
  } catch (const UsageError& error) {
    reporter.usage_error(error.what());
    return ExitStatus::Usage;
  } catch (const std::exception& fault) {
    reporter.internal_error(fault.what());
    return ExitStatus::Fault;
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

#include <fmt/core.h>

#include <csignal>
#include <new>

#include "cli/commands.h"
#include "cli/console.h"

namespace onnxc::cli {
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
    case Command::Operators:
      return operators_command();
  }
  ONNXC_UNREACHABLE();
}

ExitStatus execute(const std::vector<std::string>& words) {
  try {
    const std::optional<Arguments> arguments = parse_arguments(words);
    return arguments ? dispatch(*arguments) : ExitStatus::Done;
  } catch (const Error& error) {
    note(fmt::format("{}\n", error.what()));
    return ExitStatus::Refused;
  } catch (const std::bad_alloc&) {
    note("error[out-of-memory]: there is not enough memory\n");
    return ExitStatus::Refused;
  } catch (const UsageError& error) {
    note(fmt::format("error[usage]: {}\n  See `onnxc --help` and `onnxc COMMAND --help`.\n",
                     printable(error.what())));
    return ExitStatus::Usage;
  } catch (const std::exception& fault) {
    note(fmt::format(
        "error[internal]: {}\n"
        "  This is a fault in onnxc itself. Please report it to the project's issue tracker,\n"
        "  with this message, the command line, `onnxc --version` and, if you can, the model.\n",
        printable(fault.what())));
    return ExitStatus::Fault;
  }
}

}  // namespace
}  // namespace onnxc::cli

int main(int argc, char** argv) {
  // A closed pipe or a limit on file size then fails the write, which is reported.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  return static_cast<int>(onnxc::cli::execute({argv + 1, argv + argc}));
}

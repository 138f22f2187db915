// onnxc's `run`, `bisect --json` and `reduce`, with a min for the max in the kernel that holds the
// nodes in $ONNXC_PLANTED. `reduce` starts this program for its tries.
#include <cstdlib>

#include "base/support/text.h"
#include "tools/cli/arguments.h"
#include "tools/cli/console.h"
#include "tools/cli/debug_commands.h"
#include "tools/debug/records.h"
#include "unit/tools/debug/mutant.h"

namespace onnxc::tools::cli {
namespace {

ExitStatus execute(const Arguments& arguments) {
  if (arguments.command == run_command) return run_command(arguments);
  if (arguments.command == reduce_command) return reduce_command(arguments);
  const char* planted = std::getenv("ONNXC_PLANTED");
  ONNXC_CHECK(arguments.command == bisect_command && planted != nullptr);
  const std::vector<std::string_view> names = split(planted, " ");
  debug::BisectOptions options = bisect_options(arguments);
  options.hooks = debug::bug_in_kernel({names.begin(), names.end()});
  const debug::Finding finding = debug::bisect(read_test_case(arguments), options);
  print(debug::to_json(finding, options.reference));
  return finding.differs() ? ExitStatus::Refused : ExitStatus::Done;
}

}  // namespace
}  // namespace onnxc::tools::cli

int main(int argc, char** argv) {
  namespace cli = onnxc::tools::cli;
  try {
    const auto arguments = cli::parse_arguments({argv + 1, argv + argc});
    return arguments ? static_cast<int>(cli::execute(*arguments)) : 0;
  } catch (const std::exception& error) {
    cli::note(error.what());
    return static_cast<int>(cli::ExitStatus::Bug);
  }
}

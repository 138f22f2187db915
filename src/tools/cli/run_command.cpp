#include <fmt/core.h>

#include "tools/cli/commands.h"
#include "tools/cli/console.h"
#include "tools/cli/invocation.h"
#include "tools/cli/outputs.h"
#include "tools/cli/step_trace.h"

namespace onnxc::tools::cli {

ExitStatus run_command(const Arguments& arguments) {
  const Invocation invocation = prepare_invocation(arguments);
  const plan::Plan& plan = invocation.program->plan();
  const OutputRequests requests(arguments, plan.outputs);
  if (arguments.trace_steps && !invocation.compiled) {
    Reporter(arguments.diagnostics)
        .remark(
            "a program does not say where its kernels' values lie: trace its model to see them");
  }
  const std::vector<RuntimeValue> outputs =
      arguments.trace_steps ? run_traced(invocation)
                            : runtime::Context(invocation.program, invocation.pool)
                                  .run(invocation.input_sets.front());
  print(fmt::format("EXEC @{}\n", printable(plan.name)));
  if (requests.empty()) print(format_results(outputs, arguments.printed_elements));
  FileGroup files;
  const bool as_expected = requests.fulfil(outputs, files, print);
  files.commit();
  return as_expected ? ExitStatus::Done : ExitStatus::Refused;
}

}  // namespace onnxc::tools::cli

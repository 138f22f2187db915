#include "tools/cli/commands.h"
#include "tools/cli/console.h"
#include "tools/cli/peak.h"
#include "tools/cli/reports.h"

namespace onnxc::tools::cli {

ExitStatus peak_command(const Arguments& arguments) {
  ThreadPool pool(arguments.threads > 0 ? arguments.threads : available_threads());
  const Peak peak = measure_peak(pool);
  print(arguments.json ? to_json(peak) : to_text(peak));
  return ExitStatus::Done;
}

}  // namespace onnxc::tools::cli

#include <fmt/core.h>

#include "tools/cli/commands.h"
#include "tools/cli/console.h"
#include "tools/cli/debugging.h"
#include "tools/cli/formatting.h"
#include "tools/debug/records.h"

namespace onnxc::tools::cli {
namespace {

using Verdict = debug::Finding::Verdict;

std::string headline(const debug::Finding& finding, std::string_view reference) {
  switch (finding.verdict) {
    case Verdict::Same:
      return fmt::format("No difference: the program agrees with {}", reference);
    case Verdict::Rounding:
      return fmt::format("No node differs from {}: rounding adds up or flips a tie", reference);
    case Verdict::OnlyNan:
      return fmt::format("Nothing to compare: the program gives NaN, as {} does", reference);
    case Verdict::WrongValues:
      return fmt::format("The program differs from {}", reference);
    case Verdict::ProgramFails:
      return fmt::format("The program fails, and {} does not", reference);
    case Verdict::ReferenceFails:
      return fmt::format("The program runs, but {} fails", reference);
  }
  ONNXC_UNREACHABLE();
}

std::string to_text(const debug::Finding& finding, const debug::Reference& reference) {
  Table rows;
  for (const SourceNode& node : finding.nodes) {
    rows.push_back({rows.empty() ? "first at" : "fused with",
                    fmt::format("node '{}' ({}, opset {})", node.name, node.op_type, node.opset)});
  }
  const auto add = [&](const char* label, const std::string& text) {
    if (!text.empty()) rows.push_back({label, text});
  };
  const bool wrong = finding.verdict == Verdict::WrongValues;
  add("pass", finding.pass);
  add("kernel", finding.kernel);
  add(wrong || !finding.differs() ? "values" : "failure", finding.detail);
  if (finding.verdict == Verdict::OnlyNan)
    add("advice", "give other inputs; `onnxc run --trace` shows where the NaN begins");
  add("outputs", wrong && finding.outputs.empty() ? "agree all the same" : finding.outputs);
  add("tolerance", fmt::format("{:g}", finding.tolerance));
  // Only the evaluator can compute one kernel's results anew.
  const bool by_peer = reference.onnx_runtime && finding.kernel.empty();
  return fmt::format("{}\n{}", headline(finding, by_peer ? "ONNX Runtime" : "the evaluator"),
                     format_table(rows, "<<"));
}

}  // namespace

ExitStatus bisect_command(const Arguments& arguments) {
  const debug::BisectOptions options = bisect_options(arguments);
  const debug::Finding finding = debug::bisect(read_specimen(arguments), options);
  print(arguments.json ? debug::to_json(finding, options.reference)
                       : to_text(finding, options.reference));
  return finding.differs() || finding.verdict == Verdict::OnlyNan ? ExitStatus::Refused
                                                                  : ExitStatus::Done;
}

}  // namespace onnxc::tools::cli

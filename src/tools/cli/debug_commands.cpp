#include "tools/cli/debug_commands.h"

#include <fmt/core.h>

#include <filesystem>
#include <utility>

#include "base/support/file.h"
#include "tools/cli/console.h"
#include "tools/cli/invocation.h"
#include "tools/cli/values.h"
#include "tools/debug/attempts.h"
#include "tools/debug/records.h"
#include "tools/inputs/made_up_inputs.h"
#include "tools/inputs/user_files.h"
#include "tools/references/cleanup.h"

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
  const bool by_onnx_runtime = reference.onnx_runtime && finding.kernel.empty();
  return fmt::format("{}\n{}",
                     headline(finding, by_onnx_runtime ? "ONNX Runtime" : "the evaluator"),
                     format_table(rows, "<<"));
}

namespace fs = std::filesystem;

void check_request(const Arguments& arguments, const std::string& inputs_folder) {
  const std::string& out = arguments.output_path;
  const std::string& command = arguments.debug.command;
  if (!command.empty() && command.find("{model}") == std::string::npos)
    throw UsageError("--command needs {model} in it, where the model's path belongs");
  if (!api::is_named_onnx(out)) throw UsageError(fmt::format("-o '{}' must end in .onnx", out));
  std::vector<fs::path> read(arguments.inputs_folders.begin(), arguments.inputs_folders.end());
  for (const std::string& spec : arguments.input_specs) {
    if (const size_t at = spec.find('@'); at != std::string::npos)
      read.push_back((fs::current_path() / spec.substr(at + 1)).parent_path());
  }
  for (const fs::path& folder : read) {
    if (is_same_file(folder, inputs_folder))
      throw UsageError(
          fmt::format("-o '{}' would overwrite the inputs in '{}'", out, inputs_folder));
  }
  // Better now than after the search.
  if (!is_folder((fs::current_path() / out).parent_path()))
    throw Error(Kind::WriteFailed,
                fmt::format("cannot write '{}': its folder does not exist", out));
}

Error no_failure(const DebugArguments& debug) {
  std::string why = debug.command.empty() ? "onnxc runs it, and agrees with the reference"
                                          : "the command ends with exit status 0";
  if (!debug.match.empty()) why = fmt::format("no failure prints '{}'", debug.match);
  return Error({.kind = Kind::BadArgument,
                .message = "the model does not fail, so there is nothing to reduce\n" + why,
                .advice = "Give the inputs and the flags with which it fails."});
}

std::string operators_of(const onnx::Graph& graph) {
  constexpr size_t kMaxShown = 8;
  std::vector<std::string> names;
  for (const onnx::Node& node : graph.nodes)
    if (names.size() <= kMaxShown) names.push_back(names.size() < kMaxShown ? node.op_type : "...");
  return join(names, ", ");
}

// A path that starts with a hyphen would be read as a flag.
std::string as_word(const std::string& path) { return path.starts_with('-') ? "./" + path : path; }

}  // namespace

debug::TestCase read_test_case(const Arguments& arguments) {
  if (names_program(arguments))
    throw UsageError(fmt::format("'{}' is a program: give its .onnx model", arguments.model));
  onnx::Model model = read_model(arguments).model;
  const frontend::ImportOptions& import = arguments.options.compile.import;
  GivenInputs inputs =
      arguments.gives_inputs()
          ? read_inputs(arguments, slots_of(model.graph, import.kept_inputs)).front()
          : make_up_inputs(model, import);
  return debug::make_test_case(std::move(model), std::move(inputs), import);
}

debug::BisectOptions bisect_options(const Arguments& arguments) {
  const api::RunOptions& run = arguments.options.run;
  return {.compile = arguments.options.compile,
          .reference = {arguments.debug.against_onnx_runtime, arguments.debug.python},
          .tolerance = arguments.debug.tolerance,
          .run = {.threads = run.threads, .gpu = run.gpu, .on_cpu = run.on_cpu}};
}

ExitStatus bisect_command(const Arguments& arguments) {
  const debug::BisectOptions options = bisect_options(arguments);
  const debug::Finding finding = debug::bisect(read_test_case(arguments), options);
  print(arguments.json ? debug::to_json(finding, options.reference)
                       : to_text(finding, options.reference));
  return finding.differs() || finding.verdict == Verdict::OnlyNan ? ExitStatus::Refused
                                                                  : ExitStatus::Done;
}

ExitStatus reduce_command(const Arguments& arguments) {
  const std::string out = as_word(arguments.output_path);
  const std::string inputs_folder = fs::path(out).replace_extension(".inputs");
  check_request(arguments, inputs_folder);
  // Or this refusal would be the failure to reduce.
  if (arguments.debug.command.empty()) debug::check_precision(arguments.options.compile);
  const debug::TestCase whole = read_test_case(arguments);
  const DebugArguments& flags = arguments.debug;
  const StopSignals stop;
  debug::Attempts attempts(
      {bisect_options(arguments), flags.command, flags.match, flags.time_limit});
  const std::optional<debug::Failure> failure = attempts.find_failure(whole);
  if (!failure) throw no_failure(flags);
  print(fmt::format("Failure: {}\n", printable(failure->description)));

  const Reporter reporter(arguments.diagnostics);
  const size_t whole_size = whole.model.graph.nodes.size();
  size_t size = whole_size;
  std::string operators;  // Of what has been saved.
  // At once, so that not even SIGKILL loses it.
  const auto save = [&](const debug::TestCase& part) {
    debug::write_test_case(part, out, inputs_folder);
    operators = operators_of(part.model.graph);
    const size_t before = std::exchange(size, part.model.graph.nodes.size());
    if (size < before) reporter.remark("fails with " + count_of(size, "node"));
  };
  const auto report = [&](std::string_view how) {
    print(fmt::format("{} {} to {} ({}) in {}. To repeat the failure:\n  {}\n", how,
                      count_of(whole_size, "node"), size, printable(operators),
                      count_of(attempts.count(), "run"),
                      attempts.repeat_command(out, inputs_folder)));
  };
  try {
    const debug::TestCase small = debug::reduce(
        whole,
        {.fails_alike = [&](const debug::TestCase& part) { return attempts.fails_alike(part); },
         .compute = [&](const debug::TestCase& part) { return attempts.compute(part); },
         .suspects = failure->nodes,
         .keep = save});
    if (operators.empty()) save(small);
  } catch (...) {
    if (!operators.empty()) report("Stopped early, having reduced");
    throw;
  }
  report("Reduced");
  return ExitStatus::Done;
}

}  // namespace onnxc::tools::cli

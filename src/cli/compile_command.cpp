#include <fmt/core.h>

#include <filesystem>

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/model_file.h"
#include "cli/progress.h"
#include "program/oxc_file.h"

namespace onnxc::cli {
namespace {

bool goes_to_standard_output(const Arguments& arguments) {
  return arguments.output_path.empty() || arguments.output_path == "-";
}

void check_paths(const Arguments& arguments) {
  const std::string& output = arguments.output_path;
  if (names_program(arguments))
    throw UsageError(fmt::format("'{}' is compiled already", arguments.model));
  if (!arguments.listing && goes_to_standard_output(arguments))
    throw UsageError("a program needs a file to go to: give -o OUT");
  std::error_code absent;
  if (std::filesystem::equivalent(arguments.model, output, absent))
    throw UsageError(fmt::format("-o '{}' would overwrite the model", output));
  if (is_named_onnx(output))
    throw UsageError(fmt::format("-o '{}': only ONNX models may be named .onnx", output));
}

}  // namespace

ExitStatus compile_command(const Arguments& arguments) {
  check_paths(arguments);
  Progress progress(arguments.diagnostics);
  const CompileOptions options = progress.watching(arguments.compile);
  progress.begin("reading the model");
  const onnx::ModelFiles source = read_model_to_keep(arguments);
  const onnx::Model& model = source.model;
  if (!arguments.listing) {
    const Image image = compile(model, options);
    progress.begin("writing weights");
    write_program(image, arguments.output_path);
  } else if (goes_to_standard_output(arguments)) {
    print(compile_to_listing(model, options, *arguments.listing));
  } else {
    write_file(arguments.output_path, compile_to_listing(model, options, *arguments.listing));
  }
  return ExitStatus::Done;
}

}  // namespace onnxc::cli

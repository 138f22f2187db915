#include <fmt/core.h>

#include <filesystem>
#include <set>

#include "api/compile/compile_files.h"
#include "api/compile/driver.h"
#include "api/compile/shared_library.h"
#include "base/support/file.h"
#include "runtime/format/oxc_file.h"
#include "tools/cli/arguments.h"
#include "tools/cli/console.h"
#include "tools/cli/invocation.h"
#include "tools/cli/words.h"

namespace onnxc::tools::cli {
namespace {

bool goes_to_standard_output(const Arguments& arguments) {
  return arguments.output_path.empty() || arguments.output_path == "-";
}

Arguments with_defaults(Arguments arguments) {
  std::string& output = arguments.output_path;
  if (arguments.as_onnx_mlir) {
    if (output.empty()) output = std::filesystem::path(arguments.model).replace_extension();
    output += ".so";
  }
  if (!arguments.writes_library) arguments.writes_library = output.ends_with(".so");
  return arguments;
}

void check_request(const Arguments& arguments) {
  const std::string& output = arguments.output_path;
  if (names_program(arguments) && !*arguments.writes_library)
    throw UsageError(fmt::format("'{}' is compiled already", arguments.model));
  if (!arguments.listing && goes_to_standard_output(arguments))
    throw UsageError("a program needs a file to go to: give -o OUT");
  if (is_same_file(arguments.model, output))
    throw UsageError(fmt::format("-o '{}' would overwrite the model", output));
  if (is_named_onnx(output))
    throw UsageError(fmt::format("-o '{}': only ONNX models may be named .onnx", output));
  if (!*arguments.writes_library && (arguments.library.tag || !arguments.library.stub_path.empty()))
    throw UsageError("--tag and --shell go with --emit so");
}

// onnx-mlir numbers the inputs that have no initializer.
void name_numbered_shapes(const Arguments& arguments, const onnx::Graph& graph,
                          frontend::ImportOptions& options) {
  std::set<std::string_view> initialized;
  for (const onnx::NamedTensor& initializer : graph.initializers)
    initialized.insert(initializer.name);
  std::vector<std::string> names;
  for (const onnx::ValueInfo& input : graph.inputs)
    if (!initialized.contains(input.name)) names.push_back(input.name);
  for (const auto& [number, shape] : arguments.numbered_shapes) {
    if (number >= std::ssize(names)) {
      throw Error(Kind::BadInput,
                  fmt::format("--shapeInformation names input {}, and the model has {}", number,
                              names.size()));
    }
    for (int64_t i = 0; i < std::ssize(names); ++i)
      if (number == i || number == kEveryInput) options.shapes.emplace_back(names[i], shape);
  }
}

void write_executable(const runtime::Executable& executable, const Arguments& arguments) {
  *arguments.writes_library
      ? api::write_shared_library(executable, arguments.output_path, arguments.library)
      : runtime::write_program(executable, arguments.output_path);
}

void compile_model(const Arguments& arguments) {
  Progress progress(arguments.diagnostics);
  api::CompileOptions options = progress.watching(arguments.compile);
  if (*arguments.writes_library)
    api::check_library_options(arguments.library,
                               options.optimize && options.target ? options.target->name : "");
  progress.begin("reading the model");
  const onnx::ModelFiles source = read_model_to_keep(arguments);
  const onnx::Model& model = source.model;
  name_numbered_shapes(arguments, model.graph, options.import);
  if (!arguments.listing) {
    const runtime::Executable executable = api::compile_files(source, options);
    progress.begin("writing weights");
    write_executable(executable, arguments);
  } else if (goes_to_standard_output(arguments)) {
    print(api::compile(model, options, {.listing = *arguments.listing}).listing);
  } else {
    write_file(arguments.output_path,
               api::compile(model, options, {.listing = *arguments.listing}).listing);
  }
}

}  // namespace

ExitStatus compile_command(const Arguments& given) {
  const Arguments arguments = with_defaults(given);
  check_request(arguments);
  if (names_program(arguments)) {
    // Checked, or damaged weights would get a good checksum.
    runtime::ProgramFile file = runtime::read_program(arguments.model);
    write_executable(api::image_of(std::move(file.plan), file.code, file.weights, file.contents),
                     arguments);
  } else {
    compile_model(arguments);
  }
  return ExitStatus::Done;
}

}  // namespace onnxc::tools::cli

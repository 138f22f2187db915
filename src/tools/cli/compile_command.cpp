// `onnxc compile`.
#include <fmt/core.h>

#include <utility>

#include "api/compile/save.h"
#include "base/support/file.h"
#include "tools/cli/invocation.h"
#include "tools/inputs/inputs.h"

namespace onnxc::tools::cli {
namespace {

bool goes_to_standard_output(const Arguments& arguments) {
  return arguments.output_path.empty() || arguments.output_path == "-";
}

void check_request(const Arguments& arguments) {
  const api::LibraryOptions& library = arguments.options.library;
  const bool is_library = api::is_library(arguments.output_path, library);
  if (names_program(arguments) && !is_library)
    throw UsageError(fmt::format("'{}' is compiled already", arguments.model));
  if (!arguments.listing && goes_to_standard_output(arguments))
    throw UsageError("a program needs a file to go to: give -o OUT");
  as_usage_error([&] { api::refuse_model_name(arguments.output_path); });
  for (const api::Option& option : api::option_table()) {
    if (!is_library && option.scope == api::Option::Scope::Library &&
        option.is_set_in(arguments.options))
      throw UsageError(option.flag() + " goes with --emit so");
  }
}

// onnx-mlir numbers the inputs that have no initializer.
void name_numbered_shapes(const Arguments& arguments, const onnx::Graph& graph,
                          frontend::ImportOptions& options) {
  std::vector<std::string> names;
  for (const InputSlot& slot : slots_of(graph))
    if (slot.need == InputSlot::Need::Required) names.push_back(slot.name);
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

void compile_model(const Arguments& arguments) {
  Progress progress(arguments.diagnostics);
  api::Options options = progress.watching(arguments.options);
  progress.begin("reading the model");
  onnx::ModelFiles source = read_model(arguments);
  name_numbered_shapes(arguments, source.model.graph, options.compile.import);
  api::Model model(std::move(source), std::move(options));
  if (!arguments.listing) return model.save(arguments.output_path);
  const std::string text = model.compile({.listing = arguments.listing}).listing;
  goes_to_standard_output(arguments) ? print(text) : write_file(arguments.output_path, text);
}

}  // namespace

ExitStatus compile_command(const Arguments& arguments) {
  check_request(arguments);
  if (names_program(arguments)) {
    // Checked, or damaged weights would get a good checksum.
    api::save(runtime::read_program(arguments.model), arguments.output_path,
              arguments.options.library);
  } else {
    compile_model(arguments);
  }
  return ExitStatus::Done;
}

}  // namespace onnxc::tools::cli

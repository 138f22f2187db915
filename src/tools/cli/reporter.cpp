#include "tools/cli/reporter.h"

#include <fmt/core.h>

#include "tools/cli/console.h"
#include "tools/cli/reports.h"

namespace onnxc::tools::cli {

void Reporter::error(const Error& error) const { note(text_of(error)); }

std::string Reporter::text_of(const Error& error) const {
  std::string text;
  for (const DiagnosticGroup& group : group_alike(error.diagnostics())) {
    text += form_ == DiagnosticsForm::Json ? error_record(name_of(group.first.kind), group)
                                           : render(group) + '\n';
  }
  return text;
}

void Reporter::usage_error(std::string_view message) const {
  failure("usage", message, "See `onnxc --help` and `onnxc COMMAND --help`.");
}

void Reporter::internal_error(std::string_view message) const {
  failure("internal", message,
          "This is a fault in onnxc itself. Please report it to the project's issue tracker, with "
          "this message, the command line, `onnxc --version` and, if you can, the model.");
}

void Reporter::remark(std::string_view text) const {
  note(form_ == DiagnosticsForm::Json ? note_record(text) : printable(text) + '\n');
}

void Reporter::failure(std::string_view kind, std::string_view message,
                       std::string_view advice) const {
  const DiagnosticGroup group = {{.message = std::string(message), .advice = std::string(advice)}};
  note(form_ == DiagnosticsForm::Json
           ? error_record(kind, group)
           : fmt::format("error[{}]: {}\n  {}\n", kind, printable(message), advice));
}

}  // namespace onnxc::tools::cli

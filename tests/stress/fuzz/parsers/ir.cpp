// IR text. What parses and verifies must print as text that parses and verifies.
#include <memory>
#include <string>

#include "fuzzer.h"
#include "ir/text.h"
#include "ir/verify.h"

namespace onnxc::fuzz {

void parse(std::string_view input) {
  const std::unique_ptr<Graph> graph = parse_graph(input);
  try {
    verify(*graph);
  } catch (const InternalError&) {
    return;  // A statement with a type is added as it stands, so that tests can break any rule.
  }
  const std::string printed = print_graph(*graph, {.large_constants = true});
  try {
    verify(*parse_graph(printed));
  } catch (const Error& error) {
    if (error.diagnostics().front().kind == Kind::OutOfMemory) throw;
    throw InternalError(printed + error.what());
  }
}

}  // namespace onnxc::fuzz

#include "tools/suite/result.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>
#include <csignal>
#include <string_view>

#include "api/session/failure.h"
#include "tools/references/engine.h"

namespace onnxc::tools::suite {
namespace {

constexpr size_t kLongestCause = 200;
constexpr size_t kLongestMessage = 4000;

std::string shortened(std::string text, size_t longest) {
  if (text.size() <= longest) return text;
  while (longest > 0 && (text[longest] & 0xc0) == 0x80) --longest;  // Not inside a character.
  return text.substr(0, longest) + "...";
}

// "cannot read 'a/b.onnx': f32[2,3] has 7 bytes" becomes "cannot read '_': f32[_] has N bytes".
std::string generalised(std::string_view message) {
  static const RE2 kQuoted(R"('[^']*')");
  static const RE2 kKeptQuote(R"('[a-z_]+\.[\w.]+')");  // An operation of MLIR: 'torch.operator'.
  static const RE2 kShapes(R"(\[[^\]]*\]|<[^ ]*>|\{[^}]*\})");
  static const RE2 kPaths(R"((^|[ (])/[^ :]+)");
  static const RE2 kNodeNames(R"((Node \(|node_name=)[^) ]*)");
  static const RE2 kNumbers(R"((^|[^\w.])-?\d[\d.]*(e[-+]?\d+)?\b)");
  const std::string line = printable(message.substr(0, message.find('\n')));
  std::string text;
  re2::StringPiece rest = line;
  for (re2::StringPiece quoted; kQuoted.Match(rest, 0, rest.size(), RE2::UNANCHORED, &quoted, 1);) {
    const bool kept = line.starts_with("iree-") && RE2::FullMatch(quoted, kKeptQuote);
    text.append(rest.data(), quoted.data()).append(kept ? std::string(quoted) : "'_'");
    rest.remove_prefix(quoted.end() - rest.begin());
  }
  text.append(rest.data(), rest.size());
  RE2::GlobalReplace(&text, kShapes, "[_]");
  RE2::GlobalReplace(&text, kPaths, R"(\1_)");
  RE2::GlobalReplace(&text, kNodeNames, R"(\1_)");
  RE2::GlobalReplace(&text, kNumbers, R"(\1N)");
  return shortened(text, kLongestCause);
}

// Shapes conflict alike whatever their elements are.
std::string cause_of(const Diagnostic& diagnostic) {
  std::string cause = generalised(diagnostic.message);
  if (diagnostic.kind == Kind::ShapeMismatch) RE2::GlobalReplace(&cause, R"(\w+\[_\])", "[_]");
  return cause;
}

JobError error_with(std::string cause, const std::string& op_type, std::string node,
                    std::string message) {
  if (cause.find(printable(op_type)) == std::string::npos)
    cause += fmt::format(" ({})", printable(op_type));
  return {std::move(cause), op_type, std::move(node),
          shortened(std::move(message), kLongestMessage)};
}

std::vector<JobError> own_errors() {
  const api::Failure failure = api::current_failure();
  std::vector<JobError> errors;
  for (const Diagnostic& each : failure.diagnostics) {
    // Which node happened to ask last says nothing about the cause.
    const bool is_memory = !failure.internal && each.kind == Kind::OutOfMemory;
    JobError error = error_with(
        is_memory ? "out-of-memory" : fmt::format("{}: {}", failure.kind_of(each), cause_of(each)),
        is_memory ? "" : each.node.op_type, each.node.name,
        failure.internal ? failure.text : render(each));
    error.op_type = each.node.op_type;
    if (std::none_of(errors.begin(), errors.end(),
                     [&](const JobError& other) { return other.cause == error.cause; }))
      errors.push_back(std::move(error));
  }
  return errors;
}

}  // namespace

std::vector<JobError> current_errors() {
  try {
    throw;
  } catch (const EngineError& error) {
    const std::string& message = error.diagnostics().front().message;
    return {error_with(generalised(message), error.op_type(), "", message)};
  } catch (...) {
    return own_errors();
  }
}

JobError error_of(const ProcessResult& ended, double timeout) {
  if (ended.end == ProcessResult::End::TimedOut)
    return {.cause = "timed-out",
            .message = fmt::format("it was stopped at the time limit of {:g} s", timeout)};
  const std::string log =
      ended.output.substr(ended.output.size() - std::min(ended.output.size(), kLongestMessage));
  const std::string message =
      fmt::format("its process ended with {}{}{}", ended.ending(), log.empty() ? "" : "\n", log);
  if (log.find("out of memory") != std::string::npos || log.find("bad_alloc") != std::string::npos)
    return {.cause = "out-of-memory", .message = message};
  const bool killed = ended.end == ProcessResult::End::Signalled && ended.code == SIGKILL;
  return {.cause = killed ? "killed, as by a system that is out of memory"
                          : "crashed: " + ended.ending(),
          .message = message};
}

}  // namespace onnxc::tools::suite

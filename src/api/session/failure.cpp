// Also has the functions of onnxc.h that read a status.
#include "api/session/failure.h"

#include <fmt/core.h>

#include <new>

#include "api/session/c_api.h"
#include "base/support/interruption.h"

// NOLINTNEXTLINE(readability-identifier-naming): C's name.
struct onnxc_status {
  onnxc::api::Failure failure;  // Empty in the status that stands for a lack of memory to make one.
  std::vector<onnxc_diagnostic> diagnostics;
};

namespace onnxc::api {
namespace {

constexpr onnxc_diagnostic kNoMemory = {
    "out-of-memory", "unknown", "there is not enough memory", "", "", "", "", "", 0};

onnxc_status* no_memory() {
  static onnxc_status status;
  return &status;
}

Failure refusal(const Error& error) { return {error.diagnostics(), error.what()}; }

Failure bug(const std::string& message) {
  constexpr const char* kAdvice =
      "This is a bug in onnxc. Please report it to the project's issue tracker, with this "
      "message, onnxc's version, the options and, if you can, the model.";
  return {{{.message = message, .advice = kAdvice}},
          fmt::format("error[internal]: {}\n  {}", printable(message), kAdvice),
          true};
}

}  // namespace

onnxc_status* current_status() noexcept {
  try {
    auto status = std::make_unique<onnxc_status>(onnxc_status{current_failure()});
    for (const Diagnostic& each : status->failure.diagnostics) {
      // The names of kinds and stages are literals, so they end with a zero.
      status->diagnostics.push_back(
          {status->failure.kind_of(each).data(), name_of(each.stage).data(), each.message.c_str(),
           each.found.c_str(), each.expected.c_str(), each.advice.c_str(), each.node.name.c_str(),
           each.node.op_type.c_str(), each.node.opset});
    }
    return status.release();
  } catch (...) {
    return no_memory();
  }
}

void require_argument(const void* pointer, std::string_view name) {
  if (pointer == nullptr)
    throw Error(Kind::BadArgument, fmt::format("the argument '{}' is a null pointer", name));
}

Failure current_failure() {
  try {
    throw;
  } catch (const Error& error) {
    return refusal(error);
  } catch (const Interrupted& interrupted) {
    return refusal(Error(interrupted.diagnostic()));
  } catch (const std::bad_alloc&) {
    return refusal(Error(Kind::OutOfMemory, "there is not enough memory"));
  } catch (const std::exception& other) {
    return bug(other.what());
  } catch (...) {
    return bug("an exception of an unknown type");
  }
}

}  // namespace onnxc::api

const char* onnxc_status_text(const onnxc_status* status) {
  if (status == onnxc::api::no_memory()) return "error[out-of-memory]: there is not enough memory";
  return status == nullptr ? "" : status->failure.text.c_str();
}

const onnxc_diagnostic* onnxc_status_diagnostic(const onnxc_status* status, size_t index) {
  if (status == onnxc::api::no_memory() && index == 0) return &onnxc::api::kNoMemory;
  return status != nullptr && index < status->diagnostics.size() ? &status->diagnostics[index]
                                                                 : nullptr;
}

void onnxc_status_destroy(onnxc_status* status) {
  if (status != onnxc::api::no_memory()) delete status;
}

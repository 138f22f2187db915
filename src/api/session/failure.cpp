#include "api/session/failure.h"

#include <fmt/core.h>

#include <new>

#include "base/support/interruption.h"

namespace onnxc::api {
namespace {

Failure refusal(const Error& error) { return {error.diagnostics(), error.what()}; }

Failure fault(const std::string& message) {
  constexpr const char* kAdvice =
      "This is a fault in onnxc itself. Please report it to the project's issue tracker, with this "
      "message, onnxc's version and, if you can, the model.";
  return {{{.message = message, .advice = kAdvice}},
          fmt::format("error[internal]: {}\n  {}", printable(message), kAdvice),
          true};
}

}  // namespace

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
    return fault(other.what());
  } catch (...) {
    return fault("an exception of an unknown type");
  }
}

}  // namespace onnxc::api

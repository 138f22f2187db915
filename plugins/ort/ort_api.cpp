#include "ort/ort_api.h"

#include "api/session/failure.h"
#include "base/support/text.h"

namespace onnxc::ort {

bool Api::is_older_than(int minor_version) const {
  const std::vector<std::string_view> parts = split(base_->GetVersionString(), ".");
  return parts.size() > 1 && parts[0] == "1" && parse_number<int>(parts[1]) < minor_version;
}

void Api::check(OrtStatus* status) const {
  if (status == nullptr) return;
  const std::unique_ptr<OrtStatus, void (*)(OrtStatus*)> owned(status, functions_->ReleaseStatus);
  throw Error(Kind::OutsideLibrary,
              std::string("ONNX Runtime says: ") + functions_->GetErrorMessage(status));
}

// Never ORT_EP_FAIL: after that, ONNX Runtime's Python module quietly runs the model on the CPU.
OrtStatus* Api::current_status() const noexcept {
  try {
    const api::Failure failure = api::current_failure();
    const Kind kind = failure.diagnostics.front().kind;
    const bool callers =
        !failure.internal &&
        (kind == Kind::BadInput || kind == Kind::BadArgument || kind == Kind::IndexOutOfRange);
    return functions_->CreateStatus(callers ? ORT_INVALID_ARGUMENT : ORT_FAIL,
                                    ("onnxc: " + failure.text).c_str());
  } catch (...) {
    return functions_->CreateStatus(ORT_FAIL, "onnxc: there is not enough memory");
  }
}

}  // namespace onnxc::ort

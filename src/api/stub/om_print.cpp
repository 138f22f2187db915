// omTensorPrint.
#include <cstdio>
#include <limits>
#include <string>
#include <string_view>

#include "api/stub/om_tensor.h"
#include "base/support/diagnostic.h"
#include "base/tensor/spec.h"

namespace onnxc::api::shell {
namespace {

std::string expanded(std::string_view message, const OMTensor* tensor) {
  std::string text;
  bool showed_tensor = false;
  for (; !message.empty() && !message.starts_with("%e"); message.remove_prefix(1)) {
    if (!message.starts_with("%t") && !message.starts_with("%s") && !message.starts_with("%d")) {
      text += message.front();
      continue;
    }
    message.remove_prefix(1);
    const Tensor shown = to_tensor(tensor);
    text += message.front() == 'd' ? to_spec(shown, std::numeric_limits<int64_t>::max())
                                   : describe(shown);
    showed_tensor = true;
  }
  return showed_tensor ? text + '\n' : text;
}

}  // namespace
}  // namespace onnxc::api::shell

void omTensorPrint(const char* message, const OMTensor* tensor) {
  try {
    if (message != nullptr)
      std::fputs(onnxc::api::shell::expanded(message, tensor).c_str(), stdout);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "omTensorPrint: %s\n", error.what());
  }
}

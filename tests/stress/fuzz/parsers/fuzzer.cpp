#include "fuzzer.h"

#include "base/support/diagnostic.h"

namespace onnxc::fuzz {

bool try_input(std::string_view input) {
  try {
    parse(input);
    return true;
  } catch (const Error& error) {
    for (const Diagnostic& diagnostic : error.diagnostics())
      ONNXC_CHECK(!diagnostic.message.empty());
    return false;
  }
}

void touch(const RuntimeValue& value) {
  if (!value.is_tensor()) {
    for (const RuntimeValue& item : value.items()) touch(item);
    return;
  }
  const Tensor copy = value.tensor().copy();
  ONNXC_CHECK(copy == value.tensor());
}

}  // namespace onnxc::fuzz

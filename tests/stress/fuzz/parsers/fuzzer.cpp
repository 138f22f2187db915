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

void touch(const Datum& datum) {
  if (!datum.is_tensor()) {
    for (const Datum& item : datum.items()) touch(item);
    return;
  }
  const Tensor copy = datum.tensor().copy();
  ONNXC_CHECK(copy == datum.tensor());
}

}  // namespace onnxc::fuzz

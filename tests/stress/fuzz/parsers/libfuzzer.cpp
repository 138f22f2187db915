// The entry points that libFuzzer and the sanitizers look for.
#include <cstddef>
#include <cstdint>

#include "fuzzer.h"

// NOLINTBEGIN(readability-identifier-naming,bugprone-reserved-identifier,misc-use-internal-linkage)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  onnxc::fuzz::try_input({reinterpret_cast<const char*>(data), size});
  return 0;
}

// A few bytes may ask for a tensor of any size. Here a large one is refused as it is on a machine
// that lacks the memory. Any other allocation of this size is a finding.
extern "C" const char* __asan_default_options() {
  return "allocator_may_return_null=1:max_allocation_size_mb=32:malloc_context_size=0:"
         "quarantine_size_mb=32";
}
// NOLINTEND(readability-identifier-naming,bugprone-reserved-identifier,misc-use-internal-linkage)

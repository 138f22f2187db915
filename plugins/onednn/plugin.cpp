// The C interface of the back end.
#include <cstdio>
#include <exception>

#include "onednn/admission.h"
#include "onednn/region.h"

namespace onnxc::onednn {
namespace {

template <class Work>
int32_t attempt(onnxc_backend_failure* failure, const Work& work) {
  try {
    work();
    return 0;
  } catch (const std::exception& error) {
    if (const auto* refusal = dynamic_cast<const Refusal*>(&error)) failure->value = refusal->value;
    std::snprintf(failure->message, sizeof(failure->message), "%s", error.what());
    return 1;
  }
}

int32_t decline(const Value* values, size_t index, onnxc_backend_failure* failure) {
  return attempt(failure, [&] { admit({values, index + 1}, static_cast<int32_t>(index)); });
}

int32_t prepare(const Value* values, size_t count, void** region, onnxc_backend_failure* failure) {
  for (int32_t index = 0; static_cast<size_t>(index) < count; ++index) {
    if (attempt(failure, [&] { require_exact_sums({values, count}, index); }) == 0) continue;
    failure->value = index;
    return 1;
  }
  return attempt(failure, [&] { *region = new Region(); });
}

int32_t run(void* region, const Value* values, size_t count, onnxc_backend_host* host,
            onnxc_backend_failure* failure) {
  return attempt(failure, [&] { static_cast<Region*>(region)->run({values, count}, *host); });
}

void release(void* region) { delete static_cast<Region*>(region); }

constexpr onnxc_backend kBackend = {.interface_version = ONNXC_BACKEND_INTERFACE,
                                    .revision = 1,
                                    .takes_any_order = 1,
                                    .decline = decline,
                                    .prepare = prepare,
                                    .run = run,
                                    .release = release};

}  // namespace
}  // namespace onnxc::onednn

const onnxc_backend* onnxc_get_backend() { return &onnxc::onednn::kBackend; }

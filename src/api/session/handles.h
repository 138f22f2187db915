// What stands behind the handles of onnxc.h, for the files that define its functions.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "api/session/session.h"
#include "onnxc/onnxc.h"

// NOLINTNEXTLINE(readability-identifier-naming): C's name.
struct onnxc_program {
  std::shared_ptr<const onnxc::api::Session> session;
  std::vector<onnxc_port> inputs;
  std::vector<onnxc_port> outputs;
  // That of the library that loaded it. Where several models' libraries are linked, one's functions
  // serve all, but a run's random streams, pool and watches are thread-local to each library.
  onnxc_status* (*run)(onnxc_context*);
};

namespace onnxc::api {

onnxc_status* current_status() noexcept;  // Call it inside a handler.

// Every function of the C API that can fail runs through this.
template <class Work>
onnxc_status* status_of(const Work& work) noexcept {
  try {
    work();
    return nullptr;
  } catch (...) {
    return current_status();
  }
}

void require_argument(const void* pointer, std::string_view name);  // Refuses null.

// Refuses null, and clears what it points to, so that a failed call leaves nothing to destroy.
template <class T>
void prepare_result(T** result, std::string_view name) {
  require_argument(static_cast<const void*>(result), name);
  *result = nullptr;
}

onnxc_status* run_context(onnxc_context* context);

Settings settings_of(const char* const* options);
onnxc_program* make_handle(std::shared_ptr<const runtime::Program> program,
                           const RunOptions& options);

}  // namespace onnxc::api

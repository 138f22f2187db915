// What the files that define the functions of onnxc.h share: handles, statuses and values.
#pragma once

#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "api/session/session.h"
#include "base/tensor/runtime_value.h"
#include "onnxc/onnxc.h"

// NOLINTNEXTLINE(readability-identifier-naming): C's name.
struct onnxc_program {
  std::shared_ptr<const onnxc::api::Session> session;
  std::vector<onnxc_port> inputs;
  std::vector<onnxc_port> outputs;
  // That of the library that loaded it. Where several models' libraries are linked, one's functions
  // serve all, but a run's random streams, pool and cancellation are thread-local to each library.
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
onnxc_program* make_handle(std::shared_ptr<const Session> session);

onnxc_kind kind_of(std::span<const Container> containers);  // Of the outermost.

// Borrows the elements, unless they are strings. Throws Error, saying what is wrong with "it".
RuntimeValue to_runtime_value(const onnxc_value& value);

// Data, and views of them for C.
class ValueViews {
 public:
  ValueViews() = default;
  explicit ValueViews(std::vector<RuntimeValue> data);

  std::span<const onnxc_value> values() const { return values_; }

 private:
  std::vector<onnxc_value> views_of(std::span<const RuntimeValue> data);

  std::vector<RuntimeValue> data_;
  std::vector<onnxc_value> values_;
  std::vector<std::vector<onnxc_value>> items_;
  std::vector<std::vector<const char*>> strings_;
};

}  // namespace onnxc::api

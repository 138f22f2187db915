// What `onnxc compile --emit so` has put into this library.
#pragma once

#include <cstdint>
#include <memory>

#include "api/session/settings.h"
#include "runtime/exec/program.h"
#include "runtime/format/shell_layout.h"

namespace onnxc::api::shell {

const char* text(uint64_t runtime::ShellContents::* which);
std::shared_ptr<const runtime::Program> load_own_program(const RunOptions& options);

}  // namespace onnxc::api::shell

// Exports `function` a second time, under the name that will hold the tag.
#define ONNXC_TAGGED_TWIN(function)                                                \
  extern "C" decltype(function) function##_twin asm(#function "_" ONNXC_SHELL_TAG) \
      __attribute__((alias(#function)))

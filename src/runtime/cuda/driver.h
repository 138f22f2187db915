// The NVIDIA driver, opened when it is first needed and never closed. Private to the runtime.
#pragma once

#include "base/support/diagnostic.h"
#include "runtime/cuda/api.h"

namespace onnxc::runtime::cuda {

// Says what a result of `function` means, and what to do about it.
Diagnostic diagnose(const char* function, api::Result result);

template <class... Parameters>
struct DriverFunction {
  void operator()(Parameters... arguments) const { check(attempt(arguments...)); }
  void check(api::Result result) const {
    if (result != api::Result::Success) throw Error(diagnose(name, result));
  }

  const char* name = nullptr;
  api::Result (*attempt)(Parameters...) = nullptr;
};

struct Driver {
// NOLINTNEXTLINE(bugprone-macro-parentheses): a declaration.
#define ONNXC_DECLARE(member, symbol, ...) DriverFunction<__VA_ARGS__> member;
  ONNXC_CUDA_FUNCTIONS(ONNXC_DECLARE)
#undef ONNXC_DECLARE
};

// Initialised. Throws Kind::UnsupportedGpu if there is none that will do, or after a fork.
const Driver& driver();

// Whether a parent of this process had opened the driver. If so, nothing may call it, or take a
// lock that one of the parent's threads may have held.
bool is_forked();

}  // namespace onnxc::runtime::cuda

// What the double throws where a card or its driver would give an error, or might misbehave.
#pragma once

#include <cuda.h>
#include <fmt/core.h>

#include <stdexcept>
#include <string>

namespace onnxc::cuda_double {

struct Fault : std::runtime_error {
  Fault(CUresult result, const std::string& message) : runtime_error(message), code(result) {}
  CUresult code;
};

template <typename... Arguments>
[[noreturn, gnu::cold, gnu::noinline]] void fail(CUresult code, const char* format,
                                                 Arguments... arguments) {
  throw Fault(code, fmt::vformat(format, fmt::make_format_args(arguments...)));
}

template <typename... Arguments>
void require(bool holds, CUresult code, const char* format, const Arguments&... arguments) {
  if (!holds) [[unlikely]]
    fail(code, format, arguments...);
}

}  // namespace onnxc::cuda_double

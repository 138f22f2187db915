#include "kernels/image/shared_library.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include "support/diagnostic.h"

namespace onnxc::image {

SharedLibrary::SharedLibrary(const char* file, std::string_view package)
    : package_(package), handle_(dlopen(file, RTLD_NOW | RTLD_LOCAL)) {
  if (handle_ == nullptr) report_missing(file);
}

void* SharedLibrary::symbol(const char* name) const {
  void* address = dlsym(handle_, name);
  if (address == nullptr) report_missing(name);
  return address;
}

void SharedLibrary::report_missing(std::string_view what) const {
  throw Error({.kind = Kind::FileUnreadable,
               .message = fmt::format("decoding this image needs {}, which cannot be loaded", what),
               .advice = fmt::format("install it: on Debian, the package is {}", package_)});
}

}  // namespace onnxc::image

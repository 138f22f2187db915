#include "base/support/on_demand_library.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include "base/support/diagnostic.h"

namespace onnxc::inline base {

OnDemandLibrary::OnDemandLibrary(const char* file, std::string_view package, std::string_view use)
    : package_(package), use_(use), handle_(dlopen(file, RTLD_NOW | RTLD_LOCAL)) {
  if (handle_ == nullptr) report_missing(file);
}

void* OnDemandLibrary::symbol(const char* name) const {
  void* address = dlsym(handle_, name);
  if (address == nullptr) report_missing(name);
  return address;
}

void OnDemandLibrary::report_missing(std::string_view what) const {
  throw Error({.kind = Kind::OutsideLibrary,
               .message = fmt::format("{} needs {}, which cannot be loaded", use_, what),
               .advice = fmt::format("install it: on Debian, the package is {}", package_)});
}

}  // namespace onnxc::inline base

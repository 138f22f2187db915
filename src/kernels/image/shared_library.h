// A system library that is loaded only once a model needs it, so that onnxc does not link it.
#pragma once

#include <string_view>

namespace onnxc::image {

// Never unloads the library. Both functions throw an Error that names the Debian package.
class SharedLibrary {
 public:
  SharedLibrary(const char* file, std::string_view package);
  void* symbol(const char* name) const;

 private:
  [[noreturn]] void report_missing(std::string_view what) const;

  std::string_view package_;
  void* handle_;
};

}  // namespace onnxc::image

// A function of a SharedLibrary, with the type that its header declares.
#define ONNXC_IMPORT(library, name) reinterpret_cast<decltype(&(name))>((library).symbol(#name))

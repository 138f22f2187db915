// A system library that is loaded only once a model needs it, so that onnxc does not link it.
#pragma once

#include <string_view>

namespace onnxc::inline base {

// Never unloads the library. Both functions throw an Error that names the Debian package.
class OnDemandLibrary {
 public:
  // `use` is the subject of that error's sentence: "decoding this image".
  OnDemandLibrary(const char* file, std::string_view package, std::string_view use);
  void* symbol(const char* name) const;

 private:
  [[noreturn]] void report_missing(std::string_view what) const;

  std::string_view package_;
  std::string_view use_;
  void* handle_;
};

}  // namespace onnxc::inline base

// A function of an OnDemandLibrary, with the type that its header declares.
#define ONNXC_IMPORT(library, name) reinterpret_cast<decltype(&(name))>((library).symbol(#name))

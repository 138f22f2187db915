// A delay-loading import library for RE2, in a library that must depend on the C and C++ runtimes
// alone. Debian's static RE2 is not position-independent, so the shared one is loaded once a model
// has a pattern.
//
// The build lists the functions that its RE2 exports, and the linker keeps those that are called.
#include <cstdint>

#include "base/support/on_demand_library.h"

namespace {

// Serves a function that takes and gives integers and pointers, as all that onnxc calls do.
using Word = uintptr_t;
using Function = Word (*)(Word, Word, Word, Word, Word, Word, Word, Word);

Function real(const char* name) {
  static const onnxc::OnDemandLibrary kLibrary(ONNXC_RE2_FILE, ONNXC_RE2_PACKAGE,
                                               "a regular expression");
  return reinterpret_cast<Function>(kLibrary.symbol(name));
}

}  // namespace

#define ONNXC_FORWARD(name)                                                              \
  extern "C" Word name(Word a, Word b, Word c, Word d, Word e, Word f, Word g, Word h) { \
    static const Function kReal = real(#name);                                           \
    return kReal(a, b, c, d, e, f, g, h);                                                \
  }
#include "re2_functions.inc"

// Stands in for RE2 in a library that must depend on the C and C++ runtimes alone. Debian's static
// RE2 is not position-independent, so the shared one is loaded once a model has a pattern.
//
// The names below are those of libre2.so.9. The build uses this file only with its headers.
#include <re2/re2.h>

#include "base/support/on_demand_library.h"

// NOLINTBEGIN(bugprone-macro-parentheses)
#define ONNXC_FORWARD(Result, function, name, parameters, arguments) \
  Result function parameters asm(name);                              \
  Result function parameters {                                       \
    static void* const kReal = library().symbol(name);               \
    return reinterpret_cast<decltype(&function)>(kReal) arguments;   \
  }
// NOLINTEND(bugprone-macro-parentheses)

namespace onnxc::inline base {
namespace {

const OnDemandLibrary& library() {
  static const OnDemandLibrary kLibrary("libre2.so.9", "libre2-9", "a regular expression");
  return kLibrary;
}

}  // namespace

using re2::StringPiece;

ONNXC_FORWARD(void, construct_re2, "_ZN3re23RE2C1ERKNS_11StringPieceERKNS0_7OptionsE",
              (void* self, const StringPiece& pattern, const RE2::Options& options),
              (self, pattern, options))
ONNXC_FORWARD(void, destroy_re2, "_ZN3re23RE2D1Ev", (void* self), (self))
ONNXC_FORWARD(bool, match_re2, "_ZNK3re23RE25MatchERKNS_11StringPieceEmmNS0_6AnchorEPS1_i",
              (const void* self, const StringPiece& text, size_t begin, size_t end,
               RE2::Anchor anchor, StringPiece* groups, int group_count),
              (self, text, begin, end, anchor, groups, group_count))

}  // namespace onnxc::inline base

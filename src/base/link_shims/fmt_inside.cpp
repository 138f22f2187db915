// Puts into a library the one function of fmt that onnxc calls, so that it needs no libfmt.so.
// NOLINTNEXTLINE(readability-identifier-naming): fmt's name.
#define FMT_HEADER_ONLY
#include <fmt/format.h>

namespace onnxc::inline base {

using Format = std::string (*)(fmt::string_view, fmt::format_args);
extern const Format kKeptFormat;
const Format kKeptFormat = fmt::vformat;

}  // namespace onnxc::inline base

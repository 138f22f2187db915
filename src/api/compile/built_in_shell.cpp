#include "api/compile/built_in_shell.h"

asm(".pushsection .rodata.onnxc_shell, \"a\"\n"
    "kOnnxcShellBegin: .incbin \"" ONNXC_SHELL_FILE
    "\"\n"
    "kOnnxcShellEnd:\n"
    ".popsection");
extern "C" [[gnu::visibility("hidden")]] const char kOnnxcShellBegin[], kOnnxcShellEnd[];

namespace onnxc::api {

std::string_view built_in_shell() { return {kOnnxcShellBegin, kOnnxcShellEnd}; }

}  // namespace onnxc::api

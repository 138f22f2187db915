#include "api/stub/contents.h"

#include <dlfcn.h>

#include "api/session/handles.h"
#include "runtime/format/oxc_file.h"

// In assembly, so that the compiler knows neither its size nor its values.
asm(".pushsection " ONNXC_SHELL_SECTION
    ", \"a\"\n"
    ".balign 64\n"
    ".globl kOnnxcContents\n"
    ".hidden kOnnxcContents\n"
    "kOnnxcContents: .zero 64\n"
    ".popsection\n"
    ".pushsection " ONNXC_SHELL_CODE_SECTION
    ", \"ax\"\n"
    ".zero 64\n"
    ".popsection");
extern "C" [[gnu::visibility("hidden")]] const std::byte kOnnxcContents[];

namespace onnxc::api::shell {
namespace {

static_assert(sizeof(runtime::ShellContents) <= 64);

const runtime::ShellContents& contents() {
  return *reinterpret_cast<const runtime::ShellContents*>(kOnnxcContents);
}

}  // namespace

const char* text(uint64_t runtime::ShellContents::* which) {
  return reinterpret_cast<const char*>(kOnnxcContents + contents().*which);
}

std::shared_ptr<const runtime::Program> load_own_program(const RunOptions& options) {
  try {
    return load_program({kOnnxcContents + contents().program, contents().program_bytes},
                        kOnnxcContents + contents().code, options);
  } catch (const Error& error) {
    Dl_info library = {};
    if (::dladdr(kOnnxcContents, &library) == 0) throw;
    throw runtime::loading_error(error, library.dli_fname);
  }
}

}  // namespace onnxc::api::shell

onnxc_status* onnxc_load_embedded(const char* const* options, onnxc_program** program) {
  using namespace onnxc;
  using namespace onnxc::api;
  return status_of([&] {
    prepare_result(program, "program");
    const RunOptions parsed = parse_run_options(settings_of(options));
    *program = make_handle(shell::load_own_program(parsed), parsed);
  });
}
ONNXC_TAGGED_TWIN(onnxc_load_embedded);

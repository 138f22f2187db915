// What the runtime stub, a prelinked library with no program, and the writer that fills it agree
// on. Both come from one build, so none of this is stored format.
#pragma once

#include <cstdint>

// The last two sections of the stub's memory, each in a segment of its own. The first starts with
// StubContents. The second is executable: some services may not make any other memory so.
#define ONNXC_STUB_SECTION ".onnxc_program"
#define ONNXC_STUB_CODE_SECTION ".onnxc_code"

// The stub exports twins of a few functions, whose names end with this. A tag takes its place.
#define ONNXC_STUB_TAG                                               \
  "TAG_ROOM________________________________________________________" \
  "________________________________________________________________"

namespace onnxc::api {

// Offsets count from the start of this. Those of texts lead to strings that end with a zero.
struct StubContents {
  uint64_t program = 0;  // A .oxc file.
  uint64_t program_bytes = 0;
  uint64_t code = 0;          // A copy of its code, in the second section.
  uint64_t tagged_entry = 0;  // The text "run_main_graph_TAG"; empty if there is no tag.
  uint64_t input_signature = 0;
  uint64_t output_signature = 0;
  uint64_t compilation_info = 0;
};

}  // namespace onnxc::api

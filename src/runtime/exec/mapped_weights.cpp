#include "runtime/exec/mapped_weights.h"

#include "runtime/exec/program_state.h"
#include "runtime/format/oxc_file.h"

namespace onnxc::runtime {

void check_mapped_weights(const Program& program) {
  const Program::State::Unchecked& unchecked = program.state().unchecked;
  if (!unchecked.file) return;
  if (program_checksum(unchecked.file->bytes(), program.weights()) == unchecked.checksum) return;
  throw Error({.kind = Kind::DamagedProgram,
               .message = "the mapped program's weights are damaged (the checksum differs)",
               .advice = "Compile the model again."});
}

}  // namespace onnxc::runtime

// The `.oxc` file: a header, the plan, machine code, page-aligned weights, and their checksum.
//
// docs/program-format.md gives the layout.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/support/file.h"
#include "runtime/format/executable.h"

namespace onnxc::runtime {

inline constexpr uint64_t kProgramFormatVersion = 5;

enum class Loading : uint8_t {
  Checked,         // A private copy of the file, all of which is checked.
  CheckedInPlace,  // The file is mapped, and all of it is checked.
  Mapped,  // The file is mapped. Its weights are not checked, nor read until a run needs them.
};

struct ProgramFile {
  plan::Plan plan;  // Validated.
  std::span<const std::byte> code;
  std::span<const std::byte> weights;
  std::shared_ptr<const MappedFile> contents;  // Keeps the two spans alive.
  uint64_t checksum = 0;                       // As stored; it stands for all. Format 1 has none.
  bool has_unchecked_weights = false;          // Although it has a checksum.
  bool code_is_executable = false;             // Where it lies, and for as long as it is needed.
};

// Writes `path` whole or not at all, holding only a few weights in memory at a time. Equal
// executables give equal files. Throws Error, at Stage::Write.
void write_program(const Executable& executable, const std::string& path);

// The same as part of another file, which gets `program_bytes(executable)` more bytes.
void write_program(const Executable& executable, AtomicFile& file);
int64_t program_bytes(const Executable& executable);

// The same in parts, for weights that are in memory: all before them, and the 8 bytes after them.
std::vector<std::byte> program_head(const Executable& executable);
uint64_t program_checksum(std::span<const std::byte> head, std::span<const std::byte> weights);

bool has_program_magic(std::span<const std::byte> bytes);

// Throws Error, at Stage::Load, naming the file and the cause.
ProgramFile read_program(const std::string& path, Loading loading = Loading::Checked);
// Names no file, and copies nothing.
ProgramFile read_program(std::shared_ptr<const MappedFile> contents,
                         Loading loading = Loading::Checked);

// `error`, met in the program in `path`, as "cannot load 'PATH': ..." with advice.
Error loading_error(const Error& error, const std::string& path);

}  // namespace onnxc::runtime

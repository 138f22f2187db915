// The `.oxc` file: a header, the plan, machine code, and page-aligned weights.
//
// docs/program-format.md gives the layout. Checksums cover all but the weights, so that reading
// takes no longer for a large program than for a small one.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "program/image.h"
#include "support/file.h"

namespace onnxc {

inline constexpr uint64_t kProgramFormatVersion = 1;

struct ProgramFile {
  plan::Plan plan;  // Validated.
  std::span<const std::byte> code;
  std::span<const std::byte> weights;
  std::shared_ptr<const MappedFile> mapping;  // Keeps the two spans alive.
};

// Writes `path` whole or not at all, holding only a few weights in memory at a time. Equal images
// give equal files. Throws Error, at Stage::Write.
void write_program(const Image& image, const std::string& path);

// All of that file that comes before the weights.
std::vector<std::byte> program_head(const Image& image);

bool has_program_magic(std::span<const std::byte> bytes);

// Throws Error, at Stage::Load, naming the file and the cause.
ProgramFile read_program(const std::string& path);
ProgramFile read_program(std::shared_ptr<const MappedFile> mapping);  // Names no file.

}  // namespace onnxc

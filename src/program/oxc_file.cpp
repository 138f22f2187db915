#include "program/oxc_file.h"

#include <fmt/core.h>
#define XXH_INLINE_ALL  // NOLINT(readability-identifier-naming): so the runtime needs no library.
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <string_view>
#include <utility>
#include <vector>

#include "program/plan_codec.h"
#include "program/validate.h"
#include "program/weights_writer.h"
#include "support/checked.h"

namespace onnxc {
namespace {

using Bytes = std::span<const std::byte>;

// As PNG's: a transfer that strips the high bit or changes line ends spoils it.
constexpr std::array<char, 8> kMagic = {'\x89', 'O', 'X', 'C', '\r', '\n', '\x1a', '\n'};

constexpr int64_t kWeightsAlignment = int64_t{64} << 10;  // The largest page that Linux uses.

struct Section {
  uint64_t offset = 0;
  uint64_t bytes = 0;

  uint64_t end() const { return offset + bytes; }
};

struct Header {
  std::array<char, 8> magic = kMagic;
  uint64_t version = kProgramFormatVersion;
  Section plan;
  Section code;
  Section weights;
  uint64_t plan_checksum = 0;
  uint64_t code_checksum = 0;
  uint64_t checksum = 0;  // Of all that comes before it.
};
static_assert(sizeof(Header) == 88 && std::endian::native == std::endian::little);

uint64_t checksum(Bytes bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

Bytes bytes_of(const Header& header) { return std::as_bytes(std::span(&header, 1)); }

uint64_t checksum(const Header& header) {
  return checksum(bytes_of(header).first(offsetof(Header, checksum)));
}

Header make_header(const Image& image, Bytes plan) {
  Header header;
  header.plan = {sizeof(Header), plan.size()};
  header.code = {header.plan.end(), image.code.size()};
  const auto code_end = static_cast<int64_t>(header.code.end());
  header.weights.bytes = image.weights_bytes();
  header.weights.offset = image.weights.empty() ? code_end : round_up(code_end, kWeightsAlignment);
  header.plan_checksum = checksum(plan);
  header.code_checksum = checksum(image.code);
  header.checksum = checksum(header);
  return header;
}

[[noreturn]] void refuse(std::string cause) { throw Error(Kind::DamagedProgram, std::move(cause)); }

Header read_header(Bytes file) {
  if (file.empty()) refuse("the file is empty");
  if (!has_program_magic(file)) refuse("it does not start as a program of onnxc does");
  if (file.size() < sizeof(Header)) refuse("the file is truncated within its header");
  Header header;
  std::memcpy(&header, file.data(), sizeof(Header));
  if (header.version > kProgramFormatVersion) {
    throw Error({.kind = Kind::DamagedProgram,
                 .message = "its format is newer than this onnxc reads",
                 .found = fmt::format("format version {}", header.version),
                 .expected = fmt::format("at most {}", kProgramFormatVersion),
                 .advice = "Upgrade onnxc, or compile the model again with this one."});
  }
  if (header.checksum != checksum(header)) refuse("its header is damaged (the checksum differs)");
  return header;
}

Bytes read_section(Bytes file, Section section) {
  if (section.offset > file.size() || section.bytes > file.size() - section.offset)
    refuse(fmt::format("the file is truncated: it ends after {} bytes", file.size()));
  return file.subspan(section.offset, section.bytes);
}

Diagnostic naming_file(Diagnostic diagnostic, const std::string& path) {
  diagnostic.stage = Stage::Load;
  if (diagnostic.kind != Kind::DamagedProgram) return diagnostic;
  diagnostic.message = fmt::format("cannot load '{}': {}", path, diagnostic.message);
  if (diagnostic.advice.empty()) diagnostic.advice = "Compile the model again.";
  return diagnostic;
}

}  // namespace

std::vector<std::byte> program_head(const Image& image) {
  const std::string encoded = plan::encode(image.plan);
  const Bytes plan = std::as_bytes(std::span(encoded));
  const Header header = make_header(image, plan);
  std::vector<std::byte> head;
  for (const Bytes part : {bytes_of(header), plan, Bytes(image.code)})
    head.insert(head.end(), part.begin(), part.end());
  head.resize(header.weights.offset);
  return head;
}

void write_program(const Image& image, const std::string& path) {
  try {
    AtomicFile file(path);
    file.write(program_head(image));
    write_weights(file, image.weights);
    file.commit();
  } catch (Error& error) {
    error.locate(Stage::Write);
    throw;
  }
}

bool has_program_magic(Bytes bytes) {
  return bytes.size() >= kMagic.size() &&
         std::memcmp(bytes.data(), kMagic.data(), kMagic.size()) == 0;
}

ProgramFile read_program(std::shared_ptr<const MappedFile> mapping) {
  const Bytes file = mapping->bytes();
  const Header header = read_header(file);
  const Bytes plan = read_section(file, header.plan);
  const Bytes code = read_section(file, header.code);
  const Bytes weights = read_section(file, header.weights);
  if (header.plan_checksum != checksum(plan)) refuse("its plan is damaged (the checksum differs)");
  if (header.code_checksum != checksum(code)) refuse("its code is damaged (the checksum differs)");
  ProgramFile program{plan::decode(mapping->text().substr(header.plan.offset, plan.size())), code,
                      weights, std::move(mapping)};
  plan::validate(program.plan, std::ssize(code), std::ssize(weights));
  return program;
}

ProgramFile read_program(const std::string& path) {
  try {
    return read_program(MappedFile::open(path));
  } catch (const Error& error) {
    throw Error(naming_file(error.diagnostics().front(), path));
  }
}

}  // namespace onnxc

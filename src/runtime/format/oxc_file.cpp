#include "runtime/format/oxc_file.h"

#include <fmt/core.h>

#include <array>
#include <bit>
#include <cstring>
#include <utility>

#include "base/support/checked.h"
#include "runtime/format/plan_codec.h"
#include "runtime/format/weights_section.h"

namespace onnxc::runtime {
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

Bytes bytes_of(const Header& header) { return std::as_bytes(std::span(&header, 1)); }

uint64_t checksum_of(const Header& header) {
  return checksum(bytes_of(header).first(offsetof(Header, checksum)));
}

template <class T>
T first_in(Bytes bytes) {
  T value;
  std::memcpy(&value, bytes.data(), sizeof(T));
  return value;
}

Header make_header(const Executable& executable, Bytes plan) {
  Header header;
  header.plan = {sizeof(Header), plan.size()};
  header.code = {header.plan.end(), executable.code.size()};
  const auto code_end = static_cast<int64_t>(header.code.end());
  header.weights.bytes = executable.weights_bytes();
  header.weights.offset =
      executable.weights.empty() ? code_end : round_up(code_end, kWeightsAlignment);
  header.plan_checksum = checksum(plan);
  header.code_checksum = checksum(executable.code);
  header.checksum = checksum_of(header);
  return header;
}

[[noreturn]] void refuse(std::string cause) { throw Error(Kind::DamagedProgram, std::move(cause)); }

Header read_header(Bytes file) {
  if (file.empty()) refuse("the file is empty");
  if (!has_program_magic(file)) refuse("it does not start as a program of onnxc does");
  if (file.size() < sizeof(Header)) refuse("the file is truncated within its header");
  const auto header = first_in<Header>(file);
  if (header.version > kProgramFormatVersion) {
    throw Error({.kind = Kind::DamagedProgram,
                 .message = "its format is newer than this onnxc reads",
                 .found = fmt::format("format version {}", header.version),
                 .expected = fmt::format("at most {}", kProgramFormatVersion),
                 .advice = "Upgrade onnxc, or compile the model again with this one."});
  }
  if (header.checksum != checksum_of(header))
    refuse("its header is damaged (the checksum differs)");
  return header;
}

Bytes read_section(Bytes file, Section section) {
  if (section.offset > file.size() || section.bytes > file.size() - section.offset)
    refuse(fmt::format("the file is truncated: it ends after {} bytes", file.size()));
  return file.subspan(section.offset, section.bytes);
}

std::shared_ptr<const MappedFile> copy_of_program(const std::string& path) {
  // What is no program at all may be of any size.
  if (const std::optional<std::string> start = try_read_start(path, sizeof(Header)))
    read_header(std::as_bytes(std::span(*start)));
  return MappedFile::read(path);
}

}  // namespace

Error loading_error(const Error& error, const std::string& path) {
  Diagnostic diagnostic = error.diagnostics().front();
  diagnostic.stage = Stage::Load;
  if (diagnostic.kind == Kind::OutOfMemory) {
    diagnostic.advice =
        "Let the process have more, or leave the weights in the file with --map or map=1.";
  } else if (diagnostic.kind != Kind::DamagedProgram) {
    return Error(std::move(diagnostic));
  }
  diagnostic.message = fmt::format("cannot load '{}': {}", path, diagnostic.message);
  if (diagnostic.advice.empty()) diagnostic.advice = "Compile the model again.";
  return Error(std::move(diagnostic));
}

std::vector<std::byte> program_head(const Executable& executable) {
  const std::string encoded = plan::encode(executable.plan);
  const Bytes plan = std::as_bytes(std::span(encoded));
  const Header header = make_header(executable, plan);
  std::vector<std::byte> head;
  for (const Bytes part : {bytes_of(header), plan, Bytes(executable.code)})
    head.insert(head.end(), part.begin(), part.end());
  head.resize(header.weights.offset);
  return head;
}

uint64_t program_checksum(Bytes head, Bytes weights) {
  ThreadPool pool(available_threads());
  WeightsChecksum sum(first_in<Header>(head).checksum);
  sum.add(pool, weights);
  return std::move(sum).finish();
}

int64_t program_bytes(const Executable& executable) {
  return std::ssize(program_head(executable)) + executable.weights_bytes() +
         int64_t{sizeof(uint64_t)};
}

void write_program(const Executable& executable, AtomicFile& file) {
  const std::vector<std::byte> head = program_head(executable);
  WeightsChecksum sum(first_in<Header>(head).checksum);
  file.write(head);
  write_weights(file, executable.weights, sum);
  const std::array last = {std::move(sum).finish()};  // Last, so that a pipe will do as the file.
  file.write(std::as_bytes(std::span(last)));
}

void write_program(const Executable& executable, const std::string& path) {
  try {
    AtomicFile file(path);
    write_program(executable, file);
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

ProgramFile read_program(std::shared_ptr<const MappedFile> contents, Loading loading) {
  const Bytes file = contents->bytes();
  const Header header = read_header(file);
  const Bytes plan = read_section(file, header.plan);
  const Bytes code = read_section(file, header.code);
  const Bytes weights = read_section(file, header.weights);
  if (header.plan_checksum != checksum(plan)) refuse("its plan is damaged (the checksum differs)");
  if (header.code_checksum != checksum(code)) refuse("its code is damaged (the checksum differs)");
  uint64_t stored = 0;
  if (header.version >= 2) {
    stored = first_in<uint64_t>(read_section(file, {header.weights.end(), sizeof(stored)}));
    if (loading != Loading::Mapped && stored != program_checksum(file, weights))
      refuse("its weights are damaged (the checksum differs)");
  }
  ProgramFile program{plan::decode(contents->text().substr(header.plan.offset, plan.size())),
                      code,
                      weights,
                      std::move(contents),
                      stored,
                      header.version >= 2 && loading == Loading::Mapped};
  plan::validate(program.plan, std::ssize(code), std::ssize(weights));
  return program;
}

ProgramFile read_program(const std::string& path, Loading loading) {
  try {
    return read_program(
        loading == Loading::Checked ? copy_of_program(path) : MappedFile::open(path), loading);
  } catch (const Error& error) {
    throw loading_error(error, path);
  }
}

}  // namespace onnxc::runtime

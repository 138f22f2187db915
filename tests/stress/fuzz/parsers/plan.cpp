// A whole .oxc file, whose checksums are first made right, or else a plan alone. No code is run.
#define XXH_INLINE_ALL  // NOLINT(readability-identifier-naming)
#include <xxhash.h>

#include <array>
#include <cstring>
#include <string>

#include "fuzzer.h"
#include "runtime/format/oxc_file.h"
#include "runtime/format/plan_codec.h"

namespace onnxc::fuzz {
namespace {

// The header's words, as docs/program-format.md lists them.
enum Word : uint8_t { Plan = 2, Code = 4, PlanChecksum = 8, CodeChecksum = 9, HeaderChecksum = 10 };

std::string with_checksums(std::string_view file) {
  std::array<uint64_t, HeaderChecksum + 1> header{};
  std::string sealed(file);
  if (file.size() < sizeof(header)) return sealed;
  std::memcpy(header.data(), file.data(), sizeof(header));
  const auto checksum = [&](Word section) -> uint64_t {
    if (header[section] > file.size()) return 0;
    const std::string_view bytes = file.substr(header[section], header[section + 1]);
    return XXH3_64bits(bytes.data(), bytes.size());
  };
  header[PlanChecksum] = checksum(Plan);
  header[CodeChecksum] = checksum(Code);
  header[HeaderChecksum] = XXH3_64bits(header.data(), HeaderChecksum * sizeof(uint64_t));
  std::memcpy(sealed.data(), header.data(), sizeof(header));
  return sealed;
}

}  // namespace

void parse(std::string_view input) {
  if (runtime::has_program_magic(std::as_bytes(std::span(input)))) {
    runtime::read_program(MappedFile::holding(with_checksums(input)), runtime::Loading::Mapped);
    return;
  }
  constexpr int64_t kSectionBytes = int64_t{1} << 20;
  const plan::Plan decoded = plan::decode(input);
  plan::validate(decoded, kSectionBytes, kSectionBytes);
  const std::string encoded = plan::encode(decoded);
  ONNXC_CHECK(plan::encode(plan::decode(encoded)) == encoded);
}

}  // namespace onnxc::fuzz

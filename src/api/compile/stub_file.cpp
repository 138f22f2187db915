#include "api/compile/stub_file.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "api/stub/stub_layout.h"
#include "base/support/checked.h"

asm(".pushsection .rodata.onnxc_stub, \"a\"\n"
    "kOnnxcStubBegin: .incbin \"" ONNXC_STUB_FILE
    "\"\n"
    "kOnnxcStubEnd:\n"
    ".popsection");
extern "C" [[gnu::visibility("hidden")]] const char kOnnxcStubBegin[], kOnnxcStubEnd[];

namespace onnxc::api {
namespace {

// The hash function of the System V ABI's symbol table.
uint32_t symbol_hash(std::string_view name) {
  uint32_t hash = 0;
  for (const char c : name) {
    hash = (hash << 4) + static_cast<uint8_t>(c);
    hash = (hash ^ ((hash >> 24) & 0xf0)) & 0x0fffffff;
  }
  return hash;
}

}  // namespace

std::string_view built_in_stub() { return {kOnnxcStubBegin, kOnnxcStubEnd}; }

void StubFile::require(bool holds) const {
  if (holds) return;
  throw Error({.kind = Kind::BadArgument,
               .message = fmt::format("'{}' is not an empty runtime stub of onnxc", name_),
               .expected = "the onnxc_shell.so that a build of this version's runtime makes"});
}

template <class T>
std::span<T> StubFile::table(uint64_t offset, uint64_t count) {
  require(offset % alignof(T) == 0 && offset <= bytes_.size() &&
          count <= (bytes_.size() - offset) / sizeof(T));
  return {reinterpret_cast<T*>(bytes_.data() + offset), count};
}

StubFile::StubFile(std::string_view bytes, std::string name)
    : bytes_(bytes), name_(std::move(name)) {
  header_ = table<Elf64_Ehdr>(0, 1).front();
  require(bytes.starts_with(ELFMAG) && header_.e_ident[EI_CLASS] == ELFCLASS64 &&
          header_.e_shstrndx < header_.e_shnum &&
          (header_.e_machine == EM_X86_64 || header_.e_machine == EM_AARCH64));
  require(section(ONNXC_STUB_SECTION).sh_size < kPageBytes);
}

Architecture StubFile::architecture() const {
  return header_.e_machine == EM_AARCH64 ? Architecture::Arm : Architecture::X86;
}

// It ends with a zero at the latest where `bytes_` does.
char* StubFile::text(const Elf64_Shdr& strings, uint64_t offset) {
  require(offset < strings.sh_size);
  return &table<char>(strings.sh_offset, strings.sh_size)[offset];
}

Elf64_Shdr& StubFile::section(std::string_view name) {
  const auto sections = table<Elf64_Shdr>(header_.e_shoff, header_.e_shnum);
  const auto found = std::find_if(sections.begin(), sections.end(), [&](const Elf64_Shdr& each) {
    return text(sections[header_.e_shstrndx], each.sh_name) == name;
  });
  require(found != sections.end());
  return *found;
}

Elf64_Phdr& StubFile::segment_of(const Elf64_Shdr& held) {
  const auto segments = table<Elf64_Phdr>(header_.e_phoff, header_.e_phnum);
  const auto found = std::find_if(segments.begin(), segments.end(), [&](const Elf64_Phdr& each) {
    return each.p_type == PT_LOAD && each.p_vaddr == held.sh_addr;
  });
  require(found != segments.end() && found->p_vaddr % kPageBytes == 0);
  return *found;
}

void StubFile::set_tag(std::string_view tag) {
  constexpr std::string_view kRoom = ONNXC_STUB_TAG;
  ONNXC_CHECK(tag.size() <= kRoom.size());
  const Elf64_Shdr& names = section(".dynstr");
  const Elf64_Shdr& listed = section(".dynsym");
  const auto symbols = table<Elf64_Sym>(listed.sh_offset, listed.sh_size / sizeof(Elf64_Sym));

  // The counts of buckets and of symbols, each bucket's first symbol, and each symbol's next.
  const Elf64_Shdr& hashes = section(".hash");
  const auto words = table<uint32_t>(hashes.sh_offset, hashes.sh_size / sizeof(uint32_t));
  require(words.size() > 2 && words[0] != 0 && words.size() == 2 + symbols.size() + words[0]);
  const auto firsts = words.subspan(2, words[0]);
  const auto nexts = words.last(symbols.size());
  std::fill(firsts.begin(), firsts.end(), STN_UNDEF);

  for (uint32_t i = 1; i < symbols.size(); ++i) {
    char* name = text(names, symbols[i].st_name);
    if (const std::string_view old = name; old.ends_with(kRoom))
      *std::copy(tag.begin(), tag.end(), name + (old.size() - kRoom.size())) = '\0';
    nexts[i] = std::exchange(firsts[symbol_hash(name) % firsts.size()], i);
  }
}

void StubFile::expect_contents(int64_t contents_bytes, int64_t code_bytes) {
  bytes_.resize(round_up(std::ssize(bytes_), kPageBytes));
  Elf64_Shdr& contents = section(ONNXC_STUB_SECTION);
  Elf64_Shdr& code = section(ONNXC_STUB_CODE_SECTION);
  Elf64_Phdr& contents_segment = segment_of(contents);
  Elf64_Phdr& code_segment = segment_of(code);
  const auto place = [&](Elf64_Shdr& held, Elf64_Phdr& segment, int64_t start, int64_t count) {
    held.sh_addr = segment.p_vaddr = segment.p_paddr = contents.sh_addr + start;
    held.sh_offset = segment.p_offset = bytes_.size() + start;
    held.sh_size = segment.p_filesz = segment.p_memsz = count;
  };
  place(contents, contents_segment, 0, contents_bytes);
  place(code, code_segment, contents_bytes, code_bytes);
}

}  // namespace onnxc::api

#include "codegen/llvm/link.h"

#include <elf.h>

#include <algorithm>
#include <cstring>
#include <string>

#include "base/support/checked.h"

namespace onnxc::codegen {
namespace {

constexpr int64_t kNotLoaded = -1;
constexpr int64_t kCodeAlignment = 64;

template <class T>
std::vector<T> read_array(std::string_view object, uint64_t offset, uint64_t bytes) {
  ONNXC_CHECK(offset + bytes <= object.size());
  std::vector<T> items(bytes / sizeof(T));
  std::copy_n(object.data() + offset, bytes, reinterpret_cast<char*>(items.data()));
  return items;
}

// The bits to set in the 32-bit word at `place`, so that it refers to `target`.
uint32_t relocation_bits(uint32_t type, int64_t target, int64_t place) {
  const auto low_12 = [&](int scale) {
    return static_cast<uint32_t>((target & 0xfff) >> scale) << 10;
  };
  switch (type) {
    case R_X86_64_PC32:
    case R_X86_64_PLT32:
      return static_cast<uint32_t>(target - place);
    case R_AARCH64_ADR_PREL_PG_HI21: {
      const auto pages = static_cast<uint32_t>((target >> 12) - (place >> 12));
      return ((pages & 3) << 29) | (((pages >> 2) & 0x7ffff) << 5);
    }
    case R_AARCH64_ADD_ABS_LO12_NC:
    case R_AARCH64_LDST8_ABS_LO12_NC:
      return low_12(0);
    case R_AARCH64_LDST16_ABS_LO12_NC:
      return low_12(1);
    case R_AARCH64_LDST32_ABS_LO12_NC:
      return low_12(2);
    case R_AARCH64_LDST64_ABS_LO12_NC:
      return low_12(3);
    case R_AARCH64_LDST128_ABS_LO12_NC:
      return low_12(4);
    default:
      throw InternalError("a kernel needs relocation " + std::to_string(type));
  }
}

}  // namespace

int64_t link_object(std::string_view object, std::vector<std::byte>& blob) {
  const auto header = read_array<Elf64_Ehdr>(object, 0, sizeof(Elf64_Ehdr)).front();
  const auto sections =
      read_array<Elf64_Shdr>(object, header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr));

  int64_t entry = kNotLoaded;
  std::vector<int64_t> starts(sections.size(), kNotLoaded);
  for (size_t i = 0; i < sections.size(); ++i) {
    const Elf64_Shdr& section = sections[i];
    if ((section.sh_flags & SHF_ALLOC) == 0 || section.sh_size == 0) continue;
    ONNXC_CHECK((section.sh_flags & SHF_WRITE) == 0 && section.sh_addralign <= kCodeAlignment);
    starts[i] = round_up(std::ssize(blob), kCodeAlignment);
    if ((section.sh_flags & SHF_EXECINSTR) != 0) entry = starts[i];
    const auto contents = read_array<std::byte>(object, section.sh_offset, section.sh_size);
    blob.resize(starts[i]);
    blob.insert(blob.end(), contents.begin(), contents.end());
  }

  for (const Elf64_Shdr& section : sections) {
    if (section.sh_type != SHT_RELA || starts.at(section.sh_info) == kNotLoaded) continue;
    const Elf64_Shdr& table = sections.at(section.sh_link);
    const auto symbols = read_array<Elf64_Sym>(object, table.sh_offset, table.sh_size);
    for (const auto& relocation :
         read_array<Elf64_Rela>(object, section.sh_offset, section.sh_size)) {
      const Elf64_Sym& symbol = symbols.at(ELF64_R_SYM(relocation.r_info));
      if (starts.at(symbol.st_shndx) == kNotLoaded) {
        const char* name = object.data() + sections.at(table.sh_link).sh_offset + symbol.st_name;
        throw InternalError(std::string("a kernel refers to the outside symbol ") + name);
      }
      const int64_t target =
          starts[symbol.st_shndx] + static_cast<int64_t>(symbol.st_value) + relocation.r_addend;
      const int64_t place = starts[section.sh_info] + static_cast<int64_t>(relocation.r_offset);
      uint32_t word = 0;
      std::memcpy(&word, &blob.at(place), sizeof(word));
      word |= relocation_bits(ELF64_R_TYPE(relocation.r_info), target, place);
      std::memcpy(&blob.at(place), &word, sizeof(word));
    }
  }
  ONNXC_CHECK(entry != kNotLoaded);
  return entry;
}

}  // namespace onnxc::codegen

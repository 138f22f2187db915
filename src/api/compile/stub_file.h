// A copy of the runtime stub, and the two changes to its ELF tables that make it a model's library.
#pragma once

#include <elf.h>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "base/target/target.h"

namespace onnxc::api {

// The stub for this architecture lies inside onnxc, so that no file can be missing or mismatched.
std::string_view built_in_stub();

// Its functions throw Kind::BadArgument if the file is no stub.
class StubFile {
 public:
  static constexpr int64_t kPageBytes = int64_t{64} << 10;  // The largest that Linux uses.

  StubFile(std::string_view bytes, std::string name);

  Architecture architecture() const;
  std::span<const std::byte> bytes() const { return std::as_bytes(std::span(bytes_)); }

  // Renames the symbols that have room for it.
  void set_tag(std::string_view tag);
  // Makes the last two segments stand for so many bytes, which are to follow `bytes()` in the file.
  // The first number is a multiple of kPageBytes.
  void expect_contents(int64_t contents_bytes, int64_t code_bytes);

 private:
  void require(bool holds) const;
  template <class T>
  std::span<T> table(uint64_t offset, uint64_t count);
  char* text(const Elf64_Shdr& strings, uint64_t offset);
  Elf64_Shdr& section(std::string_view name);
  Elf64_Phdr& segment_of(const Elf64_Shdr& held);

  std::string bytes_;
  std::string name_;
  Elf64_Ehdr header_ = {};
};

}  // namespace onnxc::api

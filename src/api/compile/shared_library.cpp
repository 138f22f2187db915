// AOT: writes a program as one shared library. See docs/shared-library.md.
//
// Nothing is linked here. The runtime stub, a library with no program, is linked when
// onnxc is built; the program is appended to a copy of it, as the contents of its last segment.
#include <elf.h>
#include <fmt/core.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "api/compile/save.h"
#include "api/stub/stub_layout.h"
#include "base/support/checked.h"
#include "base/support/text.h"
#include "base/target/target.h"
#include "onnxc/onnxc.h"
#include "runtime/format/oxc_file.h"

// The stub for this architecture lies inside onnxc, so that no file can be missing or mismatched.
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

// A copy of the runtime stub, and the two changes to its ELF tables that make it a model's library.
// Its functions throw Kind::BadArgument if the file is no stub.
class StubFile {
 public:
  static constexpr int64_t kPageBytes = int64_t{64} << 10;  // The largest that Linux uses.

  StubFile(std::string_view bytes, std::string name) : bytes_(bytes), name_(std::move(name)) {
    header_ = table<Elf64_Ehdr>(0, 1).front();
    require(bytes.starts_with(ELFMAG) && header_.e_ident[EI_CLASS] == ELFCLASS64 &&
            header_.e_shstrndx < header_.e_shnum &&
            (header_.e_machine == EM_X86_64 || header_.e_machine == EM_AARCH64));
    require(section(ONNXC_STUB_SECTION).sh_size < kPageBytes);
  }

  Architecture architecture() const {
    return header_.e_machine == EM_AARCH64 ? Architecture::Arm : Architecture::X86;
  }

  std::span<const std::byte> bytes() const { return std::as_bytes(std::span(bytes_)); }

  // Renames the symbols that have room for it.
  void set_tag(std::string_view tag) {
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

  // Makes the last two segments stand for so many bytes, which are to follow `bytes()` in the file.
  // The first number is a multiple of kPageBytes.
  void expect_contents(int64_t contents_bytes, int64_t code_bytes) {
    bytes_.resize(round_up(std::ssize(bytes_), kPageBytes));
    Elf64_Shdr& contents = section(ONNXC_STUB_SECTION);
    Elf64_Shdr& code = section(ONNXC_STUB_CODE_SECTION);
    Elf64_Phdr& contents_segment = segment_of(contents);
    Elf64_Phdr& code_segment = segment_of(code);
    const auto place = [&](Elf64_Shdr& part, Elf64_Phdr& segment, int64_t start, int64_t count) {
      part.sh_addr = segment.p_vaddr = segment.p_paddr = contents.sh_addr + start;
      part.sh_offset = segment.p_offset = bytes_.size() + start;
      part.sh_size = segment.p_filesz = segment.p_memsz = count;
    };
    place(contents, contents_segment, 0, contents_bytes);
    place(code, code_segment, contents_bytes, code_bytes);
  }

 private:
  void require(bool holds) const {
    if (holds) return;
    throw Error({.kind = Kind::BadArgument,
                 .message = fmt::format("'{}' is not an empty runtime stub of onnxc", name_),
                 .expected = "the onnxc_shell.so that a build of this version's runtime makes"});
  }

  template <class T>
  std::span<T> table(uint64_t offset, uint64_t count) {
    require(offset % alignof(T) == 0 && offset <= bytes_.size() &&
            count <= (bytes_.size() - offset) / sizeof(T));
    return {reinterpret_cast<T*>(bytes_.data() + offset), count};
  }

  // It ends with a zero at the latest where `bytes_` does.
  char* text(const Elf64_Shdr& strings, uint64_t offset) {
    require(offset < strings.sh_size);
    return &table<char>(strings.sh_offset, strings.sh_size)[offset];
  }

  Elf64_Shdr& section(std::string_view name) {
    const auto sections = table<Elf64_Shdr>(header_.e_shoff, header_.e_shnum);
    const auto found = std::find_if(sections.begin(), sections.end(), [&](const Elf64_Shdr& each) {
      return text(sections[header_.e_shstrndx], each.sh_name) == name;
    });
    require(found != sections.end());
    return *found;
  }

  Elf64_Phdr& segment_of(const Elf64_Shdr& part) {
    const auto segments = table<Elf64_Phdr>(header_.e_phoff, header_.e_phnum);
    const auto found = std::find_if(segments.begin(), segments.end(), [&](const Elf64_Phdr& each) {
      return each.p_type == PT_LOAD && each.p_vaddr == part.sh_addr;
    });
    require(found != segments.end() && found->p_vaddr % kPageBytes == 0);
    return *found;
  }

  std::string bytes_;
  std::string name_;
  Elf64_Ehdr header_ = {};
};

using Json = nlohmann::ordered_json;

std::string mlir_name(DType dtype) {
  if (dtype == DType::Bool) return "i1";
  std::string name(name_of(dtype));
  return name.starts_with('u') ? name.insert(1, "i") : name;
}

std::string text_of(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

// How onnx-mlir's interface describes ports: [{"type": "f32", "dims": [-1, 3], "name": "x"}].
// "dims" is null where the rank is unknown.
std::string signature_json(std::span<const plan::Port> ports) {
  Json list = Json::array();
  for (const plan::Port& port : ports) {
    list.push_back({{"type", port.containers.empty() ? mlir_name(port.dtype) : port.declared},
                    {"dims", port.ranked ? Json(port.extents) : Json()},
                    {"name", port.name}});
  }
  return text_of(list);
}

std::string compilation_json(const plan::Plan& plan) {
  Json counts = Json::object();
  for (const plan::Node& node : plan.nodes)
    counts[node.source.op_type] = counts.value(node.source.op_type, 0) + 1;
  return text_of({{"compiler_version", std::string("onnxc ") + onnxc_version()},
                  {"compile_options", plan.target.empty() ? "-O0" : "--target " + plan.target},
                  {"op_stats", counts}});
}

constexpr std::string_view kNoTag = "NONE";
constexpr size_t kLongestTag = sizeof(ONNXC_STUB_TAG) - 1;

bool suits_a_tag(char c) {
  return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || c == '_' || c == '.' || c == '-';
}

void check_tag(const std::string& tag) {
  if (tag == kNoTag || (!tag.empty() && tag.size() <= kLongestTag &&
                        std::all_of(tag.begin(), tag.end(), suits_a_tag)))
    return;
  throw Error({.kind = Kind::BadArgument,
               .message = fmt::format("'{}' cannot be a tag", tag),
               .expected = fmt::format("1 to {} of 0-9 a-z _ . -, or {}", kLongestTag, kNoTag)});
}

std::string tag_from(const std::string& path) {
  std::string tag = lower_case(std::filesystem::path(path).stem().native()).substr(0, kLongestTag);
  std::replace_if(tag.begin(), tag.end(), [](char c) { return !suits_a_tag(c); }, '_');
  return tag;
}

StubFile open_stub(const LibraryOptions& options, const std::string& target_name) {
  StubFile stub = options.stub_path.empty()
                      ? StubFile({kOnnxcStubBegin, kOnnxcStubEnd}, "onnxc's own runtime stub")
                      : StubFile(MappedFile::open(options.stub_path)->text(), options.stub_path);
  const std::optional<Target> target = named_target(target_name);
  // A GPU's program has no native code, and so suits any stub.
  if (!target || target->gpu || target->architecture == stub.architecture()) return stub;
  throw Error({.kind = Kind::BadArgument,
               .message = fmt::format("the runtime that would go into the library is for another "
                                      "architecture than the target, {}",
                                      target_name),
               .advice = "Cross-build onnxc's runtime, and give its onnxc_shell.so with --shell."});
}

int64_t code_offset(int64_t front_bytes, int64_t program_bytes) {
  return round_up(front_bytes + program_bytes, StubFile::kPageBytes);
}

// All that comes before the program.
std::string front_matter(const plan::Plan& plan, const std::string& tag, int64_t program_bytes) {
  StubContents contents;
  std::string bytes(sizeof(contents), '\0');
  const auto add = [&bytes](uint64_t& offset, const std::string& text) {
    offset = bytes.size();
    bytes.append(text.c_str(), text.size() + 1);
  };
  add(contents.tagged_entry, tag == kNoTag ? "" : "run_main_graph_" + tag);
  add(contents.input_signature, signature_json(plan.inputs));
  add(contents.output_signature, signature_json(plan.outputs));
  add(contents.compilation_info, compilation_json(plan));
  bytes.resize(round_up(std::ssize(bytes), StubFile::kPageBytes));
  contents.program = bytes.size();
  contents.program_bytes = program_bytes;
  contents.code = code_offset(std::ssize(bytes), program_bytes);
  std::memcpy(bytes.data(), &contents, sizeof(contents));
  return bytes;
}

}  // namespace

void check_library_options(const LibraryOptions& options, const std::string& target_name) {
  if (options.tag) check_tag(*options.tag);
  open_stub(options, target_name);
}

void write_shared_library(const runtime::Executable& executable, const std::string& path,
                          const LibraryOptions& options) {
  try {
    const std::string tag = options.tag.value_or(tag_from(path));
    check_tag(tag);
    StubFile stub = open_stub(options, executable.plan.target);
    const int64_t size = runtime::program_bytes(executable);
    const std::string front = front_matter(executable.plan, tag, size);
    const int64_t code_start = code_offset(std::ssize(front), size);
    std::vector<std::byte> code = executable.code;
    if (code.empty()) code.resize(1);  // A loader refuses an empty segment.
    stub.set_tag(tag);
    stub.expect_contents(code_start, std::ssize(code));

    AtomicFile file(path);
    file.write(stub.bytes());
    file.write(std::as_bytes(std::span(front)));
    runtime::write_program(executable, file);
    file.write(std::vector<std::byte>(code_start - std::ssize(front) - size));
    file.write(code);
    file.commit();
  } catch (Error& error) {
    error.locate(Stage::Write);
    throw;
  }
}

}  // namespace onnxc::api

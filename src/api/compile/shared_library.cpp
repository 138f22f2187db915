#include "api/compile/shared_library.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <filesystem>

#include "api/compile/built_in_shell.h"
#include "api/compile/shell_file.h"
#include "api/compile/signatures.h"
#include "base/support/checked.h"
#include "base/support/text.h"
#include "runtime/format/oxc_file.h"
#include "runtime/format/shell_layout.h"

namespace onnxc::api {
namespace {

constexpr std::string_view kNoTag = "NONE";
constexpr size_t kLongestTag = sizeof(ONNXC_SHELL_TAG) - 1;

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

ShellFile open_shell(const LibraryOptions& options, const std::string& target_name) {
  ShellFile shell =
      options.shell_path.empty()
          ? ShellFile(built_in_shell(), "onnxc's own shell")
          : ShellFile(MappedFile::open(options.shell_path)->text(), options.shell_path);
  const std::optional<Target> target = named_target(target_name);
  if (!target || target->architecture == shell.architecture()) return shell;
  throw Error({.kind = Kind::BadArgument,
               .message = fmt::format("the runtime that would go into the library is for another "
                                      "architecture than the target, {}",
                                      target_name),
               .advice = "Cross-build onnxc's runtime, and give its onnxc_shell.so with --shell."});
}

int64_t code_offset(int64_t front_bytes, int64_t program_bytes) {
  return round_up(front_bytes + program_bytes, ShellFile::kPageBytes);
}

// All that comes before the program.
std::string front_matter(const plan::Plan& plan, const std::string& tag, int64_t program_bytes) {
  runtime::ShellContents contents;
  std::string bytes(sizeof(contents), '\0');
  const auto add = [&bytes](uint64_t& offset, const std::string& text) {
    offset = bytes.size();
    bytes.append(text.c_str(), text.size() + 1);
  };
  add(contents.tagged_entry, tag == kNoTag ? "" : "run_main_graph_" + tag);
  add(contents.input_signature, signature_json(plan.inputs));
  add(contents.output_signature, signature_json(plan.outputs));
  add(contents.compilation_info, compilation_json(plan));
  bytes.resize(round_up(std::ssize(bytes), ShellFile::kPageBytes));
  contents.program = bytes.size();
  contents.program_bytes = program_bytes;
  contents.code = code_offset(std::ssize(bytes), program_bytes);
  std::memcpy(bytes.data(), &contents, sizeof(contents));
  return bytes;
}

}  // namespace

void check_library_options(const LibraryOptions& options, const std::string& target_name) {
  if (options.tag) check_tag(*options.tag);
  open_shell(options, target_name);
}

void write_shared_library(const runtime::Executable& executable, const std::string& path,
                          const LibraryOptions& options) {
  try {
    const std::string tag = options.tag.value_or(tag_from(path));
    check_tag(tag);
    ShellFile shell = open_shell(options, executable.plan.target);
    const int64_t size = runtime::program_bytes(executable);
    const std::string front = front_matter(executable.plan, tag, size);
    const int64_t code_start = code_offset(std::ssize(front), size);
    std::vector<std::byte> code = executable.code;
    if (code.empty()) code.resize(1);  // A loader refuses an empty segment.
    shell.set_tag(tag);
    shell.expect_contents(code_start, std::ssize(code));

    AtomicFile file(path);
    file.write(shell.bytes());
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

#include "api/compile/shared_library.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "api/compile/stub_file.h"
#include "api/stub/stub_layout.h"
#include "base/support/checked.h"
#include "base/support/text.h"
#include "onnxc/onnxc.h"
#include "runtime/format/oxc_file.h"

namespace onnxc::api {
namespace {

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
                      ? StubFile(built_in_stub(), "onnxc's own runtime stub")
                      : StubFile(MappedFile::open(options.stub_path)->text(), options.stub_path);
  const std::optional<Target> target = named_target(target_name);
  if (!target || target->architecture == stub.architecture()) return stub;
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

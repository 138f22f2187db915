#include "api/compile/save.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "api/session/session.h"
#include "base/support/file.h"
#include "base/support/fp_mode_and_stack.h"

namespace onnxc::api {
namespace {

using Bytes = std::span<const std::byte>;

[[noreturn]] void refuse(const std::string& path, std::string_view cause) {
  throw Error({.kind = Kind::BadArgument,
               .message = fmt::format("cannot write '{}': {}", path, cause),
               .stage = Stage::Write});
}

// `owner` keeps the weights alive.
runtime::Executable executable_of(plan::Plan plan, Bytes code, Bytes weights,
                                  const std::shared_ptr<const void>& owner) {
  constexpr size_t kPieceBytes = size_t{16} << 20;
  runtime::Executable executable = {std::move(plan), {code.begin(), code.end()}};
  for (size_t at = 0; at < weights.size(); at += kPieceBytes) {
    const Bytes piece = weights.subspan(at, std::min(kPieceBytes, weights.size() - at));
    executable.weights.push_back(
        {static_cast<int64_t>(at), std::ssize(piece), [piece, owner](std::span<std::byte> to) {
           std::copy(piece.begin(), piece.end(), to.begin());
         }});
  }
  return executable;
}

}  // namespace

bool is_library(const std::string& path, const LibraryOptions& options) {
  return options.is_wanted.value_or(path.ends_with(".so"));
}

void refuse_model_name(const std::string& path) {
  if (is_named_onnx(path)) refuse(path, "only ONNX models may be named .onnx");
}

void refuse_to_overwrite(const onnx::ModelFiles& source, const std::string& path) {
  if (is_same_file(source.path, path)) refuse(path, "that would overwrite the model");
  for (const std::string& data : source.data_paths)
    if (is_same_file(data, path)) refuse(path, "that would overwrite the model's external data");
}

void save(const runtime::Executable& executable, const std::string& path,
          const LibraryOptions& options) {
  refuse_model_name(path);
  is_library(path, options) ? write_shared_library(executable, path, options)
                            : runtime::write_program(executable, path);
}

void save(const std::shared_ptr<const runtime::Program>& program, const std::string& path,
          const LibraryOptions& options) {
  with_fp_mode_and_stack([&] {
    program->check_mapped_weights();
    save(executable_of(program->plan(), program->code(), program->weights(), program), path,
         options);
  });
}

void save(runtime::ProgramFile file, const std::string& path, const LibraryOptions& options) {
  save(executable_of(std::move(file.plan), file.code, file.weights, file.contents), path, options);
}

}  // namespace onnxc::api

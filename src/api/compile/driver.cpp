#include "api/compile/driver.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "api/compile/cache.h"
#include "api/compile/compile_files.h"
#include "api/compile/shared_library.h"
#include "base/support/file.h"
#include "base/support/fp_mode_and_stack.h"
#include "base/support/interruption.h"
#include "base/support/text.h"
#include "runtime/exec/program.h"
#include "runtime/format/oxc_file.h"

namespace onnxc::api {
namespace {

[[noreturn]] void refuse_path(const std::string& path, std::string_view cause) {
  throw Error({.kind = Kind::BadArgument,
               .message = fmt::format("cannot write '{}': {}", path, cause),
               .stage = Stage::Write});
}

void check_name(const std::string& path) {
  if (lower_case(path).ends_with(".onnx")) refuse_path(path, "only ONNX models may be named .onnx");
}

void write(const runtime::Executable& executable, const std::string& path,
           const LibraryOptions& options) {
  path.ends_with(".so") ? write_shared_library(executable, path, options)
                        : runtime::write_program(executable, path);
}

}  // namespace

std::shared_ptr<const runtime::Program> compile_and_load(
    const onnx::ModelFiles& source, const Options& options,
    std::function<void(std::string_view)> warn) {
  const Deadline deadline(options.run.timeout);
  CacheOptions cache =
      options.cache ? cache_options_from_environment(std::move(warn)) : CacheOptions();
  cache.map = options.run.map;
  return with_fp_mode_and_stack(
      [&] { return load_or_compile(source, options.compile, cache).program; });
}

void compile_to_file(const onnx::ModelFiles& source, const Options& options,
                     const std::string& path) {
  check_name(path);
  const auto is_path = [&](const std::string& other) { return is_same_file(other, path); };
  if (is_path(source.path)) refuse_path(path, "it is the model");
  if (std::any_of(source.data_paths.begin(), source.data_paths.end(), is_path))
    refuse_path(path, "it holds the model's external data");
  const Deadline deadline(options.run.timeout);
  with_fp_mode_and_stack(
      [&] { write(compile_files(source, options.compile), path, options.library); });
}

void save(const std::shared_ptr<const runtime::Program>& program, const std::string& path,
          const LibraryOptions& options) {
  check_name(path);
  with_fp_mode_and_stack([&] {
    program->check_mapped_weights();
    write(image_of(program->plan(), program->code(), program->weights(), program), path, options);
  });
}

runtime::Executable image_of(plan::Plan plan, std::span<const std::byte> code,
                             std::span<const std::byte> weights,
                             const std::shared_ptr<const void>& owner) {
  constexpr size_t kPieceBytes = size_t{16} << 20;
  runtime::Executable executable = {std::move(plan), {code.begin(), code.end()}};
  for (size_t at = 0; at < weights.size(); at += kPieceBytes) {
    const auto piece = weights.subspan(at, std::min(kPieceBytes, weights.size() - at));
    executable.weights.push_back(
        {static_cast<int64_t>(at), std::ssize(piece), [piece, owner](std::span<std::byte> to) {
           std::copy(piece.begin(), piece.end(), to.begin());
         }});
  }
  return executable;
}

}  // namespace onnxc::api

#include "api/compile/cache.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "api/compile/cache_folder.h"
#include "api/compile/cache_key.h"
#include "api/compile/compile_files.h"
#include "base/support/checked.h"
#include "base/support/text.h"
#include "frontend/deferred/fallback.h"
#include "frontend/onnx/watched_files.h"
#include "runtime/format/oxc_file.h"

namespace onnxc::api {
namespace {

using Bytes = std::span<const std::byte>;

template <class T>
Bytes bytes_of(const T& value) {
  return std::as_bytes(std::span(&value, 1));
}

std::string variable(const char* name) {
  const char* value = ::secure_getenv(name);
  return value == nullptr ? "" : value;
}

std::string default_folder() {
  if (const std::string xdg = variable("XDG_CACHE_HOME"); xdg.starts_with('/'))
    return xdg + "/onnxc";
  const std::string home = variable("HOME");
  return home.starts_with('/') ? home + "/.cache/onnxc" : "";
}

void report(const CompileOptions& options, std::string_view stage) {
  if (options.progress) options.progress(stage);
}

std::shared_ptr<const runtime::Program> load_image(runtime::Executable executable,
                                                   const CompileOptions& options) {
  report(options, "packing weights");
  return runtime::Program::load(std::move(executable), frontend::evaluator_fallback());
}

// A program file, and then a digest of its checksum and the key, so that none passes for another.
class Entry {
 public:
  Entry(const CacheFolder& folder, Hasher& hasher, const Digest& key)
      : folder_(folder), hasher_(hasher), key_(key), name_(to_hex(key) + ".oxc") {}

  // Null if it is absent or damaged.
  std::shared_ptr<const runtime::Program> load(bool map) const {
    const std::shared_ptr<const MappedFile> file = folder_.open(name_, map);
    if (!file) return nullptr;
    try {
      runtime::ProgramFile program = runtime::read_program(file);
      if (!std::ranges::equal(file->bytes().last(sizeof(Digest)), bytes_of(seal(program.checksum))))
        return nullptr;
      return runtime::Program::load(std::move(program), frontend::evaluator_fallback());
    } catch (const Error&) {
      return nullptr;  // Compiling meets the same fault, and says more about it.
    }
  }

  void store(Bytes head, Bytes weights) const {
    const uint64_t checksum = runtime::program_checksum(head, weights);
    folder_.store(name_, {head, weights, bytes_of(checksum), bytes_of(seal(checksum))});
  }

 private:
  Digest seal(uint64_t checksum) const {
    return hasher_.digest({bytes_of(key_), bytes_of(checksum)});
  }

  const CacheFolder& folder_;
  Hasher& hasher_;
  Digest key_;
  std::string name_;
};

}  // namespace

CacheOptions cache_options_from_environment(std::function<void(std::string_view)> warn) {
  CacheOptions options{.folder = variable("ONNXC_CACHE_DIR"), .warn = std::move(warn)};
  if (options.folder.empty()) options.folder = default_folder();
  if (const std::string limit = variable("ONNXC_CACHE_MAX_MB"); !limit.empty()) {
    const int64_t megabytes = parse_number<int64_t>(limit).value_or(-1);
    if (megabytes >= 0) {
      options.max_bytes = saturating_multiply(megabytes, int64_t{1} << 20);
    } else if (options.warn) {
      options.warn(fmt::format(
          "ONNXC_CACHE_MAX_MB is ignored: '{}' is not a whole number from 0 up", limit));
    }
  }
  return options;
}

CachedProgram load_or_compile(const onnx::ModelFiles& source, const CompileOptions& options,
                              const CacheOptions& cache) {
  const std::optional<std::string> recipe = describe_compile(options);
  const std::unique_ptr<CacheFolder> folder = recipe ? CacheFolder::open(cache) : nullptr;
  if (!folder) return {load_image(compile_files(source, options), options)};

  Hasher hasher(folder->secret());
  const auto take_key = [&] {
    return onnx::while_intact(source.files, [&] { return cache_key(hasher, *recipe, source); });
  };
  const Digest key = take_key();
  const Entry entry(*folder, hasher, key);
  if (std::shared_ptr<const runtime::Program> program = entry.load(cache.map))
    return {std::move(program), true};

  runtime::Executable executable = compile_files(source, options);
  const std::vector<std::byte> head = runtime::program_head(executable);
  std::shared_ptr<const runtime::Program> program = load_image(std::move(executable), options);
  report(options, "writing to the cache");
  // A file's time does not show every write, and the caller's memory has none.
  if (take_key() != key) onnx::fail_as_changed(source.path.empty() ? "the model" : source.path);
  entry.store(head, program->weights());
  return {std::move(program)};
}

}  // namespace onnxc::api

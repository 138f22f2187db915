#include "api/compile/cache.h"

#include <algorithm>
#include <utility>

#include "api/compile/cache_key.h"
#include "api/session/session.h"
#include "frontend/onnx/watched_files.h"
#include "runtime/format/oxc_file.h"

namespace onnxc::api {
namespace {

using Bytes = std::span<const std::byte>;

template <class T>
Bytes bytes_of(const T& value) {
  return std::as_bytes(std::span(&value, 1));
}

void report(const Options& options, std::string_view stage) {
  if (options.compile.progress) options.compile.progress(stage);
}

std::shared_ptr<const runtime::Program> pack_and_load(runtime::Executable executable,
                                                      const Options& options) {
  report(options, "packing weights");
  return load_program(std::move(executable));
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
      return load_program(std::move(program));
    } catch (const Error&) {
      return nullptr;  // Compiling meets the same error, and says more about it.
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

CachedProgram load_or_compile(const onnx::ModelFiles& source, const Options& options,
                              const Warn& warn,
                              const std::function<runtime::Executable()>& compile) {
  // A model that comes without its files has nothing to be told from others by.
  const bool uses_cache = options.cache && !source.files.empty();
  const std::optional<std::string> description =
      uses_cache ? describe_compile(options) : std::nullopt;
  const std::unique_ptr<CacheFolder> folder = description ? CacheFolder::open(warn) : nullptr;
  if (!folder) return {pack_and_load(compile(), options)};

  Hasher hasher(folder->secret());
  const auto take_key = [&] {
    return onnx::while_intact(source.files,
                              [&] { return cache_key(hasher, *description, source); });
  };
  const Digest key = take_key();
  const Entry entry(*folder, hasher, key);
  if (std::shared_ptr<const runtime::Program> program = entry.load(options.run.map))
    return {std::move(program), true};

  runtime::Executable executable = compile();
  const std::vector<std::byte> head = runtime::program_head(executable);
  std::shared_ptr<const runtime::Program> program = pack_and_load(std::move(executable), options);
  report(options, "writing to the cache");
  // A file's time does not show every write, and the caller's memory has none.
  if (take_key() != key) onnx::fail_as_changed(source.path.empty() ? "the model" : source.path);
  entry.store(head, program->weights());
  return {std::move(program)};
}

}  // namespace onnxc::api

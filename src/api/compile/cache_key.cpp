#include "api/compile/cache_key.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <link.h>
#include <unistd.h>
#include <xxhash.h>
#if defined(__x86_64__) && __has_include(<xxh_x86dispatch.h>)
#include <xxh_x86dispatch.h>  // The same hashes, on the CPU's widest vectors.
#endif

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <random>
#include <string_view>
#include <utility>

#include "api/compile/precision_file.h"
#include "base/support/checked.h"
#include "base/support/thread_pool.h"
#include "frontend/onnx/watched_files.h"
#include "runtime/format/backend.h"

namespace onnxc::api {
namespace {

std::string_view build_id_in(std::string_view notes, int64_t alignment) {
  ElfW(Nhdr) note;
  while (notes.size() >= sizeof(note)) {
    std::memcpy(&note, notes.data(), sizeof(note));
    const size_t value = round_up(sizeof(note) + note.n_namesz, alignment);
    if (value + note.n_descsz > notes.size()) break;
    if (note.n_type == NT_GNU_BUILD_ID && notes.substr(sizeof(note)).starts_with(ELF_NOTE_GNU))
      return notes.substr(value, note.n_descsz);
    notes.remove_prefix(std::min<size_t>(round_up(value + note.n_descsz, alignment), notes.size()));
  }
  return {};
}

// The linker's digests of the object that holds this code, and of a shared LLVM. Empty for an
// object that has none.
std::vector<std::string> build_ids() {
  const auto visit = [](dl_phdr_info* object, size_t, void* ids) {
    const auto here = reinterpret_cast<uintptr_t>(&build_id_in);
    bool counts = std::string_view(object->dlpi_name).find("libLLVM") != std::string_view::npos;
    std::string_view id;
    for (const ElfW(Phdr) & segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
      const uintptr_t start = object->dlpi_addr + segment.p_vaddr;
      if (segment.p_type == PT_LOAD && here - start < segment.p_memsz) counts = true;
      if (segment.p_type != PT_NOTE || !id.empty()) continue;
      // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as numbers.
      const std::string_view notes(reinterpret_cast<const char*>(start), segment.p_memsz);
      id = build_id_in(notes, segment.p_align == 8 ? 8 : 4);
    }
    if (counts) static_cast<std::vector<std::string>*>(ids)->emplace_back(id);
    return 0;
  };
  std::vector<std::string> ids;
  dl_iterate_phdr(visit, &ids);
  return ids;
}

using Bytes = std::span<const std::byte>;

Digest hash(Bytes bytes, const Secret& secret) {
  const XXH128_hash_t sum =
      XXH3_128bits_withSecret(bytes.data(), bytes.size(), secret.data(), secret.size());
  return {sum.low64, sum.high64};
}

// With its length, so that different lists of texts never give the same one.
void append(std::string& description, std::span<const std::string> texts) {
  for (const std::string& text : texts) description += fmt::format("{}:{}", text.size(), text);
  description += ';';
}

// The binding takes the struct apart, so that a field that is added cannot be forgotten here.
void append(std::string& description, const std::optional<Target>& target) {
  if (target) {
    const auto& [name, architecture, features, vector_bytes, registers, l1_bytes, l2_bytes,
                 integer_dot, multiplies_pairs, bf16_dot, matrix_unit, gpu] = *target;
    description +=
        fmt::format("{} {} {} {} {} {} {} {} {} {} ", name, static_cast<int>(architecture),
                    vector_bytes, registers, l1_bytes, l2_bytes, static_cast<int>(integer_dot),
                    multiplies_pairs, bf16_dot, static_cast<int>(matrix_unit));
    append(description, features);
    static_assert(sizeof(Gpu) == 48, "a new field belongs in the key");
    if (gpu)
      description += fmt::format(
          "{} {} {} {} {} {} {} {} {}", gpu->capability, gpu->multiprocessors,
          gpu->shared_bytes_per_block, gpu->shared_bytes_per_multiprocessor,
          gpu->threads_per_multiprocessor, gpu->threads_per_block,
          gpu->registers_per_multiprocessor, gpu->registers_per_thread, gpu->tf32_speedup);
  }
  description += ';';
}

// The kernel answers with an error where the process would get SIGBUS.
bool ends_are_readable(const std::vector<Bytes>& parts) {
  std::array<int, 2> pipe = {};
  if (::pipe2(pipe.data(), O_CLOEXEC) != 0) return false;
  const bool readable = std::all_of(parts.begin(), parts.end(), [&](const auto& part) {
    std::byte last = {};
    return part.empty() ||
           (::write(pipe[1], &part.back(), 1) == 1 && ::read(pipe[0], &last, 1) == 1);
  });
  for (const int end : pipe) ::close(end);
  return readable;
}

}  // namespace

Digest digest(const Secret& secret, const std::vector<Bytes>& parts) {
  constexpr size_t kBlockBytes = size_t{4} << 20;
  std::vector<Digest> sums;  // For each part, its size and then its blocks' digests.
  std::vector<std::pair<Bytes, size_t>> blocks;
  for (const Bytes part : parts) {
    sums.push_back({part.size(), 0});
    for (size_t at = 0; at < part.size(); at += kBlockBytes) {
      blocks.emplace_back(part.subspan(at, std::min(kBlockBytes, part.size() - at)), sums.size());
      sums.emplace_back();
    }
  }
  const auto hash_block = [&](const auto& block) {
    sums[block.second] = hash(block.first, secret);
  };
  if (blocks.size() <= parts.size()) {  // Too little to start threads for.
    std::for_each(blocks.begin(), blocks.end(), hash_block);
  } else {
    ThreadPool pool(available_threads());
    share_out(pool, blocks, hash_block);
  }
  return hash(std::as_bytes(std::span(sums)), secret);
}

std::optional<std::string> describe_compile(const Options& options) {
  const std::vector<std::string> ids = build_ids();
  if (ids.empty() || std::count(ids.begin(), ids.end(), "") != 0) return std::nullopt;
  std::string description;
  append(description, ids);
  for (const Option& option : option_table()) {
    if (option.scope == Option::Scope::Debug && option.is_set_in(options)) return std::nullopt;
    if (option.scope == Option::Scope::Program) append(description, option.values_in(options));
  }

  // What the options' texts do not say.
  const CompileOptions& compile = options.compile;
  append(description, compile.target ? compile.target : host_target());
  append(description, compile.code_target);
  append(description, compile.import.overwritten_inputs);
  if (compile.precision_map) description += print_precision_map(*compile.precision_map);
  if (compile.offload.empty()) return description;
  // A new build of the back end may take other subgraphs.
  const std::string plugin = runtime::Backend::named(compile.offload).path();
  return fmt::format("{}{} {}", description,
                     std::filesystem::last_write_time(plugin).time_since_epoch().count(), plugin);
}

Digest cache_key(const Secret& secret, const std::string& description,
                 const onnx::ModelFiles& source) {
  std::vector<Bytes> parts = {std::as_bytes(std::span(description)),
                              std::as_bytes(std::span(source.file_of_location))};
  for (const std::shared_ptr<const MappedFile>& file : source.files) parts.push_back(file->bytes());
  return digest(secret, parts);
}

std::optional<Digest> fingerprint(const onnx::ModelFiles& source) {
  std::vector<Bytes> parts;
  for (const std::shared_ptr<const MappedFile>& file : source.files) parts.push_back(file->bytes());
  if (!onnx::are_intact(source.files) || !ends_are_readable(parts)) return {};
  Secret secret;
  std::mt19937 bits;  // NOLINT(bugprone-random-generator-seed): the same each time.
  for (std::byte& each : secret) each = static_cast<std::byte>(bits());
  const Digest sum = digest(secret, parts);
  return onnx::are_intact(source.files) ? std::optional(sum) : std::nullopt;
}

}  // namespace onnxc::api

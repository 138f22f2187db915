#include "runtime/format/backend.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include <cstring>
#include <filesystem>
#include <map>
#include <string_view>
#include <utility>

#include "base/support/posix.h"
#include "base/support/text.h"

namespace onnxc::runtime {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kFilePrefix = "libonnxc_backend_";
constexpr std::string_view kFileSuffix = ".so";
constexpr const char* kWhereToPutIt =
    "put its library beside onnxc's, or name its folder in ONNXC_BACKEND_PATH";

std::string file_of(const std::string& name) {
  return fmt::format("{}{}{}", kFilePrefix, name, kFileSuffix);
}

// The library that holds this code or, if a program does, that program.
fs::path own_file() {
  Dl_info info{};
  const bool found = dladdr(reinterpret_cast<const void*>(&own_file), &info) != 0;
  const bool is_library =
      found && fs::path(info.dli_fname).filename().native().find(".so") != std::string::npos;
  std::error_code ignored;
  return fs::canonical(is_library ? info.dli_fname : "/proc/self/exe", ignored);
}

std::vector<fs::path> default_folders() {
  std::vector<fs::path> folders;
  const std::string listed = environment_variable("ONNXC_BACKEND_PATH");
  for (const std::string_view folder : split(listed, ":")) folders.emplace_back(folder);
  const fs::path own = own_file().parent_path();
  if (!own.empty()) folders.push_back(own.filename() == "bin" ? own.parent_path() / "lib" : own);
  return folders;
}

// For each name, the first of the folders that has it.
std::map<std::string, std::string> backends_in(const std::vector<fs::path>& folders) {
  std::map<std::string, std::string> found;
  for (const fs::path& folder : folders) {
    std::error_code unreadable;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder, unreadable)) {
      const fs::path& file = entry.path();
      if (file.filename().native().starts_with(kFilePrefix) && file.extension() == kFileSuffix)
        found.emplace(file.stem().native().substr(kFilePrefix.size()), fs::absolute(folder));
    }
  }
  return found;
}

std::string names_of(const std::map<std::string, std::string>& backends) {
  std::string names;
  for (const auto& [name, folder] : backends) names += (names.empty() ? "" : ", ") + name;
  return names.empty() ? "none is installed" : "the known ones: " + names;
}

template <class Call>
std::optional<BackendFailure> failure_of(size_t value_count, const Call& call) {
  onnxc_backend_failure failure = {.value = plan::kNone};
  if (call(&failure) == 0) return std::nullopt;
  const bool names_value = failure.value >= 0 && std::cmp_less(failure.value, value_count);
  std::string message(failure.message, ::strnlen(failure.message, sizeof(failure.message)));
  return BackendFailure{names_value ? failure.value : plan::kNone,
                        message.empty() ? "it gave no reason" : std::move(message)};
}

}  // namespace

void BackendValues::add(const std::string& kind, DType dtype, std::span<const int32_t> operands) {
  values_.push_back({.kind = kind.c_str(),
                     .type = static_cast<onnxc_type>(dtype),
                     .operand_count = operands.size(),
                     .operands = operands.data()});
  lists_.emplace_back();
}

void BackendValues::set_sizes(size_t index, Extents shape, Extents parameters) {
  Lists& lists = lists_[index];
  lists.shape = std::move(shape);
  lists.parameters = std::move(parameters);
  onnxc_backend_value& value = values_[index];
  value.rank = lists.shape.size();
  value.shape = lists.shape.data();
  value.parameter_count = lists.parameters.size();
  value.parameters = lists.parameters.data();
}

void BackendValues::set_strides(size_t index, Extents strides) {
  strides.push_back(1);  // So that a scalar's are not null.
  lists_[index].strides = std::move(strides);
  values_[index].strides = lists_[index].strides.data();
}

Backend Backend::named(const std::string& name) {
  const auto backends = backends_in(default_folders());
  if (const auto found = backends.find(name); found != backends.end()) return {name, found->second};
  throw Error({.kind = Kind::BadArgument,
               .message = fmt::format("there is no back end '{}' ({})", name, names_of(backends)),
               .advice = kWhereToPutIt});
}

Backend Backend::needed_by(const plan::BackendRecord& record) {
  std::vector<fs::path> folders = default_folders();
  folders.emplace_back(record.folder);
  const auto backends = backends_in(folders);
  const auto found = backends.find(record.name);
  if (found == backends.end()) {
    throw Error({.kind = Kind::OutsideLibrary,
                 .message = fmt::format("the program needs the back end '{}', and {} is not found",
                                        record.name, file_of(record.name)),
                 .advice = kWhereToPutIt});
  }
  Backend backend(record.name, found->second);
  if (backend.record_.revision == record.revision) return backend;
  throw Error({.kind = Kind::OutsideLibrary,
               .message = fmt::format("the program needs another revision of the back end '{}'",
                                      record.name),
               .found = fmt::format("revision {} in {}", backend.record_.revision, backend.path()),
               .expected = fmt::format("revision {}", record.revision),
               .advice = "compile the model again"});
}

Backend::Backend(const std::string& name, const std::string& folder)
    : record_{.name = name, .folder = folder} {
  const auto unusable = [&](std::string_view cause) {
    return Error(Kind::OutsideLibrary,
                 fmt::format("the back end '{}' cannot be used: {}", name, cause));
  };
  void* library = dlopen(path().c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  void* entry = library != nullptr ? dlsym(library, "onnxc_get_backend") : nullptr;
  if (entry == nullptr) throw unusable(dlerror());
  table_ = reinterpret_cast<decltype(&onnxc_get_backend)>(entry)();
  if (table_ == nullptr) throw unusable("it does not support this machine");
  if (table_->interface_version != ONNXC_BACKEND_INTERFACE) {
    throw unusable(fmt::format("{} is built for version {} of the interface, and this is {}",
                               path(), table_->interface_version, +ONNXC_BACKEND_INTERFACE));
  }
  if (table_->decline == nullptr || table_->prepare == nullptr || table_->run == nullptr ||
      table_->release == nullptr)
    throw unusable("one of its functions is null");
  record_.revision = table_->revision;
}

std::string Backend::path() const { return fs::path(record_.folder) / file_of(record_.name); }

std::optional<std::string> Backend::why_declined(Values values, size_t index) const {
  const auto failure = failure_of(values.size(), [&](onnxc_backend_failure* filled) {
    return table_->decline(values.data(), index, filled);
  });
  return failure ? std::optional(failure->message) : std::nullopt;
}

std::optional<BackendFailure> Backend::prepare(Values values, Subgraph& subgraph) const {
  void* prepared = nullptr;
  auto failure = failure_of(values.size(), [&](onnxc_backend_failure* filled) {
    return table_->prepare(values.data(), values.size(), &prepared, filled);
  });
  if (!failure) subgraph.reset(prepared, table_->release);
  return failure;
}

std::optional<BackendFailure> Backend::run(const Subgraph& subgraph, Values values,
                                           onnxc_backend_host& host) const {
  return failure_of(values.size(), [&](onnxc_backend_failure* filled) {
    return table_->run(subgraph.get(), values.data(), values.size(), &host, filled);
  });
}

Error Backend::blame(const BackendFailure& failure, const plan::Plan& plan,
                     const plan::Offload& subgraph) const {
  Diagnostic diagnostic = {
      .kind = Kind::OutsideLibrary,
      .message = fmt::format("the back end '{}' failed: {}", record_.name, failure.message),
      .advice = "compile the model without --offload"};
  if (failure.value == plan::kNone) return Error(std::move(diagnostic));
  const plan::Offload::Value& value = subgraph.values[failure.value];
  diagnostic.message += fmt::format("\nin the {} made from", value.kind);
  for (const plan::NodeId node : value.nodes)
    diagnostic.message += fmt::format(" '{}'", plan.nodes[node].source.name);
  if (!value.nodes.empty()) diagnostic.node = plan.nodes[value.nodes.front()].source;
  return Error(std::move(diagnostic));
}

}  // namespace onnxc::runtime

#include "tools/suite/entries.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "base/support/diagnostic.h"
#include "base/support/text.h"
#include "tools/inputs/user_files.h"
#include "tools/suite/data_set.h"

namespace onnxc::tools::suite {
namespace {

namespace fs = std::filesystem;
using Form = Entry::Form;

constexpr const char* kManifestName = "manifest.json";

bool is_model(const fs::path& path) {
  return lower_case(path.extension().native()) == ".onnx" && !is_folder(path);
}

bool is_test_folder(const fs::path& folder) {
  const std::vector<std::string> models = models_in(folder);
  if (models.size() == 1 && fs::path(models.front()).filename() == "model.onnx") return true;
  // With no model, it is a test that has lost it.
  const auto has_numbered_sets = [&] { return is_folder(folder / "test_data_set_0"); };
  return models.empty() ? has_numbered_sets() : models.size() == 1 && !data_sets_in(folder).empty();
}

std::optional<Entry> entry_at(const fs::path& path, std::string name) {
  if (is_folder(path))
    return is_test_folder(path) ? std::optional(Entry{name, Form::Folder, path}) : std::nullopt;
  if (is_model(path)) return Entry{std::move(name), Form::Model, path};
  if (is_archive(path)) return Entry{std::move(name), Form::Archive, path};
  return std::nullopt;
}

std::string own_name(const fs::path& root) { return fs::weakly_canonical(root).filename(); }

class Search {
 public:
  std::vector<Entry> below(const fs::path& root) && {
    visit(root, "");
    return std::move(entries_);
  }

 private:
  void visit(const fs::path& folder, const std::string& prefix) {
    std::error_code ignored;
    const fs::path real = fs::canonical(folder, ignored);
    if (!open_.insert(real).second) return;  // A link leads back to it.
    const std::vector<std::string> taken =
        is_test_folder(folder) ? models_in(folder) : std::vector<std::string>();
    for (const fs::path& path : visible_in(folder)) {
      const std::string name = prefix + path.filename().native();
      const bool is_data = path.filename().native().starts_with("test_data_set_");
      if (path.filename() == kWorkFolderName || is_data ||
          (!taken.empty() && path == taken.front()))
        continue;
      if (std::optional<Entry> entry = entry_at(path, name)) entries_.push_back(std::move(*entry));
      if (is_folder(path)) visit(path, name + '/');
    }
    open_.erase(real);
  }

  std::vector<Entry> entries_;
  std::set<fs::path> open_;
};

std::vector<Entry> remote_entries(const fs::path& root) {
  if (!is_folder(root))
    return root.extension() == ".json" ? read_manifest(root) : std::vector<Entry>();
  // Other tools have files of that name too.
  const fs::path path = root / kManifestName;
  std::error_code absent;
  const bool is_ours =
      fs::exists(path, absent) && read_text_file(path).find("\"models\"") != std::string::npos;
  return is_ours ? read_manifest(path) : std::vector<Entry>();
}

std::string state_of_file(const fs::path& path) {
  struct stat status = {};
  if (::stat(path.c_str(), &status) != 0 || S_ISDIR(status.st_mode)) return "";
  return fmt::format("{} {} {}.{}\n", path.filename().native(), status.st_size,
                     status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
}

}  // namespace

bool is_archive(const std::string& path) {
  const std::string name = lower_case(path);
  return name.ends_with(".tar.gz") || name.ends_with(".tgz") || name.ends_with(".tar") ||
         name.ends_with(".zip");
}

std::vector<std::string> models_in(const std::string& folder) {
  std::vector<std::string> models;
  for (const fs::path& path : visible_in(folder)) {
    if (path.filename() == "model.onnx") return {path};
    if (is_model(path)) models.push_back(path);
  }
  return models;
}

std::vector<Entry> find_entries(const std::string& root) {
  if (std::error_code error; !fs::exists(root, error))
    throw Error(Kind::FileUnreadable, fmt::format("cannot read '{}': it does not exist", root));
  std::vector<Entry> entries = is_folder(root) ? Search().below(root) : std::vector<Entry>();
  if (std::optional<Entry> itself = entry_at(root, own_name(root)))
    entries.push_back(std::move(*itself));
  const std::vector<Entry> remote = remote_entries(root);
  entries.insert(entries.end(), remote.begin(), remote.end());
  std::sort(entries.begin(), entries.end(),
            [](const Entry& a, const Entry& b) { return a.name < b.name; });
  const auto twin =
      std::adjacent_find(entries.begin(), entries.end(),
                         [](const Entry& a, const Entry& b) { return a.name == b.name; });
  if (twin != entries.end())
    throw Error(Kind::BadArgument, fmt::format("two models are named '{}'", twin->name));
  return entries;
}

std::optional<Entry> find_entry(const std::string& root, const std::string& name) {
  if (std::error_code absent; fs::exists(fs::symlink_status(fs::path(root) / name, absent))) {
    if (std::optional<Entry> entry = entry_at(fs::path(root) / name, name)) return entry;
  }
  for (Entry& entry : remote_entries(root))
    if (entry.name == name) return std::move(entry);
  return name == own_name(root) ? entry_at(root, name) : std::nullopt;
}

std::vector<std::string> data_sets_of(const Entry& entry) {
  if (entry.form == Form::Folder) return data_sets_in(entry.path);
  // Several models share their folder's data sets, unless those are a model.onnx's.
  const fs::path folder = fs::absolute(entry.path).parent_path();
  const bool shares =
      is_folder(folder / "test_data_set_0") &&
      (!fs::exists(folder / "model.onnx") || fs::path(entry.path).filename() == "model.onnx");
  return shares ? data_sets_in(folder) : std::vector<std::string>();
}

std::string state_of(const Entry& entry) {
  const RemoteFiles& remote = entry.remote;
  std::string state = remote.repository + remote.revision + state_of_file(entry.path);
  for (const std::string& file : remote.files) state += file;
  if (entry.form == Form::Archive || entry.form == Form::Remote) return state;
  std::vector<std::string> folders = data_sets_of(entry);
  if (entry.form == Form::Folder) folders.push_back(entry.path);
  const fs::path beside = fs::path(entry.path).parent_path();
  for (const fs::path& path :
       {beside / "tolerance.json", beside / "data.json", beside / "config.txt",
        fs::path(entry.path + ".data"), fs::path(entry.path + "_data")})
    state += state_of_file(path);
  for (const std::string& folder : folders)
    for (const fs::path& path : visible_in(folder)) state += state_of_file(path);
  return state;
}

}  // namespace onnxc::tools::suite

// Finds the models of a suite.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace onnxc::tools::suite {

// Nothing below a folder of this name is searched: it holds a run's own files.
inline constexpr const char* kWorkFolderName = "onnxc-work";

struct RemoteFiles {
  std::string repository;  // "owner/name"
  std::string revision = "main";
  std::vector<std::string> files;  // The model or its archive, and then what goes with it.
};

struct Entry {
  enum class Form : uint8_t { Folder, Model, Archive, Remote };
  std::string name;
  Form form = Form::Folder;
  std::string path;  // Unless it is remote.
  RemoteFiles remote;
};

// `root` is a folder, a manifest, or one model. The entries are sorted by name. Throws Error.
std::vector<Entry> find_entries(const std::string& root);
// Without a search, where the name is a path.
std::optional<Entry> find_entry(const std::string& root, const std::string& name);

std::vector<Entry> read_manifest(const std::string& path);  // Throws Error, naming the file.

bool is_archive(const std::string& path);
// The .onnx files directly in `folder`, or model.onnx alone.
std::vector<std::string> models_in(const std::string& folder);

std::vector<std::string> data_sets_of(const Entry& entry);  // Of a folder or a model.

// Changes when the entry's files do.
std::string state_of(const Entry& entry);

}  // namespace onnxc::tools::suite

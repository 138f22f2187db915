#include "cli/inputs.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <set>
#include <string_view>
#include <utility>

#include "cli/formatting.h"
#include "cli/value_reader.h"
#include "onnx/datum_file.h"
#include "support/text.h"

namespace onnxc::cli {
namespace {

using Need = InputSlot::Need;

// N, for "input_N.pb".
std::optional<uint64_t> input_number(const std::string& file_name) {
  const std::vector<std::string_view> parts = split(file_name, "_.");
  if (parts.size() != 3 || file_name != fmt::format("input_{}.pb", parts[1])) return std::nullopt;
  return parse_number<uint64_t>(parts[1]);
}

std::map<uint64_t, std::string> input_files(const std::string& folder) {
  std::map<uint64_t, std::string> paths;
  try {
    for (const auto& entry : std::filesystem::directory_iterator(folder))
      if (const auto number = input_number(entry.path().filename())) paths[*number] = entry.path();
  } catch (const std::filesystem::filesystem_error& error) {
    throw Error(Kind::FileUnreadable,
                fmt::format("cannot read the folder '{}': {}", folder, error.code().message()));
  }
  return paths;
}

class InputBinder {
 public:
  explicit InputBinder(std::span<const InputSlot> slots) {
    for (const InputSlot& slot : slots) names_[slot.containers].insert(slot.name);
    for (const Need need : {Need::Required, Need::Kept})
      for (const InputSlot& slot : slots)
        if (slot.need == need) in_order_.push_back(&slot);
  }

  void read_folder(const std::string& folder) {
    std::vector<std::string> unnamed;
    const std::map<uint64_t, std::string> files = input_files(folder);
    if (files.empty() && needs_an_input()) {
      throw Error({.kind = Kind::BadInput,
                   .message = fmt::format("the folder '{}' has no input_0.pb", folder),
                   .advice = "Give --inputs a folder of inputs, such as test_data_set_0."});
    }
    for (const auto& [number, path] : files)
      if (!bind_by_name(path)) unnamed.push_back(path);
    for (const std::string& path : unnamed) {
      const InputSlot& slot = next_slot(path);
      given_[slot.name] = onnx::read_datum_file(path, slot.containers).datum;
    }
  }

  void read_specs(std::span<const std::string> specs) {
    ValueReader reader;
    for (const std::string& spec : specs) {
      const InputSlot& slot = next_slot(spec);
      for (std::optional<Datum>& value : reader.read(spec, slot.containers, slot.dtype))
        given_[next_slot(spec).name] = std::move(value);
    }
    reader.finish();
  }

  const GivenInputs& given() const { return given_; }

 private:
  bool needs_an_input() const {
    return std::any_of(in_order_.begin(), in_order_.end(), [](const InputSlot* slot) {
      return slot->need == Need::Required &&
             (slot->containers.empty() || slot->containers.front() != Container::Optional);
    });
  }

  // A file does not say whether it holds a tensor or a container, so each form is tried.
  bool bind_by_name(const std::string& path) {
    for (const auto& [containers, names] : names_) {
      onnx::NamedDatum file;
      try {
        file = onnx::read_datum_file(path, containers);
      } catch (const Error&) {
        if (names_.size() == 1) throw;
        continue;
      }
      if (!names.contains(file.name)) continue;
      if (given_.emplace(file.name, std::move(file.datum)).second) return true;
      throw Error(Kind::BadInput, fmt::format("'{}' gives input '{}' again", path, file.name));
    }
    return false;
  }

  const InputSlot& next_slot(const std::string& source) {
    while (next_ < in_order_.size() && given_.contains(in_order_[next_]->name)) ++next_;
    if (next_ < in_order_.size()) return *in_order_[next_];
    throw Error(Kind::BadInput,
                fmt::format("the model takes {}, and '{}' would be number {}",
                            count_of(in_order_.size(), "input"), source, in_order_.size() + 1));
  }

  std::map<std::vector<Container>, std::set<std::string>> names_;
  std::vector<const InputSlot*> in_order_;
  size_t next_ = 0;
  GivenInputs given_;
};

}  // namespace

std::vector<GivenInputs> read_inputs(const Arguments& arguments, std::span<const InputSlot> slots) {
  const std::vector<std::string>& folders = arguments.inputs_folders;
  std::vector<GivenInputs> sets;
  for (size_t i = 0; i < std::max<size_t>(folders.size(), 1); ++i) {
    InputBinder binder(slots);
    if (!folders.empty() && !folders[i].empty()) binder.read_folder(folders[i]);
    binder.read_specs(arguments.input_specs);
    sets.push_back(binder.given());
  }
  return sets;
}

}  // namespace onnxc::cli

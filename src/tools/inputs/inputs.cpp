#include "tools/inputs/inputs.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>
#include <filesystem>
#include <string_view>
#include <utility>

#include "base/support/text.h"
#include "frontend/onnx/value_file.h"

namespace onnxc::tools {
namespace {

using Need = InputSlot::Need;

std::map<uint64_t, std::string> input_files(const std::string& folder) {
  static const RE2 kName(R"(input_(\d+)\.pb)");
  std::map<uint64_t, std::string> paths;
  try {
    for (const auto& entry : std::filesystem::directory_iterator(folder))
      if (uint64_t number = 0; RE2::FullMatch(entry.path().filename().native(), kName, &number))
        paths[number] = entry.path();
  } catch (const std::filesystem::filesystem_error& error) {
    throw Error(Kind::FileUnreadable,
                fmt::format("cannot read the folder '{}': {}", folder, error.code().message()));
  }
  return paths;
}

}  // namespace

std::vector<InputSlot> slots_of(const onnx::Graph& graph, const std::vector<std::string>& kept) {
  std::set<std::string_view> initialized;
  for (const onnx::NamedTensor& initializer : graph.initializers)
    initialized.insert(initializer.name);
  std::vector<InputSlot> slots;
  for (const onnx::ValueInfo& input : graph.inputs) {
    Need need = Need::Required;
    if (initialized.contains(input.name))
      need = std::count(kept.begin(), kept.end(), input.name) != 0 ? Need::Kept : Need::Folded;
    slots.push_back({input.name, need, input.type.containers, input.type.dtype});
  }
  return slots;
}

std::vector<InputSlot> slots_of(const plan::Plan& plan) {
  std::vector<InputSlot> slots;
  for (const plan::Port& port : plan.inputs) {
    const Need need = port.optional ? Need::Kept : Need::Required;
    slots.push_back({port.name, need, port.containers, port.dtype});
  }
  for (const std::string& name : plan.folded_inputs) slots.push_back({name, Need::Folded});
  return slots;
}

std::vector<std::optional<RuntimeValue>> in_plan_order(const plan::Plan& plan,
                                                       const GivenInputs& given) {
  for (const std::string& name : plan.folded_inputs) {
    if (!given.contains(name)) continue;
    throw Error({.kind = Kind::BadInput,
                 .message = fmt::format("input '{}' cannot be given: the program holds its "
                                        "initializer as a constant",
                                        name),
                 .advice = fmt::format("Compile the model with --keep-input {}.", name)});
  }
  std::vector<std::optional<RuntimeValue>> inputs;
  for (const plan::Port& port : plan.inputs)
    inputs.push_back(given.contains(port.name) ? given.at(port.name) : std::nullopt);
  return inputs;
}

std::set<std::string> names_in(std::span<const GivenInputs> sets) {
  std::set<std::string> names;
  for (const GivenInputs& set : sets)
    for (const auto& [name, value] : set) names.insert(name);
  return names;
}

int write_inputs(FileGroup& files, const onnx::Graph& graph, const GivenInputs& given,
                 const std::string& folder) {
  make_folders(folder);
  int count = 0;
  for (const auto& [name, type] : graph.inputs) {
    const std::optional<RuntimeValue> value = given.contains(name) ? given.at(name) : std::nullopt;
    if (!value) continue;
    // An optional may be given bare.
    const bool bare = !type.containers.empty() && type.containers.front() == Container::Optional &&
                      !value->is(Container::Optional);
    files.write(
        fmt::format("{}/input_{}.pb", folder, count++),
        onnx::serialize_value(name, bare ? RuntimeValue::some(*value) : *value, type.containers));
  }
  return count;
}

InputBinder::InputBinder(std::span<const InputSlot> slots) {
  for (const InputSlot& slot : slots) names_[slot.containers].insert(slot.name);
  for (const Need need : {Need::Required, Need::Kept})
    for (const InputSlot& slot : slots)
      if (slot.need == need) in_order_.push_back(&slot);
}

void InputBinder::read_folder(const std::string& folder) {
  std::vector<std::string> unnamed;
  const std::map<uint64_t, std::string> files = input_files(folder);
  if (files.empty() && needs_an_input()) {
    throw Error({.kind = Kind::BadInput,
                 .message = fmt::format("the folder '{}' has no input_0.pb", folder),
                 .advice = "Give --inputs a folder of inputs, such as test_data_set_0."});
  }
  for (const auto& [number, path] : files)
    if (!try_to_bind_by_name(path)) unnamed.push_back(path);
  for (const std::string& path : unnamed) {
    const InputSlot& slot = next_slot(path);
    given_[slot.name] = onnx::read_value_file(path, slot.containers).value;
  }
}

bool InputBinder::needs_an_input() const {
  return std::any_of(in_order_.begin(), in_order_.end(), [](const InputSlot* slot) {
    return slot->need == Need::Required &&
           (slot->containers.empty() || slot->containers.front() != Container::Optional);
  });
}

// A file does not say whether it holds a tensor or a container, so each form is tried.
bool InputBinder::try_to_bind_by_name(const std::string& path) {
  for (const auto& [containers, names] : names_) {
    onnx::NamedValue file;
    try {
      file = onnx::read_value_file(path, containers);
    } catch (const Error&) {
      if (names_.size() == 1) throw;
      continue;
    }
    if (!names.contains(file.name)) continue;
    if (given_.emplace(file.name, std::move(file.value)).second) return true;
    throw Error(Kind::BadInput, fmt::format("'{}' gives input '{}' again", path, file.name));
  }
  return false;
}

const InputSlot& InputBinder::next_slot(const std::string& source) {
  while (next_ < in_order_.size() && given_.contains(in_order_[next_]->name)) ++next_;
  if (next_ < in_order_.size()) return *in_order_[next_];
  throw Error(Kind::BadInput,
              fmt::format("the model takes {}, and '{}' would be number {}",
                          count_of(in_order_.size(), "input"), source, in_order_.size() + 1));
}

void InputBinder::bind(const InputSlot& slot, std::optional<RuntimeValue> value) {
  given_[slot.name] = std::move(value);
}

}  // namespace onnxc::tools

#include "tools/suite/npz_file.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <utility>

#include "base/support/diagnostic_groups.h"
#include "base/support/file.h"
#include "base/tensor/npy.h"
#include "tools/suite/archive.h"

namespace onnxc::tools::suite {
namespace {

constexpr std::string_view kSuffix = ".npy";
constexpr std::string_view kUnnamed = "arr_";

Tensor array_in(const std::string& name, std::string_view contents) {
  try {
    std::vector<Tensor> arrays = parse_npy(contents);
    if (arrays.size() > 1) throw Error(Kind::BadTensorFile, "it holds several arrays");
    return std::move(arrays.front());
  } catch (const Error& error) {
    Diagnostic diagnostic = error.diagnostics().front();
    diagnostic.message = fmt::format("in its entry '{}': {}", printable(name), diagnostic.message);
    throw Error(std::move(diagnostic));
  }
}

std::map<std::string, std::string> entries_of(const std::string& path) {
  const std::string start = try_read_start(path, 4).value_or("");
  if (start == "PK\5\6") return {};  // The end of an archive, with nothing before it.
  try {
    return read_archive(path, Growth::AnyThatFits);
  } catch (const Error& error) {
    Diagnostic diagnostic = error.diagnostics().front();
    if (diagnostic.kind == Kind::DamagedModel || diagnostic.kind == Kind::NotOnnx)
      diagnostic.kind = Kind::BadTensorFile;
    throw Error(std::move(diagnostic));
  }
}

}  // namespace

std::vector<onnx::NamedTensor> read_npz(const std::string& path) {
  std::map<std::string, Tensor> named;
  for (auto& [entry, contents] : entries_of(path)) {
    try {
      const size_t length = entry.size() - (entry.ends_with(kSuffix) ? kSuffix.size() : 0);
      named[entry.substr(0, length)] = array_in(entry, contents);
      std::string().swap(contents);
    } catch (const Error& error) {
      throw reading_error(error, path, Kind::BadTensorFile);
    }
  }
  std::vector<onnx::NamedTensor> arrays;
  while (auto next = named.extract(fmt::format("{}{}", kUnnamed, arrays.size())))
    arrays.push_back({"", std::move(next.mapped())});
  for (auto& [name, tensor] : named) arrays.push_back({name, std::move(tensor)});
  return arrays;
}

void bind_npz(const std::string& path, std::span<const InputSlot> slots, InputBinder& binder) {
  const std::vector<onnx::NamedTensor> arrays = read_npz(path);
  std::vector<Tensor> unnamed;
  for (size_t i = 0; i < arrays.size(); ++i) {
    const auto& [given, tensor] = arrays[i];
    const std::string name = given.empty() ? fmt::format("{}{}", kUnnamed, i) : given;
    const auto slot = std::ranges::find(slots, name, &InputSlot::name);
    if (slot == slots.end() && given.empty()) {
      unnamed.push_back(tensor);
    } else if (slot == slots.end()) {
      std::vector<std::string> known;
      for (const InputSlot& each : slots) known.push_back(each.name);
      throw Error({.kind = Kind::BadInput,
                   .message = fmt::format("'{}' holds '{}', and the model has no such input", path,
                                          printable(name)),
                   .advice = fmt::format("it has {}", name_list(known))});
    } else if (binder.given().contains(name)) {
      throw Error(Kind::BadInput, fmt::format("'{}' gives input '{}' again", path, name));
    } else {
      binder.bind(*slot, tensor);
    }
  }
  for (const Tensor& tensor : unnamed) binder.bind(binder.next_slot(path), tensor);
}

}  // namespace onnxc::tools::suite

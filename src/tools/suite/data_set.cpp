#include "tools/suite/data_set.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>
#include <filesystem>
#include <utility>

#include "base/support/diagnostic.h"
#include "base/support/file.h"
#include "base/support/text.h"
#include "base/tensor/npy.h"
#include "base/tensor/raw.h"
#include "frontend/onnx/value_file.h"
#include "tools/inputs/user_files.h"
#include "tools/suite/archive.h"
#include "tools/suite/pytorch_file.h"

namespace onnxc::tools::suite {
namespace {

// A .npz file is a zip archive, stored or compressed, with a .npy file for each array.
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

// The arrays that `numpy.savez` was given without a name come first and in order, with none.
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

namespace fs = std::filesystem;
using Files = std::map<int64_t, fs::path>;  // By number.

struct Listing {
  Files inputs;
  Files outputs;
};

// Of two forms of one value, the one that says more about it counts.
void add(Files& files, int64_t number, const fs::path& path) {
  const auto rank = [](const fs::path& of) {
    return std::string_view(".pb.npy.npz.pt.bin").find(of.extension().native());
  };
  const auto [place, is_new] = files.emplace(number, path);
  if (!is_new && rank(path) < rank(place->second)) place->second = path;
}

Listing list_files(const fs::path& folder) {
  static const RE2 kNumbered(R"((input|output|golden_output)[_.](\d{1,9})\.(?:pb|npy|npz|bin|pt))");
  static const RE2 kWhole(R"((?:.*\.)?(input|goldoutput)\.pt)");
  static const RE2 kArchive(R"((input|output)s?\.npz)");
  std::map<std::string, Files> found;
  for (const fs::path& path : visible_in(folder)) {
    std::string role;
    int64_t number = 0;
    const std::string name = path.filename();
    if (RE2::FullMatch(name, kNumbered, &role, &number) || RE2::FullMatch(name, kWhole, &role) ||
        RE2::FullMatch(name, kArchive, &role))
      add(found[role.starts_with("gold") ? "gold" : role], number, path);
  }
  // Beside its gold outputs, the SHARK suite's output.N.bin are another engine's.
  return {found["input"], found[found.contains("gold") ? "gold" : "output"]};
}

Tensor raw_file(const fs::path& path) {
  const auto file = MappedFile::open(path);
  return Tensor::borrow(DType::U8, {std::ssize(file->bytes())}, file->bytes().data(), file);
}

// One open size follows from the file's length; of two, the first is taken for a batch of 1.
Tensor raw_input(const fs::path& path, const onnx::ValueType& type) {
  const auto refuse = [&](std::string_view cause) {
    throw Error({.kind = Kind::BadTensorFile,
                 .message = fmt::format("cannot read '{}': {}", path.native(), cause),
                 .advice = "A .npy or a .pb file holds its own shape."});
  };
  if (!type.dtype || !type.shape || *type.dtype == DType::String || !type.containers.empty())
    refuse("raw bytes need an input of numbers with a known rank");
  const Tensor bytes = raw_file(path);
  Extents extents;
  std::vector<size_t> open;
  for (const onnx::Dimension& dimension : *type.shape) {
    if (!dimension.value) open.push_back(extents.size());
    extents.push_back(dimension.value.value_or(1));
  }
  if (open.size() > 2 || (open.size() == 2 && open.front() != 0))
    refuse("its length does not settle the input's shape");
  const int64_t unit = byte_size(*type.dtype, element_count(extents));
  if (!open.empty() && unit != 0) extents[open.back()] = bytes.size() / unit;
  if (byte_size(*type.dtype, element_count(extents)) != bytes.size())
    refuse(fmt::format("it has {} bytes, which do not make {}", bytes.size(),
                       describe(*type.dtype, extents)));
  return from_raw_bytes(*type.dtype, std::move(extents), raw_bytes(bytes));
}

// A file of NumPy's or PyTorch's may hold several.
std::vector<onnx::NamedTensor> tensors_in(const fs::path& path) {
  if (path.extension() == ".pt") return read_pytorch_file(path);
  if (path.extension() == ".npz") return read_npz(path);
  std::vector<onnx::NamedTensor> tensors;
  for (Tensor& tensor : read_npy(path)) tensors.push_back({"", std::move(tensor)});
  return tensors;
}

template <class Named>
auto find_named(const std::vector<Named>& all, const std::string& name) {
  return std::find_if(all.begin(), all.end(), [&](const Named& each) { return each.name == name; });
}

GivenInputs read_inputs(const Files& files, const onnx::Graph& graph) {
  const std::vector<InputSlot> slots = slots_of(graph);
  InputBinder binder(slots);
  std::vector<fs::path> unnamed;
  for (const auto& [number, path] : files)
    if (path.extension() != ".pb" || !binder.try_to_bind_by_name(path)) unnamed.push_back(path);
  for (const fs::path& path : unnamed) {
    if (path.extension() == ".npz") {
      bind_npz(path, slots, binder);
      continue;
    }
    if (path.extension() == ".pb" || path.extension() == ".bin") {
      const InputSlot& slot = binder.next_slot(path);
      binder.bind(slot, path.extension() == ".pb"
                            ? onnx::read_value_file(path, slot.containers).value
                            : raw_input(path, find_named(graph.inputs, slot.name)->type));
      continue;
    }
    for (const auto& [name, tensor] : tensors_in(path)) {
      const auto named = find_named(slots, name);
      binder.bind(named == slots.end() ? binder.next_slot(path) : *named, tensor);
    }
  }
  return binder.given();
}

std::vector<std::optional<Gold>> read_outputs(const Files& files,
                                              const std::vector<onnx::ValueInfo>& declared) {
  std::vector<std::optional<Gold>> outputs(files.empty() ? 0 : declared.size());
  for (const auto& [number, file] : files) {
    const fs::path& path = file;
    const auto check = [&](size_t position) {
      if (position < declared.size()) return position;
      throw Error(Kind::BadTensorFile,
                  fmt::format("the model has {}, and '{}' would be number {}",
                              count_of(declared.size(), "output"), path.native(), position + 1));
    };
    // The name counts only if it is not that of the file's place too, since outputs may share one.
    const auto place = [&](size_t position, const std::string& name, Gold gold) {
      const size_t named = find_named(declared, name) - declared.begin();
      const bool moves = named < declared.size() &&
                         (position >= declared.size() || declared[position].name != name);
      outputs[moves ? named : check(position)] = std::move(gold);
    };
    size_t position = number;
    if (path.extension() == ".pb") {
      auto [name, value] = onnx::read_value_file(path, declared[check(position)].type.containers);
      place(position, name, {std::move(value)});
    } else if (path.extension() == ".bin") {
      place(position, "", {raw_file(path), true});
    } else {
      for (const auto& [name, tensor] : tensors_in(path)) place(position++, name, {tensor});
    }
  }
  return outputs;
}

}  // namespace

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

std::vector<std::string> data_sets_in(const std::string& folder) {
  std::vector<fs::path> candidates = visible_in(folder);
  // A folder with a model of its own is another test.
  std::erase_if(candidates, [](const fs::path& path) {
    if (path.filename().native().starts_with("test_data_set_")) return false;
    const std::vector<fs::path> inside = visible_in(path);
    return std::any_of(inside.begin(), inside.end(),
                       [](const fs::path& each) { return each.extension() == ".onnx"; });
  });
  candidates.insert(candidates.begin(), folder);
  std::vector<std::string> sets;
  for (const fs::path& candidate : candidates) {
    const Listing listing = list_files(candidate);
    if (!listing.inputs.empty() || !listing.outputs.empty()) sets.push_back(candidate);
  }
  return sets;
}

DataSet read_data_set(const std::string& folder, const onnx::Graph& graph) {
  const Listing listing = list_files(folder);
  return {fs::path(folder).filename(), read_inputs(listing.inputs, graph),
          read_outputs(listing.outputs, graph.outputs)};
}

}  // namespace onnxc::tools::suite

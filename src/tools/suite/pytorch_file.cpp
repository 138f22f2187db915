#include "tools/suite/pytorch_file.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/support/checked.h"
#include "base/support/file.h"
#include "base/tensor/raw.h"
#include "tools/suite/archive.h"
#include "tools/suite/pickle.h"

namespace onnxc::tools::suite {
namespace {

using Object = Pickle::Object;
using Is = Object::Is;

constexpr int kDeepestNesting = 32;
constexpr int64_t kMaxVisits = int64_t{1} << 20;  // Shared lists can make a small file endless.

constexpr auto kTypes = std::to_array<std::pair<std::string_view, DType>>({
    {"torch.FloatStorage", DType::F32},
    {"torch.DoubleStorage", DType::F64},
    {"torch.HalfStorage", DType::F16},
    {"torch.BFloat16Storage", DType::BF16},
    {"torch.LongStorage", DType::I64},
    {"torch.IntStorage", DType::I32},
    {"torch.ShortStorage", DType::I16},
    {"torch.CharStorage", DType::I8},
    {"torch.ByteStorage", DType::U8},
    {"torch.BoolStorage", DType::Bool},
    {"torch.ComplexFloatStorage", DType::C64},
    {"torch.ComplexDoubleStorage", DType::C128},
    {"torch.uint16", DType::U16},
    {"torch.uint32", DType::U32},
    {"torch.uint64", DType::U64},
    {"torch.float8_e4m3fn", DType::F8E4M3FN},
    {"torch.float8_e4m3fnuz", DType::F8E4M3FNUZ},
    {"torch.float8_e5m2", DType::F8E5M2},
    {"torch.float8_e5m2fnuz", DType::F8E5M2FNUZ},
    {"torch.float8_e8m0fnu", DType::F8E8M0},
});

[[noreturn]] void refuse(std::string cause) { throw Error(Kind::BadTensorFile, std::move(cause)); }

Tensor checked_copy(const Tensor& storage, int64_t offset, const Extents& sizes,
                    const Extents& strides) {
  if (sizes.size() != strides.size()) refuse("a tensor's sizes and strides differ in number");
  if (element_count(sizes) == 0) return Tensor::zeros(storage.dtype(), sizes);
  int64_t last = offset;
  for (size_t axis = 0; axis < sizes.size(); ++axis)
    last = saturating_add(last, saturating_multiply(sizes[axis] - 1, strides[axis]));
  if (last >= storage.size()) refuse("a tensor reaches beyond its storage");
  return with_clean_bools(strided_copy(storage, offset, sizes, strides));
}

class Reader {
 public:
  explicit Reader(std::map<std::string, std::string> files) : files_(std::move(files)) {
    if (files_.contains("byteorder") && files_["byteorder"] != "little") refuse("it is big-endian");
    pickle_ = read_pickle(file("data.pkl"));
  }

  std::vector<onnx::NamedTensor> tensors() && {
    collect(pickle_.objects[pickle_.root], "", 0);
    return std::move(tensors_);
  }

 private:
  const std::string& file(const std::string& name) const {
    if (!files_.contains(name)) refuse(fmt::format("it holds no '{}'", name));
    return files_.at(name);
  }

  const Object& item(const Object& whole, size_t index, Is is) const {
    if (index >= whole.items.size() || pickle_.objects[whole.items[index]].is != is)
      refuse("a tensor is not described as PyTorch describes one");
    return pickle_.objects[whole.items[index]];
  }

  int64_t count(const Object& whole, size_t index) const {
    const int64_t value = item(whole, index, Is::Integer).integer;
    if (value < 0) refuse("a tensor has a negative size, stride or offset");
    return value;
  }

  Extents counts(const Object& list) const {
    Extents values;
    for (size_t i = 0; i < list.items.size(); ++i) values.push_back(count(list, i));
    return values;
  }

  Tensor rebuild(const Object& arguments, bool names_its_type) const {
    const Object& id = item(item(arguments, 0, Is::Persistent), 0, Is::List);
    const std::string& type =
        (names_its_type ? item(arguments, 6, Is::Global) : item(id, 1, Is::Global)).text;
    const auto* known = std::find_if(kTypes.begin(), kTypes.end(),
                                     [&](const auto& row) { return row.first == type; });
    if (known == kTypes.end()) refuse(fmt::format("ONNX has no type for '{}'", type));
    const std::string& bytes = file("data/" + item(id, 2, Is::Text).text);
    const Tensor storage = Tensor::borrow(
        known->second, {std::ssize(bytes) / byte_size(known->second, 1)}, bytes.data(), nullptr);
    return checked_copy(storage, count(arguments, 1), counts(item(arguments, 2, Is::List)),
                        counts(item(arguments, 3, Is::List)));
  }

  void collect_values(const Object& dict, size_t first_key, int depth) {
    for (size_t key = first_key; key + 1 < dict.items.size(); key += 2)
      collect(pickle_.objects[dict.items[key + 1]], pickle_.objects[dict.items[key]].text,
              depth + 1);
  }

  void collect(const Object& object, const std::string& name, int depth) {
    if (depth > kDeepestNesting || ++visits_ > kMaxVisits) refuse("its lists nest without end");
    if (object.is == Is::Dict) return collect_values(object, 0, depth);
    if (object.is == Is::List) {
      for (const size_t each : object.items) collect(pickle_.objects[each], "", depth + 1);
      return;
    }
    if (object.is != Is::Call) refuse("it holds something other than tensors");
    const std::string& callee = item(object, 0, Is::Global).text;
    const Object& arguments = item(object, 1, Is::List);
    if (callee == "collections.OrderedDict") return collect_values(object, 2, depth);
    if (callee == "torch._utils._rebuild_parameter")
      return collect(item(arguments, 0, Is::Call), name, depth + 1);
    if (callee != "torch._utils._rebuild_tensor_v2" && callee != "torch._utils._rebuild_tensor_v3")
      refuse(fmt::format("it would call '{}', and onnxc runs no code from a pickle", callee));
    tensors_.push_back({name, rebuild(arguments, callee.ends_with("v3"))});
  }

  std::map<std::string, std::string> files_;
  Pickle pickle_;
  std::vector<onnx::NamedTensor> tensors_;
  int64_t visits_ = 0;
};

}  // namespace

std::vector<onnx::NamedTensor> pytorch_tensors(std::map<std::string, std::string> files) {
  return Reader(std::move(files)).tensors();
}

std::vector<onnx::NamedTensor> read_pytorch_file(const std::string& path) {
  try {
    if (!MappedFile::open(path)->text().starts_with("PK"))
      refuse("it is no zip archive, as torch.save has written since PyTorch 1.6");
    std::map<std::string, std::string> files;
    for (auto& [name, contents] : read_archive(path))  // Its one top folder may have any name.
      files[name.substr(name.find('/') + 1)] = std::move(contents);
    return pytorch_tensors(std::move(files));
  } catch (const Error& error) {
    throw reading_error(error, path, Kind::BadTensorFile);
  }
}

}  // namespace onnxc::tools::suite

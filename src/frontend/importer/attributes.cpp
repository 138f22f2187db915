#include "frontend/importer/attributes.h"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>

#include "base/support/diagnostic.h"

namespace onnxc::frontend {
namespace {

using AttributeType = onnx::Attribute::Type;

std::string_view describe(AttributeType type) {
  switch (type) {
    case AttributeType::Undefined:
      return "empty";
    case AttributeType::Float:
      return "a float";
    case AttributeType::Int:
      return "an integer";
    case AttributeType::String:
      return "a string";
    case AttributeType::Tensor:
      return "a tensor";
    case AttributeType::Graph:
      return "a graph";
    case AttributeType::Floats:
      return "a list of floats";
    case AttributeType::Ints:
      return "a list of integers";
    case AttributeType::Strings:
      return "a list of strings";
    case AttributeType::Tensors:
      return "a list of tensors";
    case AttributeType::Graphs:
      return "a list of graphs";
    case AttributeType::ValueType:
      return "a type";
    case AttributeType::ValueTypes:
      return "a list of types";
  }
  ONNXC_UNREACHABLE();
}

template <class T>
const T& single(std::string_view name, const std::vector<T>& values) {
  if (values.size() != 1) AttributeReader::reject(name, "must have exactly one value");
  return values.front();
}

// The first opset of Cast spells types out. These are all that there were, from number 1 on.
int64_t dtype_number(std::string_view spelling) {
  constexpr std::string_view kSpellings[] = {"FLOAT",  "UINT8",  "INT8",   "UINT16", "INT16",
                                             "INT32",  "INT64",  "STRING", "BOOL",   "FLOAT16",
                                             "DOUBLE", "UINT32", "UINT64"};
  const auto* found = std::find(std::begin(kSpellings), std::end(kSpellings), spelling);
  return found == std::end(kSpellings) ? -1 : found - std::begin(kSpellings) + 1;
}

}  // namespace

void AttributeReader::reject(std::string_view name, std::string_view problem) {
  throw Error(Kind::InvalidAttribute, fmt::format("attribute '{}' {}", name, problem));
}

const onnx::Attribute* AttributeReader::find(std::string_view name) const {
  for (const onnx::Attribute& attribute : node_.attributes) {
    if (attribute.name == name) return &attribute;
  }
  return nullptr;
}

const onnx::Attribute& AttributeReader::get(std::string_view name, AttributeType type) const {
  const onnx::Attribute* attribute = find(name);
  if (attribute == nullptr) reject(name, "is required");
  if (!attribute->reference.empty())
    reject(name, "refers to an attribute of a function, but is in none");
  // Files from before attributes had types cannot say of what an empty list is.
  if (attribute->type != type && attribute->type != AttributeType::Undefined)
    reject(name, fmt::format("must be {}, but is {}", describe(type), describe(attribute->type)));
  return *attribute;
}

int64_t AttributeReader::integer(std::string_view name, std::optional<int64_t> if_missing) const {
  if (if_missing && !has(name)) return *if_missing;
  return single(name, get(name, AttributeType::Int).ints);
}

int64_t AttributeReader::positive(std::string_view name, std::optional<int64_t> if_missing) const {
  const int64_t value = integer(name, if_missing);
  if (value <= 0) reject(name, fmt::format("must be positive, but is {}", value));
  return value;
}

bool AttributeReader::flag(std::string_view name, bool if_missing) const {
  return integer(name, if_missing ? 1 : 0) != 0;
}

double AttributeReader::number(std::string_view name, std::optional<double> if_missing) const {
  const onnx::Attribute* attribute = find(name);
  if (if_missing && attribute == nullptr) return *if_missing;
  if (attribute != nullptr && attribute->type == AttributeType::Int)
    return static_cast<double>(integer(name));
  return single(name, get(name, AttributeType::Float).floats);
}

std::string_view AttributeReader::text(std::string_view name,
                                       std::optional<std::string_view> if_missing) const {
  if (if_missing && !has(name)) return *if_missing;
  return single(name, get(name, AttributeType::String).strings);
}

std::string_view AttributeReader::choice(std::string_view name,
                                         std::initializer_list<std::string_view> options) const {
  const std::string_view chosen = text(name, *options.begin());
  if (std::find(options.begin(), options.end(), chosen) != options.end()) return chosen;
  std::string list;
  for (const std::string_view option : options)
    list += fmt::format("{}'{}'", list.empty() ? "" : ", ", option);
  reject(name, fmt::format("must be one of {}, but is '{}'", list, printable(chosen)));
}

DType AttributeReader::dtype(std::string_view name, std::optional<DType> if_missing) const {
  const onnx::Attribute* attribute = find(name);
  if (if_missing && attribute == nullptr) return *if_missing;
  const bool spelled = attribute != nullptr && attribute->type == AttributeType::String;
  const int64_t code = spelled ? dtype_number(text(name)) : integer(name);
  if (if_missing && code == 0) return *if_missing;
  if (const std::optional<DType> known = dtype_from_onnx(code)) return *known;
  reject(name, fmt::format("is {}, which is no element type",
                           spelled ? printable(text(name)) : std::to_string(code)));
}

const Integers& AttributeReader::integers(std::string_view name) const {
  return get(name, AttributeType::Ints).ints;
}

Integers AttributeReader::integers(std::string_view name, Integers if_missing) const {
  if (!has(name)) return if_missing;
  return integers(name);
}

const std::vector<float>& AttributeReader::numbers(std::string_view name) const {
  return get(name, AttributeType::Floats).floats;
}

const std::vector<std::string>& AttributeReader::texts(std::string_view name) const {
  return get(name, AttributeType::Strings).strings;
}

const Tensor& AttributeReader::tensor(std::string_view name) const {
  return single(name, get(name, AttributeType::Tensor).tensors);
}

const onnx::ValueType& AttributeReader::value_type(std::string_view name) const {
  return single(name, get(name, AttributeType::ValueType).value_types);
}

const onnx::Graph& AttributeReader::body(std::string_view name) const {
  return *single(name, get(name, AttributeType::Graph).graphs);
}

}  // namespace onnxc::frontend

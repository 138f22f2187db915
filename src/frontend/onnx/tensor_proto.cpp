#include "frontend/onnx/tensor_proto.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <optional>
#include <utility>
#include <vector>

#include "base/support/checked.h"
#include "base/support/text.h"
#include "base/tensor/bits.h"
#include "base/tensor/raw.h"
#include "base/tensor/rows.h"
#include "frontend/onnx/schema.h"
#include "frontend/onnx/wire.h"

namespace onnxc::frontend::onnx {
namespace {

// A few bytes of a file can ask for any dense size. This much would also fit in a model.
constexpr int64_t kMaxDenseBytes = int64_t{1} << 31;

struct TensorHeader {
  std::string name;
  std::string label;  // "initializer 'w'"
  DType dtype = DType::F32;
  Extents extents;
  int64_t count = 0;
  std::string_view raw_data;
  bool is_external = false;
  std::vector<std::pair<std::string, std::string>> external_data;
};

[[noreturn]] void fail(const TensorHeader& header, std::string_view cause,
                       Kind kind = Kind::DamagedModel) {
  throw Error(kind, fmt::format("{} {}", header.label, cause));
}

void require_amount(const TensorHeader& header, int64_t found, int64_t needed,
                    std::string_view unit) {
  if (found == needed) return;
  fail(header, fmt::format("holds {} {}, but {} needs {}", found, unit,
                           describe(header.dtype, header.extents), needed));
}

int64_t checked_count(const TensorHeader& header) {
  try {
    const int64_t count = element_count(header.extents);
    byte_size(header.dtype, count);
    return count;
  } catch (const Error&) {
    fail(header, "has the impossible shape " + describe(header.dtype, header.extents));
  }
}

TensorHeader parse_header(std::string_view message, std::string_view role) {
  TensorHeader header;
  int64_t data_type = 0;
  for (FieldReader field(message); field.next();) {
    const uint32_t number = field.number();
    if (number == TensorField::kDims) field.append_to(header.extents);
    if (number == TensorField::kDataType) data_type = field.integer();
    if (number == TensorField::kName) header.name = field.bytes();
    if (number == TensorField::kRawData) header.raw_data = field.bytes();
    if (number == TensorField::kExternalData) header.external_data.push_back(field.entry());
    if (number == TensorField::kDataLocation) header.is_external = field.integer() == 1;
  }
  header.label = role;
  if (!header.name.empty()) header.label += fmt::format(" '{}'", printable(header.name));
  if (data_type == 0) fail(header, "has no element type");
  const std::optional<DType> dtype = dtype_from_onnx(data_type);
  if (!dtype)
    fail(header, fmt::format("has the unknown element type {}", data_type), Kind::UnsupportedType);
  header.dtype = *dtype;
  header.count = checked_count(header);
  return header;
}

Tensor from_bytes(const TensorHeader& header, OwnedBytes data) {
  require_amount(header, std::ssize(data.bytes), byte_size(header.dtype, header.count), "bytes");
  if (header.count == 0) return Tensor::zeros(header.dtype, header.extents);
  return Tensor::borrow(header.dtype, header.extents, data.bytes.data(), std::move(data.owner));
}

int64_t parse_byte_count(const TensorHeader& header, std::string_view key, std::string_view text) {
  if (const auto value = parse_number<int64_t>(text); value && *value >= 0) return *value;
  fail(header, fmt::format("gives '{}' as the {} of its external data", printable(text), key),
       Kind::ExternalData);
}

Tensor from_external_data(const TensorHeader& header, ExternalData& external) {
  const int64_t size = byte_size(header.dtype, header.count);
  std::string location;
  int64_t offset = 0;
  int64_t length = 0;  // ONNX Runtime takes zero for "not given".
  for (const auto& [key, value] : header.external_data) {
    if (key == "location") location = value;
    if (key == "offset") offset = parse_byte_count(header, key, value);
    if (key == "length") length = parse_byte_count(header, key, value);
  }
  if (length != 0) require_amount(header, length, size, "bytes");
  return from_bytes(header, external.read(location, offset, size, header.label));
}

// All values of one repeated field, packed. They are copied only if the file has several runs.
OwnedBytes gather(const OwnedBytes& message, uint32_t number, Encoding element) {
  OwnedBytes first = {{}, message.owner};
  std::string joined;
  for (FieldReader field(message.bytes); field.next();) {
    if (field.number() != number) continue;
    if (first.bytes.empty()) {
      first.bytes = field.packed(element);
    } else {
      if (joined.empty()) joined = first.bytes;
      joined += field.packed(element);
    }
  }
  if (joined.empty()) return first;
  const auto owner = std::make_shared<const std::string>(std::move(joined));
  return {*owner, owner};
}

Tensor from_varints(const TensorHeader& header, std::string_view packed) {
  // A varint holds one element, except that 2- and 4-bit elements come a byte at a time.
  const int element_bits = bit_width(header.dtype);
  const bool bytewise = element_bits <= 4;
  const int bits = bytewise ? 8 : element_bits;
  const int64_t count = bytewise ? byte_size(header.dtype, header.count) : header.count;
  const auto ends_varint = [](char byte) { return static_cast<uint8_t>(byte) < 0x80; };
  require_amount(header, std::count_if(packed.begin(), packed.end(), ends_varint), count, "values");

  Tensor tensor = Tensor::uninitialized(header.dtype, header.extents);
  for (int64_t i = 0; i < count; ++i) {
    int64_t value = take_varint(packed);
    if (header.dtype == DType::Bool) value = value != 0 ? 1 : 0;
    if (bits < 8) {
      store_code(tensor.mutable_bytes(), bits, i, static_cast<uint32_t>(value));
    } else {
      std::memcpy(tensor.mutable_bytes() + (i * (bits / 8)), &value, bits / 8);
    }
  }
  return tensor;
}

Tensor from_strings(const TensorHeader& header, std::string_view message) {
  if (header.is_external || !header.raw_data.empty()) fail(header, "holds strings as raw data");
  std::vector<std::string> strings;
  for (FieldReader field(message); field.next();)
    if (field.number() == TensorField::kStringData) strings.emplace_back(field.bytes());
  require_amount(header, std::ssize(strings), header.count, "strings");
  return Tensor::of_strings(header.extents, std::move(strings));
}

Tensor from_typed_field(const TensorHeader& header, const OwnedBytes& message) {
  const DType dtype = header.dtype;
  if (dtype == DType::F32 || dtype == DType::C64)
    return from_bytes(header, gather(message, TensorField::kFloatData, Encoding::Fixed32));
  if (dtype == DType::F64 || dtype == DType::C128)
    return from_bytes(header, gather(message, TensorField::kDoubleData, Encoding::Fixed64));
  uint32_t number = TensorField::kInt32Data;
  if (dtype == DType::I64) number = TensorField::kInt64Data;
  if (dtype == DType::U32 || dtype == DType::U64) number = TensorField::kUint64Data;
  return from_varints(header, gather(message, number, Encoding::Varint).bytes);
}

Tensor parse_elements(const TensorHeader& header, std::string_view message,
                      const TensorStorage& storage) {
  if (header.dtype == DType::String) return from_strings(header, message);
  if (header.is_external) return with_clean_bools(from_external_data(header, storage.external));
  if (header.raw_data.empty()) return from_typed_field(header, {message, storage.owner});
  return with_clean_bools(from_bytes(header, {header.raw_data, storage.owner}));
}

// The row-major position of each value. `indices` has either those, or a row of coordinates each.
std::vector<int64_t> sparse_positions(const TensorHeader& dense, const Tensor& indices,
                                      int64_t count) {
  const bool flat = indices.extents() == Extents{count};
  const Extents bounds = flat ? Extents{dense.count} : dense.extents;
  if (!is_integer(indices.dtype()) ||
      (!flat && indices.extents() != Extents{count, std::ssize(bounds)}))
    fail(dense, fmt::format("has {} values, but indices of {}", count, describe(indices)));
  const std::vector<int64_t> coordinates = indices.to_integers();
  auto coordinate = coordinates.begin();
  std::vector<int64_t> positions(count, 0);
  for (int64_t& position : positions) {
    for (const int64_t bound : bounds) {
      if (*coordinate < 0 || *coordinate >= bound)
        fail(dense, fmt::format("has the index {}, where the size is {}", *coordinate, bound));
      position = (position * bound) + *coordinate++;
    }
  }
  return positions;
}

}  // namespace

NamedTensor parse_tensor(std::string_view message, const TensorStorage& storage,
                         std::string_view role) {
  const TensorHeader header = parse_header(message, role);
  return {header.name, parse_elements(header, message, storage)};
}

NamedTensor parse_sparse_tensor(std::string_view message, const TensorStorage& storage,
                                std::string_view role) {
  std::string_view values_message;
  std::string_view indices_message;
  Extents extents;
  for (FieldReader field(message); field.next();) {
    if (field.number() == SparseTensorField::kValues) values_message = field.bytes();
    if (field.number() == SparseTensorField::kIndices) indices_message = field.bytes();
    if (field.number() == SparseTensorField::kDims) field.append_to(extents);
  }
  TensorHeader header = parse_header(values_message, role);
  const Tensor values = parse_elements(header, values_message, storage);
  header.extents = std::move(extents);
  header.count = checked_count(header);
  if (byte_size(header.dtype, header.count) > kMaxDenseBytes) {
    fail(
        header,
        fmt::format("is sparse, and takes over 2 GB as {}", describe(header.dtype, header.extents)),
        Kind::LimitExceeded);
  }

  Tensor dense = Tensor::zeros(header.dtype, header.extents);
  if (values.size() > 0) {
    const Tensor indices =
        parse_tensor(indices_message, storage, header.label + ", in its index tensor").tensor;
    int64_t next = 0;
    for (const int64_t position : sparse_positions(header, indices, values.size()))
      copy_elements(dense, position, values, next++, 1);
  }
  return {header.name, std::move(dense)};
}

std::string serialize_tensor(std::string_view name, const Tensor& tensor) {
  FieldWriter message;
  for (const int64_t extent : tensor.extents()) message.add_integer(TensorField::kDims, extent);
  message.add_integer(TensorField::kDataType, static_cast<int64_t>(tensor.dtype()));
  message.add_unless_empty(TensorField::kName, name);
  if (tensor.dtype() == DType::String) {
    for (const std::string& text : tensor.elements<std::string>())
      message.add_bytes(TensorField::kStringData, text);
  } else {
    message.add_bytes(TensorField::kRawData, raw_bytes(tensor));
  }
  return message.finish();
}

}  // namespace onnxc::frontend::onnx

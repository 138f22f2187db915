#include "tools/references/exchange.h"

#include <array>
#include <cstring>
#include <string_view>
#include <utility>

#include "base/support/file.h"
#include "base/tensor/raw.h"

namespace onnxc::tools {
namespace {

constexpr std::array kContainers = {Container::Sequence, Container::Optional, Container::Map};

void write_number(AtomicFile& file, int64_t number) {
  file.write(std::as_bytes(std::span(&number, 1)));
}

void write_block(AtomicFile& file, std::string_view bytes) {
  write_number(file, std::ssize(bytes));
  file.write(std::as_bytes(std::span(bytes)));
}

void write_value(AtomicFile& file, const RuntimeValue& value) {
  for (int64_t i = 0; i < std::ssize(kContainers); ++i) {
    if (!value.is(kContainers[i])) continue;
    write_number(file, i + 1);
    write_number(file, std::ssize(value.items()));
    for (const RuntimeValue& item : value.items()) write_value(file, item);
    return;
  }
  const Tensor& tensor = value.tensor();
  for (const int64_t number : {0, static_cast<int>(tensor.dtype()), tensor.rank()})
    write_number(file, number);
  for (const int64_t extent : tensor.extents()) write_number(file, extent);
  if (tensor.dtype() != DType::String) return write_block(file, raw_bytes(tensor));
  for (const std::string& text : tensor.elements<std::string>()) write_block(file, text);
}

class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_(bytes) {}

  RuntimeValue value() {
    const int64_t kind = number();
    if (kind == 0) return tensor();
    std::vector<RuntimeValue> items(number());
    for (RuntimeValue& item : items) item = value();
    if (kContainers.at(kind - 1) == Container::Sequence)
      return RuntimeValue::sequence(std::move(items));
    if (kContainers.at(kind - 1) == Container::Map)
      return RuntimeValue::map(items.at(0).tensor(), items.at(1).tensor());
    return items.empty() ? RuntimeValue::none() : RuntimeValue::some(items.front());
  }

 private:
  std::string_view take(size_t count) {
    ONNXC_CHECK(count <= rest_.size());
    return std::exchange(rest_, rest_.substr(count)).substr(0, count);
  }

  int64_t number() {
    int64_t value = 0;
    std::memcpy(&value, take(sizeof(value)).data(), sizeof(value));
    return value;
  }

  Tensor tensor() {
    const DType dtype = dtype_from_onnx(number()).value();
    Extents extents(number());
    for (int64_t& extent : extents) extent = number();
    if (dtype != DType::String) return from_raw_bytes(dtype, std::move(extents), take(number()));
    std::vector<std::string> strings(element_count(extents));
    for (std::string& text : strings) text = take(number());
    return Tensor::of_strings(std::move(extents), std::move(strings));
  }

  std::string_view rest_;
};

}  // namespace

void write_exchange_file(const std::string& path, const RuntimeValue& value) {
  AtomicFile file(path);
  write_value(file, value);
  file.commit();
}

RuntimeValue read_exchange_file(const std::string& path) {
  return Reader(MappedFile::open(path)->text()).value();
}

}  // namespace onnxc::tools

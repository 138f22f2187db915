#include "runtime/cuda/device.h"

#include <fmt/core.h>

#include <array>
#include <cstring>
#include <utility>

#include "runtime/cuda/memory.h"

namespace onnxc::runtime::cuda {
namespace {

Tensor uninitialized(DType dtype, Extents extents, const Card& card) {
  if (dtype == DType::String) throw Error(Kind::BadInput, "strings cannot be on a GPU");
  const Memory memory = allocate_memory(card, byte_size(dtype, element_count(extents)));
  return Tensor::on_device(dtype, std::move(extents), memory.get(), memory, card.number);
}

void await_tensor(const Tensor& tensor) {
  if (!tensor.is_on_device()) return;
  const Card& card = Card::get(tensor.device());
  const Current current(card);
  await_contents(card, tensor.bytes(), Stream::Default);
  card.driver.synchronize_stream(Stream::Default);
}

}  // namespace

Tensor allocate(DType dtype, Extents extents, int card) {
  const Card& own = Card::get(card);
  const Current current(own);
  Tensor tensor = uninitialized(dtype, std::move(extents), own);
  if (tensor.size() == 0) return tensor;
  own.driver.fill(tensor.mutable_bytes(), 0, tensor.byte_size(), Stream::Default);
  own.driver.synchronize_stream(Stream::Default);
  return tensor;
}

Tensor to_device(const Tensor& tensor, int card) {
  const Card& own = Card::get(card);
  if (tensor.device() == card) return tensor;
  const Current current(own);
  Tensor result = uninitialized(tensor.dtype(), tensor.extents(), own);
  copy(result, tensor);
  return result;
}

Tensor to_host(const Tensor& tensor) {
  if (!tensor.is_on_device()) return tensor;
  Tensor result = Tensor::uninitialized(tensor.dtype(), tensor.extents());
  copy(result, tensor);
  return result;
}

void copy(Tensor& to, const Tensor& from) {
  if (to.dtype() == DType::String || from.dtype() == DType::String ||
      to.byte_size() != from.byte_size()) {
    throw Error(Kind::BadInput,
                fmt::format("cannot copy {} into {}", describe(from), describe(to)));
  }
  const auto bytes = static_cast<size_t>(to.byte_size());
  if (bytes == 0 || (to.bytes() == from.bytes() && to.device() == from.device())) return;
  if (!to.is_on_device() && !from.is_on_device()) {
    std::memmove(to.mutable_bytes(), from.bytes(), bytes);
    return;
  }
  await_tensor(from);
  await_tensor(to);
  const Card& card = Card::get(to.is_on_device() ? to.device() : from.device());
  const Current current(card);
  const auto& move = !to.is_on_device()    ? card.driver.download
                     : from.is_on_device() ? card.driver.copy
                                           : card.driver.upload;
  move(to.mutable_bytes(), from.bytes(), bytes, Stream::Default);
  card.driver.synchronize_stream(Stream::Default);
}

int device_of(const void* address) {
  using api::PointerAttribute;
  std::array attributes = {PointerAttribute::MemoryType, PointerAttribute::IsManaged,
                           PointerAttribute::DeviceOrdinal};
  unsigned type = 0;
  unsigned is_managed = 0;
  int card = kHostMemory;
  std::array<void*, attributes.size()> answers = {&type, &is_managed, &card};
  driver().pointer_attributes(attributes.size(), attributes.data(), answers.data(), address);
  return type == api::kMemoryTypeDevice || is_managed != 0 ? card : kHostMemory;
}

void lend(const Tensor& tensor, Stream stream) {
  if (!tensor.is_on_device()) return;
  const Card& card = Card::get(tensor.device());
  const Current current(card);
  await_contents(card, tensor.bytes(), stream);
  note_use(tensor.bytes(), stream);
}

void synchronize(int card) {
  const Current current(Card::get(card));
  driver().synchronize_context();
}

void synchronize(int card, Stream stream) {
  const Current current(Card::get(card));
  driver().synchronize_stream(stream);
}

}  // namespace onnxc::runtime::cuda

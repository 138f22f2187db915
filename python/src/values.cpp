#include "values.h"

#define NPY_NO_DEPRECATED_API NPY_1_23_API_VERSION  // NOLINT(readability-identifier-naming)
#include <fmt/core.h>
#include <numpy/arrayobject.h>

#include <algorithm>
#include <array>
#include <memory>
#include <utility>

#include "device_tensor.h"

namespace onnxc::python {
namespace {

constexpr auto kNumpyTypes = std::to_array<std::pair<DType, int>>({
    {DType::F32, NPY_FLOAT32},
    {DType::I64, NPY_INT64},
    {DType::I32, NPY_INT32},
    {DType::U8, NPY_UINT8},
    {DType::I8, NPY_INT8},
    {DType::Bool, NPY_BOOL},
    {DType::F16, NPY_FLOAT16},
    {DType::F64, NPY_FLOAT64},
    {DType::U16, NPY_UINT16},
    {DType::I16, NPY_INT16},
    {DType::U32, NPY_UINT32},
    {DType::U64, NPY_UINT64},
    {DType::C64, NPY_COMPLEX64},
    {DType::C128, NPY_COMPLEX128},
});

nb::object helper(const char* name) { return nb::module_::import_("onnxc._arrays").attr(name); }

PyArrayObject* as_array(nb::handle array) { return reinterpret_cast<PyArrayObject*>(array.ptr()); }

std::optional<Tensor> try_borrow(nb::handle value) {
  if (PyArray_CheckExact(value.ptr()) == 0 || PyArray_ISCARRAY_RO(as_array(value)) == 0)
    return std::nullopt;
  PyArrayObject* array = as_array(value);
  for (const auto& [dtype, number] : kNumpyTypes) {
    if (number != PyArray_TYPE(array)) continue;
    return Tensor::borrow(dtype, {PyArray_DIMS(array), PyArray_DIMS(array) + PyArray_NDIM(array)},
                          PyArray_DATA(array), nullptr);
  }
  return std::nullopt;
}

[[noreturn]] void refuse_kind(nb::handle value, std::string_view wanted) {
  throw Error({.kind = Kind::BadInput,
               .message = fmt::format("it is not {}", wanted),
               .found = Py_TYPE(value.ptr())->tp_name});
}

RuntimeValue to_runtime_value(nb::handle value, const plan::Port& port,
                              std::span<const Container> containers,
                              std::vector<nb::object>& kept) {
  if (containers.empty()) return to_tensor(value, port.dtype, kept);
  if (nb::hasattr(value, "_onnxc_value"))  // An OrtValue.
    return to_runtime_value(nb::object(value.attr("_onnxc_value")), port, containers, kept);
  const auto item_of = [&](nb::handle item) {
    return to_runtime_value(item, port, containers.subspan(1), kept);
  };
  if (containers.front() == Container::Optional)
    return value.is_none() ? RuntimeValue::none() : RuntimeValue::some(item_of(value));
  if (containers.front() == Container::Map) {
    if (!nb::isinstance<nb::dict>(value)) refuse_kind(value, "a dict");
    const auto map = nb::borrow<nb::dict>(value);
    return RuntimeValue::map(to_tensor(map.keys(), port.key, kept),
                             to_tensor(map.values(), port.dtype, kept));
  }
  if (!nb::isinstance<nb::list>(value) && !nb::isinstance<nb::tuple>(value))
    refuse_kind(value, "a list");
  std::vector<RuntimeValue> items;
  for (const nb::handle item : nb::tuple(value)) items.push_back(item_of(item));
  return RuntimeValue::sequence(std::move(items));
}

nb::object array_of(int number, const Extents& extents, const Tensor& elements) {
  const int rank = static_cast<int>(extents.size());
  if (!elements.is_sole_owner() || !elements.is_aligned()) {
    nb::object copy = checked(PyArray_SimpleNew(rank, extents.data(), number));
    std::copy_n(elements.bytes(), elements.byte_size(),
                static_cast<std::byte*>(PyArray_DATA(as_array(copy))));
    return copy;
  }
  auto owned = std::make_unique<Tensor>(elements);
  void* data = owned->mutable_bytes();
  nb::capsule owner(owned.release(),
                    [](void* held) noexcept { delete static_cast<Tensor*>(held); });
  nb::object array = checked(PyArray_SimpleNewFromData(rank, extents.data(), number, data));
  if (PyArray_SetBaseObject(as_array(array), owner.release().ptr()) != 0) throw nb::python_error();
  return array;
}

nb::object array_of(const Tensor& tensor) {
  if (tensor.is_on_device()) return helper("DeviceArray")(DeviceTensor{tensor});
  for (const auto& [dtype, number] : kNumpyTypes)
    if (dtype == tensor.dtype()) return array_of(number, tensor.extents(), tensor);
  nb::list shape;
  for (const int64_t extent : tensor.extents()) shape.append(extent);
  if (tensor.dtype() != DType::String) {
    return helper("from_stored")(to_str(name_of(tensor.dtype())), shape,
                                 array_of(NPY_UINT8, {tensor.byte_size()}, tensor));
  }
  nb::list strings;
  for (const std::string& text : tensor.elements<std::string>()) strings.append(to_str(text));
  return helper("from_stored")("string", shape, strings);
}

}  // namespace

void import_numpy() {
  if (_import_array() != 0) throw nb::python_error();
}

Tensor to_tensor(nb::handle value, DType wanted, std::vector<nb::object>& kept) {
  kept.push_back(nb::borrow(value));
  if (std::optional<Tensor> tensor = try_borrow(value)) return std::move(*tensor);

  const nb::object stored = helper("try_to_store")(value, to_str(name_of(wanted)));
  if (nb::isinstance<nb::str>(stored)) throw Error(Kind::BadInput, to_text(stored));
  kept.push_back(stored);
  const DType dtype = dtype_from_name(to_text(stored[0])).value();
  Extents extents;
  for (const nb::handle extent : stored[1]) extents.push_back(nb::cast<int64_t>(extent));
  const nb::object elements = stored[2];
  if (dtype != DType::String)
    return Tensor::borrow(dtype, std::move(extents), PyArray_DATA(as_array(elements)), nullptr);
  std::vector<std::string> strings;
  for (const nb::handle text : elements) strings.push_back(to_text(text));
  return Tensor::of_strings(std::move(extents), std::move(strings));
}

Tensor to_tensor_anywhere(nb::handle value, DType wanted, runtime::cuda::Stream stream,
                          std::vector<nb::object>& kept) {
  if (PyArray_CheckExact(value.ptr()) != 0) return to_tensor(value, wanted, kept);
  const nb::object found = helper("try_on_device")(value, static_cast<uintptr_t>(stream));
  if (found.is_none()) return to_tensor(value, wanted, kept);
  if (nb::isinstance<nb::str>(found)) throw Error(Kind::BadInput, to_text(found));
  kept.push_back(found);
  return nb::cast<const DeviceTensor&>(found).tensor;
}

RuntimeValue to_runtime_value(nb::handle value, const plan::Port& port,
                              runtime::cuda::Stream stream, std::vector<nb::object>& kept) {
  if (port.containers.empty()) return to_tensor_anywhere(value, port.dtype, stream, kept);
  return to_runtime_value(value, port, port.containers, kept);
}

nb::object to_python(const RuntimeValue& value) {
  if (value.is_tensor()) return array_of(value.tensor());
  const std::span<const RuntimeValue> items = value.items();
  if (value.is(Container::Optional)) return items.empty() ? nb::none() : to_python(items.front());
  if (value.is(Container::Sequence)) {
    nb::list list;
    for (const RuntimeValue& item : items) list.append(to_python(item));
    return std::move(list);
  }
  const nb::list keys(to_python(items[0]).attr("tolist")());
  const nb::list values(to_python(items[1]).attr("tolist")());
  nb::dict map;
  for (size_t i = 0; i < keys.size(); ++i) map[keys[i]] = values[i];
  return std::move(map);
}

nb::object array_at(void* data, int item_bytes, std::span<const int64_t> extents,
                    std::span<const int64_t> strides, bool writable, nb::object owner) {
  int number = NPY_COMPLEX128;
  for (const auto& [dtype, each] : kNumpyTypes)
    if (bit_width(dtype) == 8 * item_bytes) number = each;
  const nb::object array =
      checked(PyArray_New(&PyArray_Type, static_cast<int>(extents.size()), extents.data(), number,
                          strides.data(), data, 0, writable ? NPY_ARRAY_WRITEABLE : 0, nullptr));
  if (PyArray_SetBaseObject(as_array(array), owner.release().ptr()) != 0) throw nb::python_error();
  return array;
}

}  // namespace onnxc::python

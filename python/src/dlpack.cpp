#include "dlpack.h"

#include <nanobind/ndarray.h>

#include <array>
#include <vector>

#include "values.h"

namespace onnxc::python {
namespace {

using Code = nb::dlpack::dtype_code;

constexpr auto kCodes = std::to_array<std::pair<DType, Code>>({
    {DType::Bool, Code::Bool},
    {DType::I8, Code::Int},
    {DType::I16, Code::Int},
    {DType::I32, Code::Int},
    {DType::I64, Code::Int},
    {DType::U8, Code::UInt},
    {DType::U16, Code::UInt},
    {DType::U32, Code::UInt},
    {DType::U64, Code::UInt},
    {DType::F16, Code::Float},
    {DType::F32, Code::Float},
    {DType::F64, Code::Float},
    {DType::C64, Code::Complex},
    {DType::C128, Code::Complex},
    {DType::BF16, Code::Bfloat},
    {DType::F8E4M3FN, Code::Float8_E4M3FN},
    {DType::F8E4M3FNUZ, Code::Float8_E4M3FNUZ},
    {DType::F8E5M2, Code::Float8_E5M2},
    {DType::F8E5M2FNUZ, Code::Float8_E5M2FNUZ},
    {DType::F8E8M0, Code::Float8_E8M0FNU},
});

nb::dlpack::dtype dlpack_type(const std::pair<DType, Code>& row) {
  return {static_cast<uint8_t>(row.second), static_cast<uint8_t>(bit_width(row.first)), 1};
}

nb::dlpack::dtype dlpack_type(DType dtype) {
  for (const auto& row : kCodes)
    if (row.first == dtype) return dlpack_type(row);
  throw nb::buffer_error("onnxc gives no such element type by DLPack");
}

DType dtype_of(nb::dlpack::dtype type) {
  for (const auto& row : kCodes)
    if (dlpack_type(row) == type) return row.first;
  throw nb::type_error("onnxc takes no such element type by DLPack");
}

template <class View>
nb::capsule holder_of(const View& view) {
  return {new View(view), [](void* held) noexcept { delete static_cast<View*>(held); }};
}

template <class View>
nb::tuple view_of(const View& view, bool writable) {
  const DType dtype = dtype_of(view.dtype());
  const auto item_bytes = static_cast<int>(view.itemsize());
  std::vector<int64_t> strides;
  for (size_t axis = 0; axis < view.ndim(); ++axis)
    strides.push_back(view.stride(axis) * item_bytes);
  return nb::make_tuple(
      array_at(const_cast<void*>(static_cast<const void*>(view.data())), item_bytes,
               {view.shape_ptr(), view.ndim()}, strides, writable, holder_of(view)),
      to_str(name_of(dtype)));
}

template <class View>
DeviceTensor device_tensor_of(const View& view, bool writable) {
  Extents extents(view.shape_ptr(), view.shape_ptr() + view.ndim());
  int64_t dense_stride = 1;
  for (size_t axis = view.ndim(); view.size() != 0 && axis-- > 0; dense_stride *= extents[axis]) {
    if (extents[axis] != 1 && view.stride(axis) != dense_stride)
      throw nb::value_error("a tensor on a GPU must be dense and row-major: make it contiguous");
  }
  return {Tensor::on_device(dtype_of(view.dtype()), std::move(extents), view.data(), nullptr,
                            view.device_id()),
          holder_of(view), writable};
}

// The start of DLPack's DLManagedTensorVersioned.
struct VersionedTensor {
  uint32_t major;
  uint32_t minor;
  void* context;
  void (*deleter)(VersionedTensor*);
  uint64_t flags;
  nb::dlpack::dltensor tensor;
};

}  // namespace

nb::tuple view_dlpack(nb::handle tensor) {
  if (nb::ndarray<nb::device::cpu> view; nb::try_cast(tensor, view, false))
    return view_of(view, true);
  if (nb::ndarray<nb::ro, nb::device::cpu> view; nb::try_cast(tensor, view, false))
    return view_of(view, false);
  throw nb::type_error("it is no DLPack tensor on the CPU");
}

nb::object share_by_dlpack(nb::handle array, nb::handle type_name) {
  const auto view = nb::cast<nb::ndarray<nb::ro, nb::c_contig>>(array, false);
  const std::vector<size_t> extents(view.shape_ptr(), view.shape_ptr() + view.ndim());
  const auto type = dlpack_type(dtype_from_name(to_text(type_name)).value());
  if (!nb::cast<bool>(array.attr("flags").attr("writeable"))) {
    return nb::cast(nb::ndarray<nb::array_api, nb::ro>(view.data(), extents.size(), extents.data(),
                                                       array, nullptr, type));
  }
  return nb::cast(nb::ndarray<nb::array_api>(const_cast<void*>(view.data()), extents.size(),
                                             extents.data(), array, nullptr, type));
}

bool is_cuda_capsule(nb::handle capsule) {
  const nb::dlpack::dltensor* tensor = nullptr;
  if (PyCapsule_IsValid(capsule.ptr(), "dltensor") != 0)
    tensor = static_cast<nb::dlpack::dltensor*>(PyCapsule_GetPointer(capsule.ptr(), "dltensor"));
  if (constexpr const char* kName = "dltensor_versioned";
      PyCapsule_IsValid(capsule.ptr(), kName) != 0) {
    const auto* whole = static_cast<VersionedTensor*>(PyCapsule_GetPointer(capsule.ptr(), kName));
    if (whole->major == 1) tensor = &whole->tensor;
  }
  return tensor != nullptr && tensor->device.device_type == nb::device::cuda::value;
}

DeviceTensor view_cuda_capsule(nb::handle capsule) {
  if (nb::ndarray<nb::device::cuda> view; nb::try_cast(capsule, view, false))
    return device_tensor_of(view, true);
  if (nb::ndarray<nb::ro, nb::device::cuda> view; nb::try_cast(capsule, view, false))
    return device_tensor_of(view, false);
  throw nb::type_error("it is no DLPack tensor on an NVIDIA GPU");
}

nb::object share_device_tensor(nb::handle tensor) {
  const auto& [own, lender, is_writable] = nb::cast<const DeviceTensor&>(tensor);
  const std::vector<size_t> extents(own.extents().begin(), own.extents().end());
  const auto type = dlpack_type(own.dtype());
  constexpr int kCuda = nb::device::cuda::value;
  if (!is_writable) {
    return nb::cast(nb::ndarray<nb::array_api, nb::ro>(own.bytes(), extents.size(), extents.data(),
                                                       tensor, nullptr, type, kCuda, own.device()));
  }
  return nb::cast(nb::ndarray<nb::array_api>(const_cast<std::byte*>(own.bytes()), extents.size(),
                                             extents.data(), tensor, nullptr, type, kCuda,
                                             own.device()));
}

}  // namespace onnxc::python

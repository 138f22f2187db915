#include "device_tensor.h"

#include <fmt/core.h>

#include <cstdint>
#include <functional>
#include <utility>
#include <vector>

#include "conversions.h"
#include "dlpack.h"
#include "runtime/cuda/device.h"
#include "values.h"
#include "without_gil.h"

namespace onnxc::python {
namespace {

namespace cuda = runtime::cuda;

DType element_named(nb::handle name) {
  const DType dtype = dtype_from_name(to_text(name)).value();
  if (dtype == DType::String) throw Error(Kind::BadInput, "a GPU holds no strings");
  return dtype;
}

Extents extents_of(nb::handle shape) {
  Extents extents;
  for (const nb::handle size : shape)
    extents.push_back(nb::cast<int64_t>(checked(PyNumber_Index(size.ptr()))));
  return extents;
}

DeviceTensor zeros(nb::handle type_name, nb::handle shape, int gpu) {
  DeviceTensor made;
  without_gil([&, dtype = element_named(type_name), extents = extents_of(shape)] {
    made.tensor = cuda::allocate(dtype, extents, gpu);
  });
  return made;
}

// A kernel that followed a wrong address would spoil the card for the whole process.
DeviceTensor at(uintptr_t number, nb::handle type_name, nb::handle shape, int gpu) {
  const auto* address = reinterpret_cast<const void*>(number);  // NOLINT(*-no-int-to-ptr)
  Tensor tensor =
      Tensor::on_device(element_named(type_name), extents_of(shape), address, nullptr, gpu);
  if (tensor.size() != 0 && cuda::device_of(address) != gpu)
    throw Error(Kind::BadInput, fmt::format("the memory at {:#x} is not cuda://{}'s", number, gpu));
  return {std::move(tensor)};
}

void copy_from(DeviceTensor& to, nb::handle value) {
  if (!to.is_writable) throw Error(Kind::BadInput, "the tensor is read-only");
  std::vector<nb::object> kept;
  const Tensor from = to_tensor_anywhere(value, to.tensor.dtype(), cuda::Stream::Default, kept);
  ONNXC_CHECK(from.byte_size() == to.tensor.byte_size());
  without_gil([&] { cuda::copy(to.tensor, from); });
}

nb::object to_host(const DeviceTensor& own) {
  Tensor copy;
  without_gil([&] { copy = cuda::to_host(own.tensor); });
  return to_python(RuntimeValue(std::move(copy)));
}

nb::list usable_gpus() {
  std::vector<int> usable;
  without_gil([&] {
    for (int gpu = 0, count = cuda::card_count(); gpu < count; ++gpu) {
      try {
        cuda::describe_card(gpu);
        usable.push_back(gpu);
      } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a session on it says why.
      }
    }
  });
  return list_of(usable, std::identity());
}

// For all of its streams, if `stream` is 0.
void wait_for_gpu(int gpu, uintptr_t stream) {
  without_gil(
      [&] { stream == 0 ? cuda::synchronize(gpu) : cuda::synchronize(gpu, cuda::Stream{stream}); });
}

}  // namespace

void define_device_tensor(nb::module_& module) {
  using Own = const DeviceTensor&;
  module.def("usable_gpus", usable_gpus);
  module.def("wait_for_gpu", wait_for_gpu);
  nb::class_<DeviceTensor>(module, "DeviceTensor")
      .def_static("zeros", zeros)
      .def_static("at", at)
      .def_static("is_in_capsule", is_cuda_capsule)
      .def_static("from_capsule", view_cuda_capsule)
      .def_prop_ro("address", [](Own d) { return reinterpret_cast<uintptr_t>(d.tensor.bytes()); })
      .def_prop_ro("device", [](Own d) { return d.tensor.device(); })
      .def_prop_ro("nbytes", [](Own d) { return d.tensor.byte_size(); })
      .def_prop_ro("shape", [](Own d) { return list_of(d.tensor.extents(), std::identity()); })
      .def_prop_ro("type_name", [](Own d) { return to_str(name_of(d.tensor.dtype())); })
      .def_ro("is_writable", &DeviceTensor::is_writable)
      .def("copy_from", copy_from)
      .def("to_host", to_host)
      .def("lend",
           [](Own d, uintptr_t stream) {
             without_gil([&] { cuda::lend(d.tensor, cuda::Stream{stream}); });
           })
      .def("share", share_device_tensor);
}

}  // namespace onnxc::python

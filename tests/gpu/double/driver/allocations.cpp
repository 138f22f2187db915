// Device memory and pinned memory.
#include <algorithm>

#include "driver/driver.h"

namespace onnxc::cuda_double {
namespace {

uint64_t free_bytes() {
  const uint64_t total = driver().settings.number("MEMORY");
  return total - std::min(total, driver().memory.bytes_on(current_context().device));
}

void allocate_pinned(void** pointer, size_t bytes) {
  forbid_during_capture();
  require(bytes != 0, CUDA_ERROR_INVALID_VALUE, "no bytes");
  out(pointer) = driver().memory.allocate(bytes, current_context().device, true).data;
}

// It waits for the card first, as the driver does. Memory goes even after a sticky error.
CUresult release(uint64_t address, bool is_pinned, bool is_owned) {
  current_context();
  forbid_during_capture();
  if (address == 0) return CUDA_SUCCESS;
  const Allocation* found = driver().memory.find(address);
  require(found != nullptr && found->address == address && found->is_pinned == is_pinned &&
              (found->owned != nullptr) == is_owned,
          is_owned ? CUDA_ERROR_INVALID_VALUE : CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED,
          "{:#x} is not the start of such an allocation", address);
  const CUresult sticky = synchronize(driver().contexts[found->device]);
  driver().memory.free(*found);
  return sticky;
}

// Memory that the driver does not know gets null values.
void get_attribute(void* value, CUpointer_attribute attribute, CUdeviceptr address) {
  const Allocation* found = driver().memory.find(address);
  const auto give = [&]<typename T>(T answer) { out(static_cast<T*>(value)) = answer; };
  const bool is_known = found != nullptr;
  if (attribute == CU_POINTER_ATTRIBUTE_MEMORY_TYPE)
    give(is_known ? unsigned{found->is_pinned ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE} : 0U);
  else if (attribute == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL)
    give(is_known ? found->device : int{CU_DEVICE_INVALID});
  else if (attribute == CU_POINTER_ATTRIBUTE_IS_MANAGED)
    give(0U);
  else if (attribute == CU_POINTER_ATTRIBUTE_CONTEXT)
    give(is_known ? handle_of(driver().contexts[found->device]) : nullptr);
  else if (attribute == CU_POINTER_ATTRIBUTE_DEVICE_POINTER)
    give(is_known ? address : 0);
  else if (attribute == CU_POINTER_ATTRIBUTE_RANGE_START_ADDR)
    give(is_known ? found->address : 0);
  else if (attribute == CU_POINTER_ATTRIBUTE_RANGE_SIZE)
    give(is_known ? found->bytes : 0);
  else
    fail(CUDA_ERROR_INVALID_VALUE, "the double does not know attribute {}",
         static_cast<int>(attribute));
}

}  // namespace

extern "C" {

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  return call(__func__, Needs::Context, [&] {
    out(free) = free_bytes();
    out(total) = driver().settings.number("MEMORY");
  });
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  return call(__func__, Needs::Context, [&] {
    forbid_during_capture();
    require(bytes != 0, CUDA_ERROR_INVALID_VALUE, "no bytes");
    if (bytes > free_bytes()) return CUDA_ERROR_OUT_OF_MEMORY;
    out(address) = driver().memory.allocate(bytes, current_context().device, false).address;
    return CUDA_SUCCESS;
  });
}

CUresult cuMemFree(CUdeviceptr address) {
  return call(__func__, Needs::Init, [&] { return release(address, false, true); });
}

CUresult cuMemAllocHost(void** pointer, size_t bytes) {
  return call(__func__, Needs::Context, [&] { allocate_pinned(pointer, bytes); });
}

CUresult cuMemHostAlloc(void** pointer, size_t bytes, unsigned /*flags*/) {
  return call(__func__, Needs::Context, [&] { allocate_pinned(pointer, bytes); });
}

CUresult cuMemFreeHost(void* pointer) {
  return call(__func__, Needs::Init,
              [&] { return release(reinterpret_cast<uint64_t>(pointer), true, true); });
}

CUresult cuMemHostRegister(void* pointer, size_t bytes, unsigned /*flags*/) {
  return call(__func__, Needs::Context, [&] {
    forbid_during_capture();
    const auto start = reinterpret_cast<uint64_t>(pointer);
    for (const auto& [address, each] : driver().memory.allocations())
      require(address >= start + bytes || address + each.bytes <= start,
              CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED, "some of it is pinned already");
    driver().memory.pin(&out(static_cast<std::byte*>(pointer)), bytes, current_context().device);
  });
}

CUresult cuMemHostUnregister(void* pointer) {
  return call(__func__, Needs::Init,
              [&] { return release(reinterpret_cast<uint64_t>(pointer), true, false); });
}

CUresult cuPointerGetAttribute(void* value, CUpointer_attribute attribute, CUdeviceptr address) {
  return call(__func__, Needs::Init, [&] {
    if (driver().memory.find(address) == nullptr) return CUDA_ERROR_INVALID_VALUE;
    get_attribute(value, attribute, address);
    return CUDA_SUCCESS;
  });
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* attributes, void** values,
                                CUdeviceptr address) {
  return call(__func__, Needs::Init, [&] {
    for (unsigned i = 0; i < count; ++i) get_attribute(values[i], attributes[i], address);
  });
}

}  // extern "C"
}  // namespace onnxc::cuda_double

// Copies and memsets, which return as early as "API synchronization behavior" in the manual allows.
#include <algorithm>
#include <cstring>

#include "driver/driver.h"

namespace onnxc::cuda_double {
namespace {

enum class Place : uint8_t { Host, Device, Either };

struct Side {
  uint64_t address;
  Place place;
  size_t pitch = 0;
};

struct Copy {
  Side to;
  Side from;
  size_t width;
  size_t height = 1;

  size_t span_of(const Side& side) const { return (side.pitch * (height - 1)) + width; }
};

Side host(const void* pointer) { return {reinterpret_cast<uint64_t>(pointer), Place::Host}; }
Side device(CUdeviceptr address) { return {address, Place::Device}; }

bool is_pageable(const Side& side) {
  return !Memory::is_device_address(side.address) && driver().memory.find(side.address) == nullptr;
}

void check(const Side& side, size_t bytes) {
  constexpr CUresult kInvalid = CUDA_ERROR_INVALID_VALUE;
  require(side.address != 0, kInvalid, "an address is null");
  require(side.place != Place::Host || !Memory::is_device_address(side.address), kInvalid,
          "{:#x} is no address of the host", side.address);
  if (side.place != Place::Device && is_pageable(side)) return;
  try {
    driver().memory.holder(side.address, bytes);
  } catch (const Fault& fault) {
    throw Fault(kInvalid, fault.what());
  }
}

std::byte* data_at(uint64_t address, size_t bytes, bool was_pageable = false) {
  if (was_pageable) return reinterpret_cast<std::byte*>(address);  // NOLINT(*-no-int-to-ptr)
  const Allocation& allocation = driver().memory.holder(address, bytes);
  return allocation.data + (address - allocation.address);
}

CUresult submit_copy(const Copy& copy, CUstream on, bool is_async) {
  Stream& stream = stream_of(on);
  if (copy.width == 0 || copy.height == 0) return CUDA_SUCCESS;
  check(copy.to, copy.span_of(copy.to));
  check(copy.from, copy.span_of(copy.from));
  const bool to_device = Memory::is_device_address(copy.to.address);
  const bool from_device = Memory::is_device_address(copy.from.address);
  const bool to_pageable = is_pageable(copy.to);
  const bool from_pageable = is_pageable(copy.from);
  const bool is_captured = stream.end.capture != nullptr;
  require(copy.height > 1 || copy.to.address == copy.from.address ||
              (copy.to.address - copy.from.address >= copy.width &&
               copy.from.address - copy.to.address >= copy.width),
          CUDA_ERROR_INVALID_VALUE, "the source and the destination overlap");

  std::vector<std::byte> staged;
  if (from_pageable && !is_captured) {
    if (!is_async) synchronize(stream);
    const std::byte* source = data_at(copy.from.address, 0, true);
    staged.assign(source, source + copy.span_of(copy.from));
  }
  const std::string name =
      fmt::format("bytes.{}_to_{}", from_device ? "device" : "host", to_device ? "device" : "host");
  submit(stream,
         {CU_GRAPH_NODE_TYPE_MEMCPY, [=, staged = std::move(staged)] {
            std::byte* to = data_at(copy.to.address, copy.span_of(copy.to), to_pageable);
            const std::byte* from =
                staged.empty() ? data_at(copy.from.address, copy.span_of(copy.from), from_pageable)
                               : staged.data();
            for (size_t row = 0; row < copy.height; ++row)
              std::memmove(to + (row * copy.to.pitch), from + (row * copy.from.pitch), copy.width);
            driver().counts[name] += copy.width * copy.height;
          }});
  // Even a synchronous copy to the card may still be on its way, unless it reads pinned memory.
  const bool waits = is_async ? to_pageable : !to_device || (!from_device && !from_pageable);
  return waits && !is_captured ? synchronize(stream) : stream.context->sticky;
}

CUresult copy_now(const char* function, const Copy& copy) {
  return call(function, Needs::Context, [&] { return submit_copy(copy, nullptr, false); });
}

CUresult copy_later(const char* function, const Copy& copy, CUstream stream) {
  return call(function, Needs::Context, [&] { return submit_copy(copy, stream, true); });
}

Copy copy_of(const CUDA_MEMCPY2D& p) {
  const auto side = [&](CUmemorytype type, const void* pointer, CUdeviceptr address, size_t x,
                        size_t y, size_t pitch) {
    require(type != CU_MEMORYTYPE_ARRAY && pitch >= x + p.WidthInBytes && pitch <= INT32_MAX,
            CUDA_ERROR_INVALID_VALUE, "a wrong pitch or type of memory");
    const Side start = type == CU_MEMORYTYPE_HOST ? host(pointer) : device(address);
    return Side{start.address + (y * pitch) + x,
                type == CU_MEMORYTYPE_UNIFIED ? Place::Either : start.place, pitch};
  };
  return {side(p.dstMemoryType, p.dstHost, p.dstDevice, p.dstXInBytes, p.dstY, p.dstPitch),
          side(p.srcMemoryType, p.srcHost, p.srcDevice, p.srcXInBytes, p.srcY, p.srcPitch),
          p.WidthInBytes, p.Height};
}

template <typename T>
CUresult fill(const char* function, CUdeviceptr address, T value, size_t count, CUstream on) {
  return call(function, Needs::Context, [&] {
    Stream& stream = stream_of(on);
    if (count == 0) return;
    require(address % sizeof(T) == 0, CUDA_ERROR_INVALID_VALUE, "the address is misaligned");
    check(device(address), count * sizeof(T));
    submit(stream, {CU_GRAPH_NODE_TYPE_MEMSET, [=] {
                      std::fill_n(reinterpret_cast<T*>(data_at(address, count * sizeof(T))), count,
                                  value);
                    }});
  });
}

}  // namespace

extern "C" {

CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
  return copy_now(__func__, {{to, Place::Either}, {from, Place::Either}, bytes});
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, size_t bytes) {
  return copy_now(__func__, {device(to), host(from), bytes});
}

CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t bytes) {
  return copy_now(__func__, {host(to), device(from), bytes});
}

CUresult cuMemcpyDtoD(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
  return copy_now(__func__, {device(to), device(from), bytes});
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return copy_later(__func__, {{to, Place::Either}, {from, Place::Either}, bytes}, stream);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  return copy_later(__func__, {device(to), host(from), bytes}, stream);
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return copy_later(__func__, {host(to), device(from), bytes}, stream);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return copy_later(__func__, {device(to), device(from), bytes}, stream);
}

CUresult cuMemcpy2D(const CUDA_MEMCPY2D* copy) {
  return call(__func__, Needs::Context,
              [&] { return submit_copy(copy_of(out(copy)), nullptr, false); });
}

CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D* copy, CUstream stream) {
  return call(__func__, Needs::Context,
              [&] { return submit_copy(copy_of(out(copy)), stream, true); });
}

CUresult cuMemsetD8(CUdeviceptr address, unsigned char value, size_t count) {
  return fill(__func__, address, value, count, nullptr);
}

CUresult cuMemsetD32(CUdeviceptr address, unsigned value, size_t count) {
  return fill(__func__, address, value, count, nullptr);
}

CUresult cuMemsetD8Async(CUdeviceptr address, unsigned char value, size_t count, CUstream stream) {
  return fill(__func__, address, value, count, stream);
}

CUresult cuMemsetD32Async(CUdeviceptr address, unsigned value, size_t count, CUstream stream) {
  return fill(__func__, address, value, count, stream);
}

}  // extern "C"
}  // namespace onnxc::cuda_double

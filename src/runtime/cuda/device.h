// NVIDIA cards and tensors in their memory, for the clients of a session.
//
// The first call opens the driver. Any thread may call these, and its CUDA context stays as it was.
// They throw Kind::UnsupportedGpu if there is no such card or it cannot be used, Kind::OutOfMemory
// and Kind::GpuFailed. Tensors may outlive every session.
#pragma once

#include <cstdint>
#include <string>

#include "base/target/target.h"
#include "base/tensor/tensor.h"

namespace onnxc::runtime::cuda {

// A CUstream or cudaStream_t of the caller's, in the card's primary context.
enum class Stream : uintptr_t {  // NOLINT(performance-enum-size): it holds any handle.
  Null = 0,
  Default = 1,    // The legacy default stream, as CUDA and DLPack number it. Null means it too.
  PerThread = 2,  // The calling thread's default stream.
};

// ---- Cards

struct CardDescription {
  std::string name;  // "NVIDIA H100 80GB HBM3"
  int64_t memory_bytes = 0;
  Target target;  // The newest named one that it runs, with the card's own limits.
};

int card_count();  // Of any age. Where there is no driver that will do, it is 0 and no error.
CardDescription describe_card(int card);

// ---- Tensors, of any type but strings

Tensor allocate(DType dtype, Extents extents, int card);  // Of zeros.

// These wait for what runs and the default stream do to the tensors, and end when the copy has.
Tensor to_device(const Tensor& tensor, int card);  // Itself if it is there.
Tensor to_host(const Tensor& tensor);              // Likewise.
void copy(Tensor& to, const Tensor& from);         // Of one byte size. Each may be on either side.

// The card whose memory it is, or kHostMemory. Managed memory counts as a card's.
int device_of(const void* address);

// ---- Order

// Work that is put on `stream` from now on sees the tensor complete, and may go on after the tensor
// is dropped. This is what DLPack asks of a producer. It does nothing for memory of the caller's.
void lend(const Tensor& tensor, Stream stream);

void synchronize(int card);  // Waits for all of its streams.
void synchronize(int card, Stream stream);

}  // namespace onnxc::runtime::cuda

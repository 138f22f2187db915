#include "base/tensor/stack.h"

#include <fmt/core.h>

#include "base/support/checked.h"
#include "base/tensor/rows.h"

namespace onnxc::inline base {
namespace {

[[noreturn]] void fail_to_fit(std::string_view verb, std::span<const Tensor> tensors, size_t odd) {
  throw Error({.kind = Kind::ShapeMismatch,
               .message = fmt::format("cannot {} tensors that differ: number 0 is {}, and number "
                                      "{} is {}",
                                      verb, describe(tensors[0]), odd, describe(tensors[odd])),
               .found = describe(tensors[odd]),
               .expected = describe(tensors[0])});
}

// For each position along the axes before `axis`, the result has a block of each tensor in turn.
Tensor interleave(std::span<const Tensor> tensors, int axis, const Extents& extents) {
  Tensor result = Tensor::uninitialized(tensors[0].dtype(), extents);
  if (result.size() == 0) return result;
  const int64_t blocks = element_count(std::span(extents).first(axis));
  const int64_t stride = result.size() / blocks;
  int64_t offset = 0;
  for (const Tensor& tensor : tensors) {
    const int64_t length = tensor.size() / blocks;
    if (length == 0) continue;
    for (int64_t block = 0; block < blocks; ++block)
      copy_elements(result, (block * stride) + offset, tensor, block * length, length);
    offset += length;
  }
  return result;
}

}  // namespace

Tensor stack(std::span<const Tensor> tensors, int axis) {
  ONNXC_CHECK(!tensors.empty() && axis >= 0 && axis <= tensors[0].rank());
  Extents extents = tensors[0].extents();
  for (size_t i = 1; i < tensors.size(); ++i) {
    if (tensors[i].dtype() != tensors[0].dtype() || tensors[i].extents() != extents)
      fail_to_fit("stack", tensors, i);
  }
  extents.insert(extents.begin() + axis, std::ssize(tensors));
  return interleave(tensors, axis, extents);
}

Tensor concatenate(std::span<const Tensor> tensors, int axis) {
  ONNXC_CHECK(!tensors.empty() && axis >= 0 && axis < tensors[0].rank());
  Extents extents = tensors[0].extents();
  int64_t total = 0;
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (tensors[i].rank() > axis) extents[axis] = tensors[i].extents()[axis];
    if (tensors[i].dtype() != tensors[0].dtype() || tensors[i].extents() != extents)
      fail_to_fit("concatenate", tensors, i);
    total = checked_add(total, extents[axis]);
  }
  extents[axis] = total;
  return interleave(tensors, axis, extents);
}

}  // namespace onnxc::inline base

#include "codegen/fusion/quantised_matrix.h"

#include <utility>

#include "base/tensor/rows.h"

namespace onnxc::codegen {

QuantisedElements::QuantisedElements(Tensor values, Tensor zero_points, Tensor scales)
    : values_(std::move(values)),
      zero_points_(std::move(zero_points)),
      scales_(std::move(scales)),
      bytes_(values_.bytes()),
      bits_(bit_width(values_.dtype())),
      offset_(static_cast<uint32_t>(sign_offset(values_.dtype()))) {}

float QuantisedElements::zero_point(int64_t element) const {
  return broadcast_element(zero_points_, element) + static_cast<float>(offset_);
}

float QuantisedElements::scale(int64_t element) const {
  return broadcast_element(scales_, element);
}

float QuantisedElements::broadcast_element(const Tensor& parameter, int64_t element) const {
  const Extents& extents = values_.extents();
  int64_t index = 0;
  int64_t stride = 1;
  for (size_t axis = extents.size(); axis-- > 0; element /= extents[axis]) {
    if (parameter.extents()[axis] != 1) index += element % extents[axis] * stride;
    stride *= parameter.extents()[axis];
  }
  return read_element<float>(parameter, index);
}

}  // namespace onnxc::codegen

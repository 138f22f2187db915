// The families of operators. Each file in this folder defines the table of one.
#pragma once

#include <initializer_list>

#include "frontend/importer/registry.h"

// clang-format off
#define ONNXC_FAMILIES(X) \
  X(kActivationOperators) \
  X(kAttentionOperators) \
  X(kBlockWeightsOperators) \
  X(kContainerOperators) \
  X(kContribAttentionOperators) \
  X(kContribFusedOperators) \
  X(kControlOperators) \
  X(kConvolutionOperators) \
  X(kEinsumOperators) \
  X(kElementwiseOperators) \
  X(kGroupQueryAttentionOperators) \
  X(kImageOperators) \
  X(kIndexingOperators) \
  X(kIntegerOperators) \
  X(kLossOperators) \
  X(kMatrixOperators) \
  X(kMlFeaturesOperators) \
  X(kMlModelsOperators) \
  X(kNormalizationOperators) \
  X(kPackingOperators) \
  X(kPoolingOperators) \
  X(kQuantizationOperators) \
  X(kRandomOperators) \
  X(kRecurrenceOperators) \
  X(kReductionOperators) \
  X(kResizeOperators) \
  X(kSamplingOperators) \
  X(kShapeOperators) \
  X(kSignalOperators) \
  X(kSlicingOperators) \
  X(kTextOperators)
// clang-format on

namespace onnxc::frontend {

using Family = std::initializer_list<Operator>;

#define ONNXC_DECLARE(family) extern const Family family;
ONNXC_FAMILIES(ONNXC_DECLARE)
#undef ONNXC_DECLARE

}  // namespace onnxc::frontend

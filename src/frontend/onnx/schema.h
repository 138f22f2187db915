// The numbers of the fields that onnxc uses, from onnx-ml.proto and onnx-data.proto.
#pragma once

#include <cstdint>

namespace onnxc::frontend::onnx {

struct ModelField {
  static constexpr uint32_t kIrVersion = 1, kProducer = 2, kDomain = 4, kVersion = 5,
                            kDescription = 6, kGraph = 7, kOpset = 8, kMetadata = 14,
                            kFunction = 25;
};

struct OpsetField {
  static constexpr uint32_t kDomain = 1, kVersion = 2;
};

// StringStringEntryProto
struct EntryField {
  static constexpr uint32_t kKey = 1, kValue = 2;
};

struct FunctionField {
  static constexpr uint32_t kName = 1, kInput = 4, kOutput = 5, kParameter = 6, kNode = 7,
                            kOpset = 9, kDomain = 10, kDefault = 11, kOverload = 13;
};

struct GraphField {
  static constexpr uint32_t kNode = 1, kName = 2, kInitializer = 5, kDescription = 10, kInput = 11,
                            kOutput = 12, kValueInfo = 13, kSparseInitializer = 15;
};

struct NodeField {
  static constexpr uint32_t kInput = 1, kOutput = 2, kName = 3, kOpType = 4, kAttribute = 5,
                            kDomain = 7, kOverload = 8;
};

struct AttributeField {
  static constexpr uint32_t kName = 1, kFloat = 2, kInt = 3, kString = 4, kTensor = 5, kGraph = 6,
                            kFloats = 7, kInts = 8, kStrings = 9, kTensors = 10, kGraphs = 11,
                            kValueType = 14, kValueTypes = 15, kType = 20, kReference = 21,
                            kSparseTensor = 22, kSparseTensors = 23;
};

struct ValueInfoField {
  static constexpr uint32_t kName = 1, kType = 2;
};

struct TypeField {
  static constexpr uint32_t kTensor = 1, kSequence = 4, kMap = 5, kSparseTensor = 8, kOptional = 9;
};

struct TensorTypeField {
  static constexpr uint32_t kElementType = 1, kShape = 2;
};

// TypeProto.Sequence and TypeProto.Optional
struct ContainerTypeField {
  static constexpr uint32_t kItem = 1;
};

struct MapTypeField {
  static constexpr uint32_t kKey = 1, kValue = 2;
};

struct ShapeField {
  static constexpr uint32_t kDimension = 1;
};

struct DimensionField {
  static constexpr uint32_t kValue = 1, kName = 2, kDenotation = 3;
};

struct TensorField {
  static constexpr uint32_t kDims = 1, kDataType = 2, kFloatData = 4, kInt32Data = 5,
                            kStringData = 6, kInt64Data = 7, kName = 8, kRawData = 9,
                            kDoubleData = 10, kUint64Data = 11, kExternalData = 13,
                            kDataLocation = 14;
};

struct SparseTensorField {
  static constexpr uint32_t kValues = 1, kIndices = 2, kDims = 3;
};

// SequenceProto and OptionalProto. The item type is the number of the items' field, less two.
struct ContainerField {
  static constexpr uint32_t kName = 1, kItemType = 2, kTensor = 3, kSparseTensor = 4, kSequence = 5,
                            kMap = 6, kOptional = 7;
};

struct MapField {
  static constexpr uint32_t kName = 1, kKeyType = 2, kKeys = 3, kStringKeys = 4, kValues = 5;
};

}  // namespace onnxc::frontend::onnx

/* The interface of a library from `onnx-mlir --EmitLib`, which one from `onnxc compile --emit so`
 * has too. A program declares the entry point itself:
 *
 *   OMTensorList* run_main_graph(OMTensorList* inputs);
 *
 * It returns NULL on failure, prints why, and sets errno. See docs/shared-library.md. */
#ifndef ONNXC_ONNX_MLIR_RUNTIME_H
#define ONNXC_ONNX_MLIR_RUNTIME_H

/* Programs that were written for onnx-mlir's header count on these. */
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

/* NOLINTBEGIN(modernize-*, performance-enum-size, readability-identifier-naming): this is C. */
#ifdef __cplusplus
extern "C" {
#endif

/* As ONNX's TensorProto.DataType up to 19, and different from there on. */
/* clang-format off */
typedef enum OM_DATA_TYPE
#ifdef __cplusplus
  : unsigned /* As in C, it holds numbers that have no name too. */
#endif
{
  ONNX_TYPE_UNDEFINED = 0,
  ONNX_TYPE_FLOAT = 1,
  ONNX_TYPE_UINT8 = 2,
  ONNX_TYPE_INT8 = 3,
  ONNX_TYPE_UINT16 = 4,
  ONNX_TYPE_INT16 = 5,
  ONNX_TYPE_INT32 = 6,
  ONNX_TYPE_INT64 = 7,
  ONNX_TYPE_STRING = 8, /* Each element is a const char*. */
  ONNX_TYPE_BOOL = 9,
  ONNX_TYPE_FLOAT16 = 10,
  ONNX_TYPE_DOUBLE = 11,
  ONNX_TYPE_UINT32 = 12,
  ONNX_TYPE_UINT64 = 13,
  ONNX_TYPE_COMPLEX64 = 14,
  ONNX_TYPE_COMPLEX128 = 15,
  ONNX_TYPE_BFLOAT16 = 16,
  ONNX_TYPE_FLOAT8E4M3FN = 17,
  ONNX_TYPE_FLOAT8E4M3FNUZ = 18,
  ONNX_TYPE_FLOAT8E5M2 = 19,
  ONNX_TYPE_UINT4 = 20, /* These two take a byte for each element. */
  ONNX_TYPE_INT4 = 21
} OM_DATA_TYPE;
/* clang-format on */

extern const int OM_DATA_TYPE_SIZE[];
extern const char* OM_DATA_TYPE_NAME[];
static inline int getDataTypeSize(OM_DATA_TYPE type) { return OM_DATA_TYPE_SIZE[type]; }

typedef struct OMTensor OMTensor;
typedef struct OMTensorList OMTensorList;

/* All copy the shape, and return NULL on failure. A tensor that owns its data calls `free` on it.
 */
OMTensor* omTensorCreate(void* data, const int64_t* shape, int64_t rank, OM_DATA_TYPE type);
OMTensor* omTensorCreateWithOwnership(void* data, const int64_t* shape, int64_t rank,
                                      OM_DATA_TYPE type, int64_t owning);
OMTensor* omTensorCreateEmpty(const int64_t* shape, int64_t rank, OM_DATA_TYPE type);
void omTensorDestroy(OMTensor* tensor);

void* omTensorGetDataPtr(const OMTensor* tensor);
void* omTensorGetAllocatedPtr(const OMTensor* tensor);
const int64_t* omTensorGetShape(const OMTensor* tensor);
void omTensorSetShape(OMTensor* tensor, const int64_t* shape);
const int64_t* omTensorGetStrides(const OMTensor* tensor);
void omTensorSetStrides(OMTensor* tensor, const int64_t* in_elements);
void omTensorSetStridesWithPyArrayStrides(OMTensor* tensor, const int64_t* in_bytes);
OM_DATA_TYPE omTensorGetDataType(const OMTensor* tensor);
void omTensorSetDataType(OMTensor* tensor, OM_DATA_TYPE type);
int64_t omTensorGetRank(const OMTensor* tensor);
int64_t omTensorGetNumElems(const OMTensor* tensor);
int64_t omTensorGetBufferSize(const OMTensor* tensor);
int64_t omTensorGetOwning(const OMTensor* tensor);
void omTensorSetOwning(OMTensor* tensor, int64_t owning);
/* Prints `message`, with %t the type, %s the signature, and %d the data. %e ends it. */
void omTensorPrint(const char* message, const OMTensor* tensor);

/* A list copies the array of pointers. Destroying it destroys the tensors, unless it is shallow. */
OMTensorList* omTensorListCreate(OMTensor** tensors, int64_t count);
void omTensorListDestroy(OMTensorList* list);
void omTensorListDestroyShallow(OMTensorList* list);
int64_t omTensorListGetSize(const OMTensorList* list);
OMTensor** omTensorListGetOmtArray(const OMTensorList* list);
OMTensor* omTensorListGetOmtByIndex(const OMTensorList* list, int64_t index);

/* The results are static. The list ends with NULL, and the others are JSON. */
const char* const* omQueryEntryPoints(int64_t* count);
const char* omInputSignature(const char* entry_point);
const char* omOutputSignature(const char* entry_point);
const char* omCompilationInfo(void);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, performance-enum-size, readability-identifier-naming) */

#endif

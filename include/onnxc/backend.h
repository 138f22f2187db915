/* The interface of a back end: a plugin that runs parts of a graph. See docs/backends.md.
 *
 * A back end named NAME is a shared library, libonnxc_backend_NAME.so, that defines
 * onnxc_get_backend. It need not link to onnxc. No exception may leave its functions. */
#ifndef ONNXC_BACKEND_H
#define ONNXC_BACKEND_H

#include "onnxc.h"

/* NOLINTBEGIN(modernize-*, performance-enum-size, readability-identifier-naming): this is C. */
#ifdef __cplusplus
extern "C" {
#endif

enum { ONNXC_BACKEND_INTERFACE = 1 }; /* The version of this file. */

/* An operation and its result. Operands come before their users. */
typedef struct onnxc_backend_value {
  const char* kind; /* "input", "constant", "matmul", ... The docs list them all. */
  onnxc_type type;
  int32_t offloaded; /* Whether the back end computes it. */
  int32_t dynamic;   /* Whether `shape` and `parameters` may change from run to run. */
  size_t rank;       /* May be 0, and so may any size. */
  const int64_t* shape;
  size_t operand_count;
  const int32_t* operands; /* Indices of values. */
  size_t parameter_count;
  const int64_t* parameters;
  /* Inputs, constants and the results that the subgraph must write are in memory, with no gaps and
   * no overlap. `strides` is in elements, and NULL for all other values. */
  const int64_t* strides;
  void* data;
} onnxc_backend_value;

typedef struct onnxc_backend_failure {
  int32_t value; /* The index of the value to blame, or -1. */
  char message[252];
} onnxc_backend_failure;

/* What onnxc lends to one call of `run`. Only the calling thread may use it. */
typedef struct onnxc_backend_host {
  int32_t threads;
  /* Calls `work` on pieces that cover [0, tasks), on onnxc's threads, and returns when all have. */
  void (*parallel_for)(struct onnxc_backend_host* host, int64_t tasks,
                       void (*work)(void* argument, int64_t begin, int64_t end), void* argument);
  /* Memory that is aligned to 64 bytes, and lasts until `scratch` is called again or `run` returns.
   * If there is none, this returns NULL, and `run` must fail. */
  void* (*scratch)(struct onnxc_backend_host* host, int64_t bytes);
  /* Once this returns 1, `run` should fail soon. */
  int32_t (*cancelled)(struct onnxc_backend_host* host);
} onnxc_backend_host;

typedef struct onnxc_backend {
  int32_t interface_version; /* ONNXC_BACKEND_INTERFACE */
  int32_t revision;          /* Raise it if it can no longer run the subgraphs that it once took. */
  int32_t takes_any_order;   /* If 0, all that is in memory is row-major. Constants always are. */

  /* Each of these three returns 0, or fills in `failure`.
   *
   * Whether it takes values[index], given all that comes before it in the graph. If not, the
   * message says why. Dynamic sizes have hinted values. Of the constants that the value reads,
   * those of bytes and those of one element have `data`. */
  int32_t (*decline)(const onnxc_backend_value* values, size_t index,
                     onnxc_backend_failure* failure);
  /* Called once for each subgraph, as its program is loaded. Dynamic sizes are -1. Constants have
   * `data`, which lasts until `release`. */
  int32_t (*prepare)(const onnxc_backend_value* values, size_t count, void** subgraph,
                     onnxc_backend_failure* failure);
  /* Takes the same values, with this run's sizes and memory. Threads may call it at once. */
  int32_t (*run)(void* subgraph, const onnxc_backend_value* values, size_t count,
                 onnxc_backend_host* host, onnxc_backend_failure* failure);
  void (*release)(void* subgraph);
} onnxc_backend;

const onnxc_backend* onnxc_get_backend(void);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, performance-enum-size, readability-identifier-naming) */

#endif

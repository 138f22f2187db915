/* The C API of onnxc. See docs/c-api.md.
 *
 * A function that can fail returns a status: NULL on success, else one that the caller destroys.
 * Every function takes NULL for any pointer without crashing. None throws, exits or installs a
 * signal handler. Functions and the members of structs that the library hands out may be added in
 * later releases; nothing here changes or goes. */
#ifndef ONNXC_ONNXC_H
#define ONNXC_ONNXC_H

#include <stddef.h>
#include <stdint.h>

/* NOLINTBEGIN(modernize-*, performance-enum-size, readability-identifier-naming): this is C. */
#ifdef __cplusplus
extern "C" {
#endif

typedef struct onnxc_status onnxc_status;
typedef struct onnxc_program onnxc_program; /* Threads may share it. */
typedef struct onnxc_context onnxc_context; /* One caller's inputs and outputs. */

const char* onnxc_version(void);

/* ---- Failures */

/* Texts that do not apply are empty, never NULL. docs/errors.md lists the kinds and stages. */
typedef struct onnxc_diagnostic {
  const char* kind; /* Stable: "shape-mismatch" */
  const char* stage;
  const char* message;
  const char* found;
  const char* expected;
  const char* advice;
  const char* node;
  const char* op_type;
  int64_t opset;
} onnxc_diagnostic;

/* Both results live as long as the status. A status has at least one diagnostic; past the last,
 * the result is NULL. */
const char* onnxc_status_text(const onnxc_status* status);
const onnxc_diagnostic* onnxc_status_diagnostic(const onnxc_status* status, size_t index);
void onnxc_status_destroy(onnxc_status* status);

/* ---- Values */

/* An element type, numbered as ONNX's TensorProto.DataType. */
typedef int32_t onnxc_type;
enum {
  ONNXC_F32 = 1,
  ONNXC_U8 = 2,
  ONNXC_I8 = 3,
  ONNXC_U16 = 4,
  ONNXC_I16 = 5,
  ONNXC_I32 = 6,
  ONNXC_I64 = 7,
  ONNXC_STRING = 8, /* Each element is a const char*, ended by a zero. */
  ONNXC_BOOL = 9,   /* One byte: 0 or 1. */
  ONNXC_F16 = 10,
  ONNXC_F64 = 11,
  ONNXC_U32 = 12,
  ONNXC_U64 = 13,
  ONNXC_C64 = 14,
  ONNXC_C128 = 15,
  ONNXC_BF16 = 16,
  ONNXC_F8E4M3FN = 17,
  ONNXC_F8E4M3FNUZ = 18,
  ONNXC_F8E5M2 = 19,
  ONNXC_F8E5M2FNUZ = 20,
  ONNXC_U4 = 21, /* Elements under 8 bits are packed, low bits first. */
  ONNXC_I4 = 22,
  ONNXC_F4E2M1 = 23,
  ONNXC_F8E8M0 = 24,
  ONNXC_U2 = 25,
  ONNXC_I2 = 26,
  ONNXC_F6E2M3 = 27,
  ONNXC_F6E3M2 = 28
};

typedef int32_t onnxc_kind;
enum {
  ONNXC_TENSOR = 0,
  ONNXC_SEQUENCE = 1,
  ONNXC_OPTIONAL = 2, /* One item, or none. */
  ONNXC_MAP = 3       /* Two items: a tensor of keys and one of values, both of rank 1. */
};

/* A dense, row-major tensor, or a container of other values. */
typedef struct onnxc_value {
  onnxc_type type;
  size_t rank;
  const int64_t* shape;
  const void* data;
  size_t bytes; /* The size of `data`. */
  onnxc_kind kind;
  size_t item_count;
  const struct onnxc_value* items;
} onnxc_value;

/* ---- Programs
 *
 * `options` is NULL, or a list of "name=value" that ends with NULL: {"threads=4", NULL}. */

/* Reads and checks a .oxc file, and has no more need of it; with "map=1", maps it unchecked.
 * It is native code, as trusted as a shared library. */
onnxc_status* onnxc_load(const char* path, const char* const* options, onnxc_program** program);

/* Seeds the random operators that have no seed, in programs loaded or compiled from now on without
 * the option "seed". As in ONNX Runtime, it also starts Dropout's numbers again in earlier ones. */
void onnxc_set_seed(int64_t seed);

/* Its contexts and their outputs stay valid. */
void onnxc_program_destroy(onnxc_program* program);

/* An input or an output. For a container, the type and the shape are those of its tensors. */
typedef struct onnxc_port {
  const char* name;
  const char* declared; /* "f32[batch,3]" */
  onnxc_kind kind;
  onnxc_type type;
  int64_t rank;         /* -1 if it is known only in a run. */
  const int64_t* shape; /* -1 for each size that is known only in a run. */
  int32_t optional;     /* 1 for an input that may be left out. */
} onnxc_port;

/* Ports live as long as the program. Past the last, the result is NULL. */
size_t onnxc_input_count(const onnxc_program* program);
size_t onnxc_output_count(const onnxc_program* program);
const onnxc_port* onnxc_input(const onnxc_program* program, size_t index);
const onnxc_port* onnxc_output(const onnxc_program* program, size_t index);

/* The value of one of the model's metadata_props, or NULL. */
const char* onnxc_metadata(const onnxc_program* program, const char* key);

/* ---- Running. A context is for one thread at a time, but for `onnxc_cancel`. */

onnxc_status* onnxc_context_create(const onnxc_program* program, onnxc_context** context);
void onnxc_context_destroy(onnxc_context* context);

/* Serves every later run. The shape and any strings are copied; other data is not, and each run
 * reads what it then holds. */
onnxc_status* onnxc_set_input(onnxc_context* context, const char* name, const onnxc_value* value);
/* Leaves out every input again. */
void onnxc_clear_inputs(onnxc_context* context);

/* Later runs put this output at `data`, and fail if it needs more than `bytes`. The memory may be
 * that of an input. NULL with 0 bytes leaves the output to onnxc again. */
onnxc_status* onnxc_set_output_buffer(onnxc_context* context, const char* name, void* data,
                                      size_t bytes);

onnxc_status* onnxc_run(onnxc_context* context);

/* The value lives until the context's next run has ended, so it may be an input of that run. */
onnxc_status* onnxc_get_output(const onnxc_context* context, const char* name,
                               const onnxc_value** value);

/* The run in progress and every later one fail as "cancelled", until `onnxc_resume`. It may be
 * called from any thread, and from a signal handler. */
void onnxc_cancel(onnxc_context* context);
void onnxc_resume(onnxc_context* context);

/* ---- GPUs. A program runs on one if it is compiled with "device=cuda" or "target=cuda".
 *
 * For such a program, a tensor's data in `onnxc_set_input` and the memory in
 * `onnxc_set_output_buffer` may be the host's or that GPU's: onnxc tells them by their address.
 * Strings and the items of containers are always the host's. */

/* The number of the program's GPU, or -1 for the CPU. */
int32_t onnxc_gpu(const onnxc_program* program);

/* Later runs leave this output on the GPU, in onnxc's memory, so the `data` of its value is an
 * address there. `onnxc_set_output_buffer` undoes this. */
onnxc_status* onnxc_keep_output_on_gpu(onnxc_context* context, const char* name);

/* `stream` is a cudaStream_t or CUstream of the GPU's primary context. A later run follows the work
 * on it, and if no output comes to the host, may return before the GPU has finished: later work on
 * the stream sees the outputs, and may change the inputs. With NULL, as at first, a run follows the
 * work on the default stream, and returns when its own has ended. */
onnxc_status* onnxc_set_stream(onnxc_context* context, void* stream);

/* ---- Compiling. These are in libonnxc, and not in libonnxc_runtime. */

/* Both use the compile cache. The second does not keep `model`. */
onnxc_status* onnxc_compile(const char* model_path, const char* const* options,
                            onnxc_program** program);
onnxc_status* onnxc_compile_bytes(const void* model, size_t bytes, const char* const* options,
                                  onnxc_program** program);

/* Both write a shared library if `path` ends in ".so", and else a .oxc file. The first can compile
 * for another CPU or GPU, and needs no driver. */
onnxc_status* onnxc_compile_to_file(const char* model_path, const char* const* options,
                                    const char* path);
onnxc_status* onnxc_save(const onnxc_program* program, const char* path);

/* ---- In a library from `onnxc compile --emit so`, which also has all but "Compiling". */

/* Loads the library's own program. Its twin onnxc_load_embedded_TAG tells several apart. */
onnxc_status* onnxc_load_embedded(const char* const* options, onnxc_program** program);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, performance-enum-size, readability-identifier-naming) */

#endif

/* A back end that multiplies matrices, and adds, multiplies and subtracts elements, in f32. */
#include <onnxc/backend.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
  const onnxc_backend_value *result, *left, *right;
  float* out;
  const float *a, *b;
} Job;

static int is(const onnxc_backend_value* value, const char* kind) {
  return strcmp(value->kind, kind) == 0;
}

static int64_t count_of(const onnxc_backend_value* value) {
  int64_t count = 1;
  for (size_t axis = 0; axis < value->rank; ++axis) count *= value->shape[axis];
  return count;
}

static int32_t fail(onnxc_backend_failure* failure, const char* message) {
  snprintf(failure->message, sizeof(failure->message), "%s", message);
  return 1;
}

static int32_t decline(const onnxc_backend_value* values, size_t index,
                       onnxc_backend_failure* failure) {
  const onnxc_backend_value* value = &values[index];
  if (!is(value, "matmul") && !is(value, "add") && !is(value, "multiply") && !is(value, "subtract"))
    return fail(failure, "it is not one of the four that this example knows");
  return values[value->operands[0]].type == ONNXC_F32 ? 0 : fail(failure, "it is not f32");
}

/* Where element `i` of the result lies in an operand, which is broadcast along its axes of size 1.
 * The position along the axis `summed` is left at 0. */
static int64_t place(int64_t i, const Job* job, const onnxc_backend_value* operand, size_t summed) {
  int64_t offset = 0, stride = 1;
  for (size_t axis = operand->rank; axis-- > 0; i /= job->result->shape[axis]) {
    if (operand->shape[axis] != 1 && axis != summed)
      offset += i % job->result->shape[axis] * stride;
    stride *= operand->shape[axis];
  }
  return offset;
}

static void compute(void* argument, int64_t begin, int64_t end) {
  const Job* job = argument;
  const size_t rank = job->result->rank;
  const int is_matmul = is(job->result, "matmul");
  for (int64_t i = begin; i < end; ++i) {
    const float* a = job->a + place(i, job, job->left, is_matmul ? rank - 1 : rank);
    const float* b = job->b + place(i, job, job->right, is_matmul ? rank - 2 : rank);
    if (is_matmul) {
      job->out[i] = 0;
      for (int64_t k = 0; k < job->left->shape[rank - 1]; ++k)
        job->out[i] += a[k] * b[k * job->right->shape[rank - 1]];
    } else {
      job->out[i] = is(job->result, "add")        ? *a + *b
                    : is(job->result, "multiply") ? *a * *b
                                                  : *a - *b;
    }
  }
}

/* A real back end would make its kernels and pack its weights here. */
static int32_t prepare(const onnxc_backend_value* values, size_t count, void** subgraph,
                       onnxc_backend_failure* failure) {
  (void)values, (void)count, (void)failure;
  *subgraph = NULL;
  return 0;
}

static int32_t run(void* subgraph, const onnxc_backend_value* values, size_t count,
                   onnxc_backend_host* host, onnxc_backend_failure* failure) {
  (void)subgraph;
  /* Scratch memory holds the address of each value, and then the values that have no memory. */
  int64_t bytes = (int64_t)(count * sizeof(float*));
  for (size_t i = 0; i < count; ++i)
    if (values[i].strides == NULL) bytes += count_of(&values[i]) * (int64_t)sizeof(float);
  float** data = (float**)host->scratch(host, bytes);
  if (data == NULL) return fail(failure, "there is no memory");
  float* unused = (float*)(data + count);
  for (size_t i = 0; i < count; ++i) {
    const onnxc_backend_value* value = &values[i];
    data[i] = value->strides != NULL ? value->data : unused;
    if (value->strides == NULL) unused += count_of(value);
    if (!value->offloaded) continue;
    const int32_t left = value->operands[0], right = value->operands[1];
    Job job = {value, &values[left], &values[right], data[i], data[left], data[right]};
    host->parallel_for(host, count_of(value), compute, &job);
  }
  return 0;
}

const onnxc_backend* onnxc_get_backend(void) {
  static const onnxc_backend kBackend = {
      ONNXC_BACKEND_INTERFACE, 1, 0, decline, prepare, run, free};
  return &kBackend;
}

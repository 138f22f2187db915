/* Runs sum_and_difference, which is embedded, with the card's memory and a stream of its own. */
#include <onnxc/onnxc.h>
#include <stdio.h>
#include <stdlib.h>

/* As in cuda.h. Each gives 0 for success. */
int cuInit(unsigned flags);
int cuDevicePrimaryCtxRetain(void** context, int card);
int cuCtxSetCurrent(void* context);
int cuStreamCreate(void** stream, unsigned flags);
int cuStreamSynchronize(void* stream);
int cuMemAlloc_v2(void** address, size_t bytes);
int cuMemcpyHtoDAsync_v2(void* to, const void* from, size_t bytes, void* stream);
int cuMemcpyDtoHAsync_v2(void* to, const void* from, size_t bytes, void* stream);

enum { kBytes = 4 * sizeof(float), kNonBlocking = 1 };

static void cuda(int result) {
  if (result != 0) exit(2);
}

static void check(onnxc_status* status) {
  if (status == NULL) return;
  puts(onnxc_status_text(status));
  exit(1);
}

static void print_refusal(onnxc_status* status) {
  puts(status == NULL ? "accepted" : onnxc_status_diagnostic(status, 0)->kind);
  onnxc_status_destroy(status);
}

static void* memory_on(int card) {
  void* context = NULL;
  void* address = NULL;
  cuda(cuDevicePrimaryCtxRetain(&context, card));
  cuda(cuCtxSetCurrent(context));
  cuda(cuMemAlloc_v2(&address, kBytes));
  return address;
}

static void print_from(const void* address, void* stream) {
  float x[4] = {0};
  cuda(cuMemcpyDtoHAsync_v2(x, address, kBytes, stream));
  cuda(cuStreamSynchronize(stream));
  printf("%g %g %g %g\n", x[0], x[1], x[2], x[3]);
}

int main(void) {
  const int64_t shape[] = {2, 2};
  const float left[] = {10, 20, 30, 40};
  const float right[] = {1, 2, 3, 4};
  onnxc_program* program = NULL;
  onnxc_context* context = NULL;
  const onnxc_value* difference = NULL;
  void* stream = NULL;

  cuda(cuInit(0));
  void* elsewhere = memory_on(0);
  void* input = memory_on(1);
  void* sum = memory_on(1);
  cuda(cuStreamCreate(&stream, kNonBlocking));
  cuda(cuMemcpyHtoDAsync_v2(input, left, kBytes, stream));

  check(onnxc_load_embedded((const char*[]){"device=cuda://1", NULL}, &program));
  printf("gpu %d\n", onnxc_gpu(program));
  check(onnxc_context_create(program, &context));
  onnxc_value value = {
      .type = ONNXC_F32, .rank = 2, .shape = shape, .data = input, .bytes = kBytes};
  check(onnxc_set_input(context, "left", &value));
  value.data = right;
  check(onnxc_set_input(context, "right", &value));
  check(onnxc_set_output_buffer(context, "sum", sum, kBytes));
  check(onnxc_keep_output_on_gpu(context, "difference"));
  check(onnxc_set_stream(context, stream));
  check(onnxc_run(context));
  check(onnxc_get_output(context, "difference", &difference));
  print_from(sum, stream);
  print_from(difference->data, stream);

  /* An output on the GPU is the next run's input, and that run's comes to the host. */
  check(onnxc_set_input(context, "left", difference));
  check(onnxc_set_output_buffer(context, "difference", NULL, 0));
  check(onnxc_set_stream(context, NULL));
  check(onnxc_run(context));
  check(onnxc_get_output(context, "difference", &difference));
  printf("%g\n", ((const float*)difference->data)[3]);

  print_refusal(onnxc_set_output_buffer(context, "sum", elsewhere, kBytes));
  value.data = elsewhere;
  print_refusal(onnxc_set_input(context, "left", &value));
  onnxc_context_destroy(context);
  onnxc_program_destroy(program);
  print_refusal(onnxc_load_embedded((const char*[]){"device=cpu", NULL}, &program));
  return 0;
}

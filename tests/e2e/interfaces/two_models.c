/* Links the libraries tagged "pair" and "neg", and feeds one's result to the other. Then it draws
 * twice from "noise", through the first library's functions. */
#include <OnnxMlirRuntime.h>
#include <onnxc/onnxc.h>

OMTensorList* run_main_graph_pair(OMTensorList* inputs);
OMTensorList* run_main_graph_neg(OMTensorList* inputs);
/* NOLINTNEXTLINE(readability-identifier-naming): onnx-mlir's name. */
const char* const* omQueryEntryPoints_neg(int64_t* count);
onnxc_status* onnxc_load_embedded_neg(const char* const* options, onnxc_program** program);
onnxc_status* onnxc_load_embedded_noise(const char* const* options, onnxc_program** program);

static float draw(onnxc_context* context) {
  const onnxc_value* y = NULL;
  if (onnxc_run(context) != NULL || onnxc_get_output(context, "y", &y) != NULL) return 0;
  return *(const float*)y->data;
}

int main(void) {
  int64_t count = 0;
  const char* const* entries = omQueryEntryPoints_neg(&count);
  printf("%d entry points, the second %s\n", (int)count, entries[1]);

  float data[] = {1, 2, 3, 4};
  const int64_t shape[] = {2, 2};
  OMTensor* x = omTensorCreate(data, shape, 2, ONNX_TYPE_FLOAT);
  OMTensor* twice[] = {x, x};
  OMTensorList* inputs = omTensorListCreate(twice, 2);
  OMTensorList* results = run_main_graph_pair(inputs);
  OMTensorList* sum = omTensorListCreate(omTensorListGetOmtArray(results), 1);
  OMTensorList* outputs = run_main_graph_neg(sum);
  OMTensor* y = omTensorListGetOmtByIndex(outputs, 0);
  omTensorPrint("%t is %d%e, and no more", y);

  /* A caller may take the memory over. */
  void* memory = omTensorGetAllocatedPtr(y);
  omTensorSetOwning(y, 0);
  omTensorListDestroy(outputs);
  free(memory);
  omTensorListDestroyShallow(sum);
  omTensorListDestroy(results);
  omTensorListDestroyShallow(inputs);
  omTensorDestroy(x);

  onnxc_program* program = NULL;
  if (onnxc_load_embedded_neg(NULL, &program) != NULL) return 1;
  printf("the C API says that the input is %s\n", onnxc_input(program, 0)->name);
  onnxc_program_destroy(program);

  onnxc_context* context = NULL;
  if (onnxc_load_embedded_noise(NULL, &program) != NULL) return 1;
  if (onnxc_context_create(program, &context) != NULL) return 1;
  const float first = draw(context);
  printf("the noise %s\n", draw(context) == first ? "repeats" : "goes on");
  onnxc_context_destroy(context);
  onnxc_program_destroy(program);
  return 0;
}

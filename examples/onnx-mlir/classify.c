/* Usage: classify CHANNELS SIDE < IMAGE.bin, where the image is raw float32.
 *
 * Written for onnx-mlir's interface. It links one model's library, and nothing else:
 *
 *   onnxc --EmitLib model.onnx
 *   cc classify.c $(pkg-config --cflags onnxc) ./model.so -o classify */
#include <OnnxMlirRuntime.h>
#include <stdio.h>
#include <stdlib.h>

OMTensorList* run_main_graph(OMTensorList* inputs);

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const int64_t side = strtol(argv[2], NULL, 10);
  const int64_t shape[] = {1, strtol(argv[1], NULL, 10), side, side};
  OMTensor* image = omTensorCreateEmpty(shape, 4, ONNX_TYPE_FLOAT);
  if (!image || fread(omTensorGetDataPtr(image), omTensorGetBufferSize(image), 1, stdin) != 1)
    return 2;

  OMTensorList* inputs = omTensorListCreate(&image, 1);
  OMTensorList* outputs = run_main_graph(inputs);
  omTensorListDestroy(inputs);
  if (outputs == NULL) return 1;

  const OMTensor* output = omTensorListGetOmtByIndex(outputs, 0);
  const float* scores = omTensorGetDataPtr(output);
  int best = 0;
  for (int i = 1; i < omTensorGetNumElems(output); ++i)
    if (scores[i] > scores[best]) best = i;
  printf("class %d, score %g\n", best, scores[best]);
  omTensorListDestroy(outputs);
  return 0;
}

/* Usage: classify PROGRAM.oxc IMAGE.bin, where the image is raw float32. Needs the runtime alone.
 */
#include <onnxc.h>
#include <stdio.h>
#include <stdlib.h>

static void check(onnxc_status* status) {
  if (status == NULL) return;
  fprintf(stderr, "%s\n", onnxc_status_text(status));
  onnxc_status_destroy(status);
  exit(1);
}

int main(int argc, char** argv) {
  FILE* file = argc == 3 ? fopen(argv[2], "rb") : NULL;
  if (file == NULL) {
    fputs("usage: classify PROGRAM.oxc IMAGE.bin\n", stderr);
    return 2;
  }
  static float image[3 * 1024 * 1024];
  const size_t bytes = fread(image, 1, sizeof(image), file);
  fclose(file);

  onnxc_program* program = NULL;
  onnxc_context* context = NULL;
  check(onnxc_load(argv[1], NULL, &program));
  check(onnxc_context_create(program, &context));

  /* A batch of one image, of the size that the model takes. */
  const onnxc_port* port = onnxc_input(program, 0);
  int64_t shape[4] = {1, 1, 1, 1};
  for (int64_t axis = 1; axis < port->rank && axis < 4; ++axis) shape[axis] = port->shape[axis];
  const onnxc_value input = {
      .type = ONNXC_F32, .rank = 4, .shape = shape, .data = image, .bytes = bytes};
  check(onnxc_set_input(context, port->name, &input));
  check(onnxc_run(context));

  const onnxc_value* output = NULL;
  check(onnxc_get_output(context, onnxc_output(program, 0)->name, &output));
  const float* scores = output->data;
  size_t best = 0;
  for (size_t i = 1; i < output->bytes / sizeof(float); ++i)
    if (scores[i] > scores[best]) best = i;
  printf("class %zu, score %g\n", best, scores[best]);

  onnxc_context_destroy(context);
  onnxc_program_destroy(program);
  return 0;
}

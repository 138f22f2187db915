#include "codegen/gpu/generators/bundle.h"

#include "codegen/gpu/generators/kernel_builder.h"

namespace onnxc::codegen::gpu {

GeneratedKernel generate_bundle(std::span<const GeneratedKernel> parts, int buffers,
                                const Gpu& gpu) {
  const int threads = parts.front().function.launch.threads;
  Dim blocks = 0;
  Dim operations = 0;
  for (const GeneratedKernel& part : parts) {
    ONNXC_CHECK(part.function.launch.threads == threads && part.function.launch.shared_bytes == 0);
    blocks = blocks + part.tasks;
    operations = operations + part.operations;
  }

  KernelBuilder b(gpu, blocks, threads);
  loop::Arguments arguments = {.scratch = b.scratch()};
  for (int buffer = 0; buffer < buffers; ++buffer) arguments.buffers.push_back(b.buffer(buffer));
  loop::Expr block = b.block();  // Counted from the first of the present part.
  for (const GeneratedKernel& part : parts) {
    const loop::Expr count = b.parameter_as(block.scalar(), part.tasks);
    b.when(is_within(block, count), [&] {
      arguments.block = as_index(block);
      arguments.parameters.clear();
      for (const Dim parameter : part.parameters)
        arguments.parameters.push_back(parameter.is_constant() ? b.parameter(parameter)
                                                               : b.index(parameter));
      b.call(part.function, arguments);
    });
    block = block - count;
  }
  return b.finish("bundle", operations);
}

}  // namespace onnxc::codegen::gpu

// The cases of the CPU's generators, by whichever kernels a GPU has for them.
#include "unit/codegen/gpu/gpu_generator.h"

namespace onnxc {
namespace {

std::vector<GeneratorCase> shared_cases() {
  std::vector<GeneratorCase> cases = generator_cases();
  for (GeneratorCase& each : cases) {
    if (each.kernel != "map") each.swept.clear();  // The GPU's own cases sweep the others.
    each.kernel.clear();
  }
  return cases;
}

INSTANTIATE_TEST_SUITE_P(Shared, GpuGenerator, testing::ValuesIn(shared_cases()), case_name);

}  // namespace
}  // namespace onnxc

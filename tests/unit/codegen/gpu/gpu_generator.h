// Holds the GPU's generators to the evaluator, through the launcher and whichever driver is found.
#pragma once

#include <vector>

#include "harness/compiled_graph.h"
#include "harness/generator_cases.h"

namespace onnxc {

// One with fast TF32 and much shared memory, and a small one with few multiprocessors and 48 KB.
std::vector<Target> test_gpus();

CompiledGraph compile_for(const Target& gpu, const std::string& text);

// Each generator's file instantiates it with its cases, and with `case_name`. An empty `kernel`
// asks for none in particular.
class GpuGenerator : public testing::TestWithParam<GeneratorCase> {};
std::string case_name(const testing::TestParamInfo<GeneratorCase>& info);

}  // namespace onnxc

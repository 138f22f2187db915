// The maps that only a GPU has: through shared memory, and with a tail.
#include "unit/codegen/gpu/gpu_generator.h"

namespace onnxc {
namespace {

std::vector<GeneratorCase> map_cases() {
  return {
      {"turned_operands_of_all_widths",
       "transposing map",
       "z = input f64[B,N,M]; a = input f64[B,M,N]; h = input f16[B,M,N]; c = input bool[B,M,N];"
       "u = input u8[B,M,N]; f = input f32[B,M,N]; p = transpose a [0,2,1]; q = transpose h "
       "[0,2,1];"
       "r = transpose c [0,2,1]; s = transpose u [0,2,1]; t = transpose f [0,2,1]; k = cast q f64;"
       "l = cast s f64; m = cast t f64; n = select r k l; o = add z p; v = add o n; y = add v m;"
       "return y",
       {"B=2 M=33 N=40", "B=1 M=8 N=65"}},
      {"turned_copy",
       "copy",
       "x = input f32[B,M,N]; y = transpose x [0,2,1]; return y",
       {"B=2 M=64 N=33"},
       "MN"},
      {"tail",
       "map",
       "x = input f32[N]; h = input f16[N]; i = iota [N]; a = cast h f32; b = cast i f32;"
       "s = add x a; y = multiply s b; return y",
       {"N=1027", "N=1030"},
       "N"},
      {"tails_of_rows",
       "bundle",
       "x = input f32[M,1032]; s = slice x [0,0] [1,1] [M,1029]; y = abs s; f = input f32[];"
       "z = pad y f [0,0] [0,3]; return z",
       {"M=3"}},
  };
}

INSTANTIATE_TEST_SUITE_P(Map, GpuGenerator, testing::ValuesIn(map_cases()), case_name);

}  // namespace
}  // namespace onnxc

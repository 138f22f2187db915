#include "harness/generator_cases.h"

#include <fmt/core.h>

namespace onnxc {
namespace {

using Cases = std::vector<GeneratorCase>;

Cases map_cases() {
  return {
      {"broadcasts",
       "map",
       "x = input f32[M,N]; r = input f32[N]; c = input f32[M,1]; s = add x r; y = multiply s c; "
       "return y",
       {"M=3 N=37", "M=1 N=1025", "M=0 N=5", "M=7 N=1"},
       "MN"},
      {"broadcast_at_run_time",
       "map",
       "a = input f32[M,N]; b = input f32[P,Q]; y = subtract a b; return y",
       {"M=3 N=19 P=1 Q=19", "M=3 N=1 P=3 Q=19", "M=1 N=19 P=3 Q=1", "M=1 N=0 P=2 Q=1"}},
      {"strided_views",
       "map",
       "x = input f32[M,N]; z = input f32[N,M]; t = transpose z [1,0]; r = slice x [0,N-1] [1,-1] "
       "[M,N];"
       "y = add r t; return y",
       {"M=5 N=17"},
       "MN"},
      {"mixed_widths",
       "map",
       "x = input u8[N]; h = input f16[N]; d = input f64[N]; i = iota [N]; a = cast x f64; b = "
       "cast h f64;"
       "c = cast i f64; s = add a b; p = multiply c d; m = less s p; y = select m s p; return y",
       {"N=35"},
       "N"},
      {"transpose",
       "copy",
       "x = input i16[B,M,N]; y = transpose x [2,0,1]; return y",
       {"B=2 M=9 N=17"},
       "MN"},
      {"transposed_operands",
       "map",
       "x = input f32[B,M,N]; i = input i32[B,M,N]; z = input f32[N,B,M]; t = transpose x [2,0,1];"
       "u = transpose i [2,0,1]; f = cast u f32; s = add z t; y = multiply s f; return y",
       {"B=2 M=9 N=17", "B=3 M=47 N=35"},
       "MN"},
      {"gather_rows",
       "map",
       "t = input f32[I,N]; i = input i64[M,1]; y = gather t i [-1,1] [M,N]; return y",
       {"I=11 M=5 N=19", "I=1 M=0 N=3"},
       "IMN"},
      {"gather_elements",
       "map",
       "t = input f32[M,I]; i = input i32[M,N]; g = gather t i [0,-1] [M,N]; y = abs g; return y",
       {"I=11 M=3 N=19"},
       "IN"},
      {"scatter_rows",
       "scatter",
       "d = input f32[I,N]; u = input f32[M,N]; i = input i64[M,1]; y = scatter d u i [-1,1] "
       "replace; return y",
       {"I=5 M=9 N=19", "I=3 M=0 N=4"},
       "MN"},
      {"scatter_collisions",
       "scatter",
       "d = input i32[M,I]; u = input i32[M,N]; i = input i32[M,N]; y = scatter d u i [0,-1] add; "
       "return y",
       {"I=3 M=2 N=19"},
       "MN"},
      {"pad",
       "copy",
       "x = input f32[M,N]; f = input f32[]; y = pad x f [2,0] [1,9]; z = pad x f [0,3] [0,-1]; "
       "return y, z",
       {"M=3 N=17", "M=0 N=1"},
       "M"},
      {"concat",
       "copy",
       "a = input i8[M,N]; b = input i8[M,P]; y = concat a b a 1; z = concat a a 0; return y, z",
       {"M=3 N=17 P=5", "M=2 N=0 P=1"},
       "NP"},
  };
}

// Rounds y to bytes over some axes, and returns it too.
std::string rounded(const std::string& axes) {
  return fmt::format(
      "low = reduce y min {0}; high = reduce y max {0}; one = constant f32[] 1;"
      "steps = constant f32[] 256; span = subtract high low; wide = add span one;"
      "scale = divide wide steps; below = negate low; far = divide below scale; z = floor far;"
      "q = quantize y z scale u8; whole = cast z i32; return y, q, scale, whole",
      axes);
}

Cases reduction_cases() {
  const std::string softmax =
      "m = reduce x max [1]; d = subtract x m; e = exp d; s = reduce e add [1]; y = divide e s; "
      "return y";
  return {
      {"sum_rows",
       "reduce rows",
       "x = input f32[M,N]; y = reduce x add [1]; return y",
       {"M=3 N=37", "M=2 N=128", "M=2 N=0", "M=1 N=8193"},
       "MN"},
      {"sum_columns",
       "reduce columns",
       "x = input f32[B,M,N]; y = reduce x add [1]; return y",
       {"B=2 M=5 N=37", "B=1 M=257 N=64", "B=2 M=0 N=3"},
       "MN"},
      {"extremes_of_outer_and_inner_axes",
       "reduce rows",
       "x = input i16[B,M,N]; y = reduce x min [0,2]; return y",
       {"B=3 M=2 N=19"},
       "BN"},
      {"product_and_any",
       "reduce rows",
       "x = input i64[M,N]; b = input bool[M,N]; y = reduce x multiply [1]; z = reduce b max [0]; "
       "return y, z",
       {"M=2 N=9"},
       "MN"},
      {"long_columns",
       "reduce stream",
       "x = input f32[B,M,N]; g = weights f32[N]; k = constant f32[] 0.001; s = reduce x add [1];"
       "m = multiply s k; d = subtract x m; q = multiply d d; t = reduce q max [1]; r = divide g t;"
       "y = multiply d r; return y",
       {"B=2 M=2051 N=37", "B=1 M=17011 N=64", "B=1 M=2048 N=3"},
       "B"},
      {"long_columns_less_their_wide_mean",
       "reduce stream",
       "x = input f32[B,M,N]; k = constant f64[] 0.001; w = cast x f64; s = reduce w add [1];"
       "m = multiply s k; n = cast m f32; d = subtract x n; g = weights f32[N]; t = reduce d max "
       "[1];"
       "r = divide g t; y = multiply d r; return y",
       {"B=2 M=2051 N=37"},
       "B"},
      {"long_column_sums",
       "reduce stream",
       "x = input f32[B,M,N]; g = weights f32[N]; s = reduce x add [1]; y = add s g; return y",
       {"B=2 M=2051 N=300"},
       "M"},
      {"softmax_rows",
       "reduce rows",
       "x = input f32[M,N];" + softmax,
       {"M=3 N=37", "M=2 N=64", "M=2 N=4097"},
       "MN"},
      {"softmax_columns",
       "reduce columns",
       "x = input f32[B,M,N];" + softmax,
       {"B=2 M=5 N=19"},
       "MN"},
      {"layer_norm",
       "reduce rows",
       "x = input f32[M,N]; g = input f32[N]; k = constant f32[] 0.001; one = constant f32[] 1;"
       "s = reduce x add [1]; m = multiply s k; d = subtract x m; q = multiply d d; v = reduce q "
       "add [1];"
       "w = add v one; r = sqrt w; n = divide d r; y = multiply n g; return y",
       {"M=3 N=67", "M=2 N=384"},
       "MN"},
      // Integers stand for the activations, so that no rounding hangs on a last bit.
      {"rows_rounded_by_their_range",
       "reduce rows",
       "p = input i8[M,N]; r = input i8[M,N]; g = input i8[N]; k = constant f32[] 0.125;"
       "a = cast p f32; b = cast r f32; c = cast g f32; e = multiply a c; x = add e b;"
       "m = reduce x max [1]; d = subtract x m; u = multiply d k; v = multiply u k; y = add v c;" +
           rounded("[1]"),
       {"M=3 N=67", "M=2 N=384", "M=2 N=16411", "M=2 N=1"},
       "MN"},
      {"columns_rounded_by_their_range",
       "reduce columns",
       "p = input i8[M,N]; y = cast p f32;" + rounded("[0]"),
       {"M=5 N=37"},
       "N"},
      {"long_columns_rounded_by_their_range",
       "reduce stream",
       "p = input i8[M,5]; y = cast p f32;" + rounded("[0]"),
       {"M=2051"}},
      {"tensor_rounded_by_its_range",
       "reduce rows",
       "p = input i8[B,M,N]; y = cast p f32;" + rounded("[0,1,2]"),
       {"B=2 M=65 N=131", "B=1 M=2 N=3"},
       "M"},
      {"scan_rows", "scan", "x = input f32[M,N]; y = scan x add 1; return y", {"M=3 N=19"}, "MN"},
      {"scan_columns",
       "scan",
       "x = input i32[B,M,N]; y = scan x max 1; return y",
       {"B=2 M=5 N=19", "B=2 M=0 N=3"},
       "MN"},
      {"first_maximum",
       "arg-reduce",
       "x = input i8[M,N]; y = arg_reduce x max 1 false; return y",
       {"I=3 M=3 N=19", "I=3 M=3 N=1"},
       "M"},
      {"last_minimum",
       "arg-reduce",
       "x = input u32[M,N]; y = arg_reduce x min 0 true; return y",
       {"I=3 M=9 N=19"},
       "N"},
  };
}

// Each turns c into the results.
constexpr const char* kPlain = "return c";
constexpr const char* kBiasRelu = "z = constant f32[] 0; s = add c bias; y = max s z; return y";
constexpr const char* kHeavy =
    "k = constant f32[] 0.125; s = add c bias; u = multiply s k; t = tanh u; e = erf u; p = "
    "multiply t e;"
    "y = add p s; return y";
constexpr const char* kSecondOutput = "s = add c bias; y = abs s; h = cast s f16; return s, y, h";

Cases matmul_cases() {
  const std::string packed =
      "a = input f32[M,K]; b = weights f32[K,N]; bias = weights f32[N]; c = matmul a b;";
  const std::string unpacked =
      "a = input f32[M,K]; b = input f32[K,N]; bias = input f32[N]; c = matmul a b;";
  return {
      {"packed",
       "matmul",
       packed + kBiasRelu,
       {"M=13 K=19 N=37", "M=1 K=513 N=65", "M=5 K=0 N=3", "M=401 K=1025 N=161"},
       "M"},
      {"one_row",
       "matmul",
       packed + kHeavy,
       {"M=1 K=1031 N=211", "M=1 K=0 N=3", "M=1 K=7 N=17", "M=1 K=256 N=1024"}},
      {"one_row_of_keys_and_values",
       "matmul",
       "a = input f32[B,M,48]; k = input f32[B,N,48]; v = input f32[B,N,96]; t = transpose k "
       "[0,2,1];"
       "s = matmul a t; c = matmul s v; return s, c",
       {"B=2 M=1 N=531", "B=1 M=1 N=3"},
       "MN"},
      {"attention",
       "attention",
       "q = input f32[B,4,M,16]; k = input f32[B,1,N,16]; v = input f32[B,4,N,24];"
       "mask = input f32[B,1,M,N]; g = weights f32[24]; t = transpose k [0,1,3,2]; s = matmul q t;"
       "x = add s mask; m = reduce x max [3]; d = subtract x m; e = exp d; z = reduce e add [3];"
       "p = divide e z; c = matmul p v; y = add c g; return y",
       {"B=2 M=7 N=19", "B=1 M=1 N=33", "B=1 M=403 N=1"},
       "MN"},
      {"packed_heavy_epilogue", "matmul", packed + kHeavy, {"M=7 K=531 N=33"}, "M"},
      {"packed_second_output", "matmul", packed + kSecondOutput, {"M=12 K=8 N=48"}},
      {"unpacked",
       "matmul",
       unpacked + kBiasRelu,
       {"M=13 K=19 N=37", "M=7 K=1 N=1", "M=3 K=1023 N=15", "M=0 K=3 N=2"},
       "MKN"},
      {"transposed",
       "matmul",
       "p = input f32[K,M]; q = input f32[N,K]; a = transpose p [1,0]; b = transpose q [1,0]; c = "
       "matmul a b; return c",
       {"M=7 K=11 N=19"},
       "MKN"},
      {"batched",
       "matmul",
       "a = input f32[B,M,K]; b = input f32[B,K,N]; c = matmul a b; return c",
       {"B=3 M=5 K=9 N=17"},
       "B"},
      {"batches_broadcast",
       "matmul",
       "a = input f32[B,1,M,K]; b = weights f32[3,K,N]; c = matmul a b; return c",
       {"B=2 M=5 K=9 N=17"},
       "BM"},
      {"doubles",
       "matmul",
       "a = input f64[M,K]; b = weights f64[K,N]; c = matmul a b; return c",
       {"M=7 K=11 N=13"}},
      {"integers",
       "matmul",
       "a = input i32[M,K]; b = input i32[K,N]; c = matmul a b; return c",
       {"M=3 K=11 N=13"}},
  };
}

struct WindowAxis {
  int size;
  int stride = 1;
  int dilation = 1;
  int before = 0;
  int after = 0;
};
using WindowAxes = std::vector<WindowAxis>;

// The pieces of text for a window over an input whose last extents are named D, H and W.
struct WindowText {
  explicit WindowText(const WindowAxes& axes) {
    std::string strides, dilations, before;
    for (size_t i = 0; i < axes.size(); ++i) {
      const WindowAxis& axis = axes[i];
      const char letter = "DHW"[3 - axes.size() + i];
      const char* comma = i == 0 ? "" : ",";
      const int reach = ((axis.size - 1) * axis.dilation) + 1;
      input += fmt::format("{}{}", comma, letter);
      sizes += fmt::format("{}{}", comma, axis.size);
      strides += fmt::format("{}{}", comma, axis.stride);
      dilations += fmt::format("{}{}", comma, axis.dilation);
      before += fmt::format("{}{}", comma, axis.before);
      result += fmt::format("{}max(({}{:+})/{}+1,0)", comma, letter,
                            axis.before + axis.after - reach, axis.stride);
      ones += ",1";
    }
    fields = fmt::format("[{}] [{}] [{}] [{}]", sizes, strides, dilations, before);
  }

  std::string input, sizes, fields, result, ones;
};

// C input channels and F filters in each group.
std::string convolution(const WindowAxes& axes, int groups, const std::string& epilogue,
                        const std::string& filters = "weights") {
  const WindowText window(axes);
  return fmt::format(
      "{2}w = {0} f32[{1}*F,C,{3}]; x = input f32[B,{1}*C,{4}]; bias = weights f32[{1}*F{5}];"
      "c = convolution x w {6} {1} [{7}]; {8}",
      filters, groups, filters == "input" ? "unused = input bool[C];" : "", window.sizes,
      window.input, window.ones, window.fields, window.result, epilogue);
}

std::string pool(const std::string& dtype, const std::string& combiner, const WindowAxes& axes) {
  const WindowText window(axes);
  return fmt::format("x = input {}[B,C,{}]; y = window_reduce x {} {} [{}]; return y", dtype,
                     window.input, combiner, window.fields, window.result);
}

Cases window_cases() {
  const WindowAxis same = {3, 1, 1, 1, 1};
  const WindowAxis halving = {3, 2, 1, 0, 1};
  const WindowAxis dilated = {2, 1, 3, 4, 1};
  const WindowAxis cropped = {2, 3, 1, -2, -1};
  const WindowAxis wide = {9, 2, 1, 5, 3};
  return {
      {"dense",
       "convolution",
       convolution({same, same}, 1, kBiasRelu),
       {"B=2 C=9 F=19 H=5 W=7", "B=1 C=131 F=33 H=1 W=3"},
       "BW"},
      {"pointwise",
       "convolution",
       convolution({{1}, {1}}, 1, kSecondOutput),
       {"B=1 C=16 F=48 H=3 W=5"}},
      {"few_channels",
       "convolution",
       convolution({halving, {7, 2, 1, 3, 3}}, 1, kHeavy),
       {"B=2 C=3 F=17 H=7 W=11", "B=1 C=1 F=1 H=4 W=2"},
       "W"},
      {"one_axis", "convolution", convolution({dilated}, 1, kPlain), {"B=2 C=11 F=5 W=13"}, "W"},
      {"mostly_padding",
       "convolution",
       convolution({{3, 1, 6, 6, 6}, {3, 1, 12, 12, 12}}, 1, kBiasRelu),
       {"B=2 C=137 F=19 H=7 W=17"},
       "W"},
      {"three_axes",
       "convolution",
       convolution({halving, cropped, dilated}, 1, kPlain),
       {"B=1 C=8 F=9 D=4 H=9 W=5", "B=1 C=2 F=3 D=3 H=8 W=2"}},
      {"grouped",
       "convolution",
       convolution({cropped, same}, 3, kBiasRelu),
       {"B=1 C=5 F=7 H=9 W=4", "B=2 C=1 F=3 H=6 W=3"}},
      {"filters_as_input",
       "convolution",
       convolution({same, halving}, 2, kPlain, "input"),
       {"B=1 C=9 F=5 H=3 W=6"},
       "C"},
      {"depthwise",
       "depthwise",
       convolution({same, same}, 19, kBiasRelu),
       {"B=2 C=1 F=1 H=4 W=17", "B=1 C=1 F=1 H=1 W=1"},
       "W"},
      {"depthwise_few_channels",
       "depthwise",
       convolution({dilated, halving}, 3, kSecondOutput),
       {"B=1 C=1 F=1 H=5 W=9"}},
      {"depthwise_wide", "depthwise", convolution({wide}, 33, kHeavy), {"B=2 C=1 F=1 W=21"}, "W"},
      {"depthwise_runs_of_taps",
       "depthwise",
       convolution({same, {13, 1, 1, 6, 6}}, 19, kBiasRelu),
       {"B=2 C=1 F=1 H=3 W=37", "B=1 C=1 F=1 H=2 W=5"},
       "W"},
      {"depthwise_too_wide_to_unroll",
       "depthwise",
       convolution({{33, 1, 1, 16, 16}}, 19, kPlain),
       {"B=2 C=1 F=1 W=41"},
       "W"},
      {"depthwise_filters_as_input",
       "depthwise",
       "x = input f32[B,19,W]; w = input f32[19,1,9]; c = convolution x w [9] [1] [1] [4] 19 [W];"
       "return c",
       {"B=2 W=21"}},
      {"depthwise_multiplier",
       "depthwise",
       convolution({same, {7, 2, 1, 3, 3}}, 11, kBiasRelu),
       {"B=2 C=1 F=2 H=4 W=17", "B=1 C=1 F=4 H=1 W=1", "B=1 C=1 F=8 H=3 W=9"},
       "W"},
      {"pixels_with_gaps",
       "depthwise",
       convolution({same, same}, 256,
                   "d = convolution c w [3,3] [1,1] [1,1] [1,1] 256 [H,W]; y = add d c; return y"),
       {"B=2 C=1 F=1 H=3 W=5"},
       "W"},
      {"depthwise_three_axes",
       "depthwise",
       convolution({same, halving, cropped}, 16, kPlain),
       {"B=1 C=1 F=1 D=2 H=5 W=12"}},
      {"narrow_groups",
       "groupwise",
       convolution({same, same}, 5, kBiasRelu),
       {"B=2 C=4 F=4 H=4 W=17", "B=1 C=2 F=2 H=1 W=1", "B=1 C=8 F=8 H=3 W=9"},
       "W"},
      {"narrow_groups_few_channels",
       "groupwise",
       convolution({dilated, halving}, 3, kSecondOutput),
       {"B=1 C=2 F=2 H=5 W=9"}},
      {"narrow_groups_wide",
       "groupwise",
       convolution({wide}, 3, kHeavy),
       {"B=2 C=4 F=4 W=21", "B=1 C=8 F=8 W=9"}},
      {"integer_depthwise",
       "int-depthwise",
       "x = input u8[B,19,H,W]; z = constant i32[1,1,1,1] 201; a = dequantize x z;"
       "w = weights i8[19,1,3,3]; b = cast w i32;"
       "c = convolution a b [3,3] [1,1] [1,1] [1,1] 19 [H,W]; y = cast c u8; return c, y",
       {"B=2 H=3 W=17"},
       "W"},
      {"integer_groups",
       "int-groupwise",
       "x = input i8[B,15,W]; a = cast x i32; w = weights u8[10,3,3]; b = cast w i32;"
       "c = convolution a b [3] [1] [1] [1] 5 [W]; return c",
       {"B=2 W=9"}},
      {"max_pool",
       "pool",
       pool("f32", "max", {halving, {3, 2, 1, 1, 1}}),
       {"B=2 C=19 H=5 W=23", "B=1 C=1 H=3 W=2"},
       "CW"},
      {"sum_pool",
       "pool",
       pool("f32", "add", {cropped, same, wide}),
       {"B=1 C=9 D=7 H=2 W=11"},
       "W"},
      {"min_pool_of_bytes",
       "pool",
       pool("u8", "min", {dilated}),
       {"B=2 C=17 W=9", "B=1 C=83 W=5"},
       "W"},
  };
}

Cases winograd_cases() {
  const WindowAxis same = {3, 1, 1, 1, 1};
  const WindowAxis five = {5, 1, 1, 0, 3};
  return {
      {"winograd",
       "winograd",
       convolution({same, same}, 1, kBiasRelu),
       {"B=2 C=33 F=35 H=11 W=15", "B=1 C=64 F=80 H=28 W=28", "B=1 C=128 F=128 H=7 W=7"},
       "W"},
      {"winograd_one_axis_in_pieces",
       "winograd",
       convolution({{11, 1, 3, 15, 15}}, 1, kHeavy),
       {"B=2 C=37 F=41 W=173"},
       "W"},
      {"winograd_along_columns",
       "winograd",
       convolution({{7, 1, 1, 3, 3}, {1}}, 1, kSecondOutput),
       {"B=1 C=48 F=67 H=17 W=17"}},
      {"winograd_uneven_taps",
       "winograd",
       convolution({five, {2, 1, 2, -1, 4}}, 1, kPlain),
       {"B=1 C=41 F=72 H=19 W=22"}},
      {"winograd_three_axes",
       "winograd",
       convolution({same, same, same}, 1, kPlain),
       {"B=1 C=32 F=33 D=7 H=12 W=11"}},
  };
}

}  // namespace

std::vector<GeneratorCase> generator_cases() {
  Cases all;
  for (const Cases& family :
       {map_cases(), reduction_cases(), matmul_cases(), window_cases(), winograd_cases()})
    all.insert(all.end(), family.begin(), family.end());
  return all;
}

}  // namespace onnxc

// What ONNX's own node tests leave out: old opsets, edge values, and sizes that only a run knows.
#include <gtest/gtest.h>

#include "frontend/importer/import.h"
#include "ir/evaluator/evaluate.h"
#include "ir/verify.h"
#include "unit/frontend/importer/model_text.h"

namespace onnxc::frontend {
namespace {

struct RunCase {
  const char* model;
  std::vector<const char*> inputs;
  std::vector<const char*> expected;  // The outputs, or the words of an error.
};

std::vector<RuntimeValue> run(const RunCase& test) {
  const auto graph = import_model(parse_model_text(test.model), {});
  verify(*graph);
  std::vector<RuntimeValue> inputs;
  for (const char* input : test.inputs) inputs.emplace_back(parse_tensor_text(input));
  return Evaluator(*graph).run(inputs);
}

const RunCase kResultCases[] = {
    {"opset 6 input a f32[2,2]; input b f32[2]; c = Add(a, b) broadcast=1 axis=0; return c",
     {"f32[2,2] {1,2,3,4}", "f32[2] {10,20}"},
     {"f32[2,2] {11,12,23,24}"}},
    {"opset 6 input a f32[1,2,2]; input s f32[2]; c = PRelu(a, s); return c",
     {"f32[1,2,2] {-1,-1,-1,1}", "f32[2] {2,3}"},
     {"f32[1,2,2] {-2,-2,-3,1}"}},
    {"opset 1 input a f32[4]; const two f32[] {2}; const axis f32[] {1}\n"
     "b = Reshape(a) shape=[2,-1]; c = Tile(b, two, axis); d = Cast(c) to=INT32\n"
     "e = Pad(b) paddings=[0,1,0,-1] value=9.0; f = Concat(b, e); return d f",
     {"f32[4] {1,2,3,4}"},
     {"i32[2,4] {1,2,1,2,3,4,3,4}", "f32[2,4] {1,2,9,1,3,4,9,3}"}},
    {"opset 7 input x f32[1,1,2]; const s f32[1,2] {2,3}; const z f32[1,2] {0,0}\n"
     "const v f32[1,2] {3,0}; y = BatchNormalization(x, s, s, z, v) spatial=0 epsilon=1.0\n"
     "return y",
     {"f32[1,1,2] {1,1}"},
     {"f32[1,1,2] {3,6}"}},
    {"opset 11 input x f32[1,2,2]; y = Softmax(x); z = Hardmax(x); return y z",
     {"f32[1,2,2] {5,5,5,5}"},
     {"f32[1,2,2] {0.25,0.25,0.25,0.25}", "f32[1,2,2] {1,0,0,0}"}},
    {"input x f32[2]; y = Softplus(x); z = Mish(x); return y z",
     {"f32[2] {1000,-1000}"},
     {"f32[2] {1000,0}", "f32[2] {1000,0}"}},
    {"input x f32[2,2]; const a i64[1] {1}; y = ReduceLogSumExp(x, a); return y",
     {"f32[2,2] {-inf,-inf,inf,1}"},
     {"f32[2,1] {-inf,inf}"}},
    {"input x f16[2]; input k i32[2]; y = ReduceMean(x); z = ReduceMean(k); return y z",
     {"f16[2] {60000,60000}", "i32[2] {2000000000,2000000002}"},
     {"f16[1] {60000}", "i32[1] {2000000001}"}},
    {"input x f32[n]; const last i64[1] {-1}; const end i64[1] {9223372036854775807}\n"
     "y = Slice(x, last, end, _, last); return y",
     {"f32[3] {1,2,3}"},
     {"f32[3] {3,2,1}"}},
    {"input x f32[n]; input s i64[1]; input e i64[1]; input k i64[1]\n"
     "y = Slice(x, s, e, _, k); z = Slice(x, e, s); return y z",
     {"f32[5] {1,2,3,4,5}", "i64[1] {9223372036854775807}", "i64[1] {-9223372036854775808}",
      "i64[1] {-2}"},
     {"f32[3] {5,3,1}", "f32[5] {1,2,3,4,5}"}},
    {"input x f32[n,4]; input s i64[3]; y = Reshape(x, s); return y",
     {"f32[1,4] {1,2,3,4}", "i64[3] {0,-1,2}"},
     {"f32[1,2,2] {1,2,3,4}"}},
    {"input x f32[n]; const p i64[2] {4,-1}; y = Pad(x, p) mode=reflect; z = Pad(x, p) mode=wrap\n"
     "return y z",
     {"f32[4] {1,2,3,4}"},
     {"f32[7] {1,2,3,2,1,2,3}", "f32[7] {3,1,2,3,1,2,3}"}},
    {"input x f32[n,1,w]; y i = MaxPool(x) kernel_shape=[2] pads=[1,0]; return y i",
     {"f32[2,1,2] {-inf,-inf,3,4}"},
     {"f32[2,1,2] {-inf,-inf,3,4}", "i64[2,1,2] {0,0,2,3}"}},
    {"input x f32[1,1,n]; const w f32[1,1,1] {1}\n"
     "y = AveragePool(x) kernel_shape=[1] strides=[3] auto_pad=SAME_UPPER\n"
     "z = Conv(x, w) strides=[3] auto_pad=SAME_UPPER; return y z",
     {"f32[1,1,6] {0,1,2,3,4,5}"},
     {"f32[1,1,2] {1,4}", "f32[1,1,2] {0,3}"}},
    {"input x i4[3]; const s f32[2] {2,10}; const z i4[2] {1,-8}\n"
     "y = DequantizeLinear(x, s, z) axis=0 block_size=2\n"
     "q = QuantizeLinear(y, s, z) axis=0 block_size=2; return y q",
     {"i4[3] {-8,7,7}"},
     {"f32[3] {-18,12,150}", "i4[3] {-8,7,7}"}},
    {"input x f32[2,2]; const none f32[0] {}; y = Concat(none, x) axis=1; return y",
     {"f32[2,2] {1,2,3,4}"},
     {"f32[2,2] {1,2,3,4}"}},
    {"input m i64[]; input x f32[2]; input y f32[3]\n"
     "z = Loop(m, _, x) body={input i i64[]; input c bool[]; input a f32[*]\n"
     "b = Add(a, y); return c b}; return z",
     {"i64[] {0}", "f32[2] {1,2}", "f32[3] {1,2,3}"},
     {"f32[2] {1,2}"}},
};

TEST(Operators, GiveWhatTheSpecificationSays) {
  for (const RunCase& test : kResultCases) {
    SCOPED_TRACE(test.model);
    const std::vector<RuntimeValue> outputs = run(test);
    ASSERT_EQ(outputs.size(), test.expected.size());
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Tensor expected = parse_tensor_text(test.expected[i]);
      EXPECT_EQ(describe(outputs[i]), describe(expected));
      EXPECT_EQ(outputs[i].tensor().to_floats(), expected.to_floats());
    }
  }
}

const RunCase kRunTimeFaults[] = {
    {"input c bool[]; input x f32[2]; input y f32[3]\n"
     "z = If(c) then_branch={clash: a = Add(x, y); return a} else_branch={return x}; return z",
     {"bool[] {1}", "f32[2] {1,2}", "f32[3] {1,2,3}"},
     {"clash", "2 and 3", "while running"}},
    {"input x f32[n]; input s i64[2]; y = Reshape(x, s); return y",
     {"f32[1] {1}", "i64[2] {-1,-1}"},
     {"more than one -1"}},
    {"input x f32[n]; input s i64[2]; y = Split(x, s); return y", {}, {"must list 1 numbers"}},
    {"input x f32[n]; input s i64[2]; y z = Split(x, s); return y",
     {"f32[1] {1}", "i64[2] {5,-4}"},
     {"-4 elements"}},
    {"input a i64[]; y = Range(a, a, a); return y", {"i64[] {0}"}, {"must not be zero"}},
    {"input x f32[*]; input w f32[1,1,1]; y = Conv(x, w); return y",
     {"f32[1] {1}", "f32[1,1,1] {1}"},
     {"f32[1] must have rank 3"}},
    {"input x f32[1,1,n]; input w f32[1,1,2]; y = Conv(x, w); return y",
     {"f32[1,1,1] {1}", "f32[1,1,2] {1,1}"},
     {"too small"}},
};

TEST(Operators, NameWhatIsWrong) {
  for (const RunCase& test : kRunTimeFaults) {
    SCOPED_TRACE(test.model);
    try {
      run(test);
      ADD_FAILURE() << "was not refused";
    } catch (const Error& error) {
      for (const char* word : test.expected)
        EXPECT_PRED_FORMAT2(testing::IsSubstring, word, error.what());
    }
  }
}

}  // namespace
}  // namespace onnxc::frontend

// .npy files, value specs, and the comparison of what they hold.
#include <limits>

#include "base/tensor/compare.h"
#include "base/tensor/npy.h"
#include "base/tensor/raw.h"
#include "base/tensor/spec.h"
#include "unit/base/support/fixtures.h"

namespace onnxc::inline base {
namespace {

using enum DType;
using namespace std::string_literals;

constexpr double kInf = std::numeric_limits<double>::infinity();

Tensor value(std::string_view spec, std::optional<DType> wanted = {}) {
  return SpecReader().read(spec, wanted).at(0).value();
}

std::string npy(const std::string& descr, const std::string& shape, const std::string& data,
                const std::string& fortran = "False", char version = 1) {
  const std::string header =
      "{'descr': " + descr + ", 'fortran_order': " + fortran + ", 'shape': " + shape + ", }\n";
  return "\x93NUMPY"s + version + '\0' + static_cast<char>(header.size()) +
         std::string(version == 1 ? 1 : 3, '\0') + header + data;
}

TEST(Npy, ReadsEveryLayout) {
  const std::pair<std::string, Tensor> cases[] = {
      {npy("'<f4'", "()", "\0\0\x80\x3f"s), value("f32=1")},
      {npy("'<i2'", "(2,)", "\1\2\3\4", "False", 2), value("2xi16=0x201 0x403")},
      {npy("'>i2'", "(2L,)", "\1\2\3\4", "False", 3), value("2xi16=0x102 0x304")},
      {npy("'>c8'", "()", "\1\2\3\4\5\6\7\1"), from_raw_bytes(C64, {}, "\4\3\2\1\1\7\6\5")},
      {npy("'|b1'", "(2,)", "\0\7"s), value("2xi1=0 1")},
      {npy("'<f8'", "(0, 3)", "", "True"), Tensor::zeros(F64, {0, 3})},
      {npy("'|u1'", "(2, 3, 2)", "agciekbhdjfl", "True"),
       from_raw_bytes(U8, {2, 3, 2}, "abcdefghijkl")},
      {npy("'|S2'", "(2,)", "a\0bc"s), Tensor::of_strings({2}, {"a", "bc"})},
      {npy("'<U5'", "()", "a\0\0\0\xe9\0\0\0\xac\x20\0\0\0\xf6\1\0\0\0\0\0"s),
       Tensor::of_strings({}, {"aé€😀"})},
  };
  const ScratchFolder folder;
  for (const auto& [contents, expected] : cases) {
    const std::vector<Tensor> arrays = read_npy(folder.write("a.npy", contents + to_npy(expected)));
    EXPECT_TRUE(arrays == std::vector<Tensor>(2, expected)) << printable(contents);
  }
}

TEST(Npy, WritesWhatNumPyWrites) {
  const std::string header = "{'descr': '<i2', 'fortran_order': False, 'shape': (2,), }";
  EXPECT_EQ(to_npy(value("2xi16=1 2")), "\x93NUMPY\1\0\x76\0"s + header +
                                            std::string(117 - header.size(), ' ') + "\n\1\0\2\0"s);
  EXPECT_TRUE(refuses([] { to_npy(value("2xbf16")); }, Kind::UnsupportedType, {"bf16"}));
}

TEST(Npy, RefusesByName) {
  const std::pair<std::string, std::string> cases[] = {
      {"", "empty"},
      {"1 2 3", "not a .npy file"},
      {"\x93NUMPY\1", "truncated"},
      {"\x93NUMPY\1\0\2\0{}"s, "'descr'"},
      {npy("'<f4'", "()", "1234", "False", 4), "version 4"},
      {npy("'<f4'", "(2, 3)", "1234"), "f32[2,3] needs 24 bytes"},
      {npy("'<f4'", "()", "123456"), "2 bytes follow"},
      {npy("'<f4'", "(-1,)", ""), "-1"},
      {npy("'<f4'", "(two,)", ""), "'two'"},
      {npy("'<f4'", "()", "1234", "None"), "fortran_order"},
      {npy("'|O'", "()", ""), "pickled"},
      {npy("[('a', '<f4')]", "()", "1234"), "records"},
      {npy("'<M8[s]'", "()", ""), "<M8[s]"},
      {npy("'<U1'", "()", "abcd"), "Unicode"},
  };
  const ScratchFolder folder;
  for (const auto& [contents, cause] : cases) {
    const std::string path = folder.write("bad.npy", contents);
    EXPECT_TRUE(refuses([&] { read_npy(path); }, Kind::BadTensorFile, {path, cause}));
  }
  const std::string vast = folder.write("vast.npy", npy("'<f4'", "(4611686018427387904,)", ""));
  EXPECT_TRUE(refuses([&] { read_npy(vast); }, Kind::LimitExceeded, {vast, "overflows"}));
}

TEST(Spec, ReadsValues) {
  const struct {
    std::string_view spec;
    Tensor expected;
    std::optional<DType> wanted;
  } cases[] = {
      {"'2x2xf32=[[1,2][3,4]]'", Tensor::of_floats(F32, {2, 2}, {1, 2, 3, 4})},
      {"3xf16=7", Tensor::of_floats(F16, {3}, {7, 7, 7})},
      {"2xf32", Tensor::zeros(F32, {2})},
      {"0x3xf32=", Tensor::zeros(F32, {0, 3})},
      {"xf64=+1e-7", Tensor::of_floats(F64, {}, {1e-7})},
      {"2xf32=INF -inf", Tensor::of_floats(F32, {2}, {kInf, -kInf})},
      {"f8E5M2=inf", from_raw_bytes(F8E5M2, {}, "\x7c")},
      {"2xsi64=-9223372036854775808 0x10", Tensor::of_integers(I64, {2}, {INT64_MIN, 16})},
      {"ui64=18446744073709551615", Tensor::of_integers(U64, {}, {-1})},
      {"2xi8=-1 255", Tensor::of_integers(I8, {2}, {-1, -1})},
      {"2xi8=-1 255", Tensor::of_integers(U8, {2}, {255, 255}), U8},
      {"si8=1", Tensor::of_integers(I8, {}, {1}), U8},
      {"i32=1", Tensor::of_integers(I32, {}, {1}), I64},
      {"3xu4=1 2 15", Tensor::of_integers(U4, {3}, {1, 2, 15})},
      {"4xi1=01 0 true false", Tensor::of_integers(Bool, {4}, {1, 0, 1, 0})},
      {"*16=003C", Tensor::of_floats(F16, {}, {1}), F16},
      {"2x*8=0a ff", Tensor::of_integers(U8, {2}, {10, 255})},
  };
  for (const auto& [spec, expected, wanted] : cases)
    EXPECT_TRUE(value(spec, wanted) == expected) << spec;
  EXPECT_FALSE(SpecReader().read("(ignored)", {}).at(0));
}

TEST(Spec, RefusesByName) {
  const std::pair<std::string, std::string> cases[] = {
      {"", "not a tensor"},
      {"3.5", "not a tensor"},
      {"f32", "not a tensor"},
      {"?x2xf32", "'?'"},
      {"-1xf32", "'-1'"},
      {"2xf33", "'f33'"},
      {"2x2xf32=1 2 3", "needs 4"},
      {"2xf32=1 2 3", "3 values"},
      {"f32=1.5x", "'1.5x'"},
      {"i8=256", "'256'"},
      {"si8=128", "'128'"},
      {"ui8=-1", "'-1'"},
      {"i32=1.5", "'1.5'"},
      {"i1=2", "'2'"},
      {"cf64=00", "'00'"},
      {"&2xf32", "storage"},
      {"2xstring", "strings"},
      {"@a.bin", "a shape and a type"},
      {"2xf32=@a.npy", "not raw bytes"},
  };
  for (const auto& entry : cases)
    EXPECT_TRUE(refuses([&] { value(entry.first); }, Kind::BadInput, {entry.second}))
        << entry.first;
}

TEST(Spec, ReadsRawFilesInSequenceAndToTheEnd) {
  const ScratchFolder folder;
  const std::string path = folder.write("a=2x.bin", "\1\2\3");
  SpecReader reader;
  EXPECT_TRUE(reader.read("2xi8=@" + path, {}).at(0) == value("2xi8=1 2"));
  EXPECT_TRUE(refuses([&] { reader.finish(); }, Kind::BadInput, {path, "3 bytes", "only 2"}));
  EXPECT_TRUE(
      refuses([&] { reader.read("i16=+" + path, {}); }, Kind::BadInput, {"needs 2", "1 left"}));
  EXPECT_TRUE(reader.read("i1=+" + path, {}).at(0) == value("i1=1"));
  EXPECT_TRUE(reader.read("i8=@" + path, {}).at(0) == value("i8=1"));
  EXPECT_NO_THROW(reader.finish());
}

TEST(Spec, ReadsArraysInSequence) {
  const ScratchFolder folder;
  const std::vector<std::optional<Tensor>> arrays = {value("i8=0"), value("f32=1"),
                                                     value("2xi1=1")};
  std::string contents;
  for (const auto& array : arrays) contents += to_npy(array.value());
  const std::string path = folder.write("a.npy", contents);
  SpecReader reader;
  EXPECT_TRUE(reader.read("*" + path, {}) == arrays);
  EXPECT_TRUE(refuses([&] { reader.read("+" + path, {}); }, Kind::BadInput, {path, "holds 3"}));
  EXPECT_TRUE(reader.read("@" + path, {}) == std::vector{arrays[0]});
  EXPECT_TRUE(reader.read("+" + path, {}) == std::vector{arrays[1]});
  EXPECT_TRUE(reader.read("*" + path, {}) == std::vector{arrays[2]});
}

TEST(Spec, PrintsWhatItReads) {
  for (const char* spec : {"f32=3.14159", "3xf32=1E-07 NAN -INF", "2x2xf32=[1 2][3 4]",
                           "2x1xi64=[-1][2]", "2x2x2xi32=[[5 5][5 5]][[5 5][5 5]]", "2xi1=01 00",
                           "1xui8=200", "0x3xf32=", "cf64=0000803F000000C0"})
    EXPECT_EQ(to_spec(value(spec), 1024), spec);
  EXPECT_EQ(to_spec(value("f32=3.14159265"), 1), "f32=3.14159");
  EXPECT_EQ(to_spec(value("9xi8"), 2), "9xi8=0 0...");
  EXPECT_EQ(to_spec(value("3x2xi8"), 3), "3x2xi8=[0 0][0...]");
}

TEST(Compare, GivesTheFirstDifference) {
  const auto map = [](const char* keys, const char* values) {
    return RuntimeValue::map(value(keys), value(values));
  };
  const struct {
    RuntimeValue actual;
    RuntimeValue expected;
    std::string text;
    Tolerance tolerance = {.absolute = 0.5, .relative = 0.25};
  } cases[] = {
      {value("4xf32=11.5 nan inf -0"), value("4xf32=9 nan inf 0"), ""},
      {value("2x3xf32=0 0 0 3 0 9"), value("2x3xf32=0 0 0 1.9 0 0"),
       "element [1,0] is 3, expected 1.9 (2 of 6 elements differ)"},
      {value("2xf16=nan 1"), value("2xf16=1 nan"),
       "element [0] is nan, expected 1 (2 of 2 elements differ)"},
      {value("f32=1"), value("f32=inf"), "element [] is 1, expected inf (1 of 1 elements differ)"},
      {value("2xf32=nan -0"),
       value("2xf32=-nan 0"),
       "element [1] is -0, expected 0 (1 of 2 elements differ)",
       {.rule = Tolerance::Rule::Exact}},
      {value("i64=9007199254740993"), value("i64=9007199254740992"),
       "element [] is 9007199254740993, expected 9007199254740992 (1 of 1 elements differ)"},
      {Tensor::of_strings({1}, {"a\n"}), Tensor::of_strings({1}, {"b"}),
       R"(element [0] is "a\x0a", expected "b" (1 of 1 elements differ))"},
      {value("cf64=000000000000803F"), value("cf64="),
       "element [1] is 1, expected 0 (1 of 2 elements differ)"},
      {value("2xf32"), value("1x2xf32"), "the value is f32[2], expected f32[1,2]"},
      {RuntimeValue::none(), RuntimeValue::sequence({}),
       "the value is an empty optional, expected a sequence of 0"},
      {RuntimeValue::sequence({value("i8="), value("i8=")}),
       RuntimeValue::sequence({value("i8="), value("u8=")}),
       "item 1: the value is i8[], expected u8[]"},
      {map("2xi64=1 2", "2xf32=10 20"), map("2xi64=2 1", "2xf32=20 10"), ""},
      {map("1xi64=1", "1xf32=10"), map("1xi64=1", "1xf32=20"),
       "the map's values: element [0] is 10, expected 20 (1 of 1 elements differ)"},
  };
  for (const auto& [actual, expected, text, tolerance] : cases)
    EXPECT_EQ(mismatch(actual, expected, tolerance).value_or(""), text);
}

TEST(Compare, EachRuleHasItsLimit) {
  using Rule = Tolerance::Rule;
  const struct {
    Rule rule;
    const char* expected;
    const char* near;
    const char* far;
  } cases[] = {
      {Rule::Elementwise, "2xf32=100 1", "2xf32=100.9 1", "2xf32=100 1.02"},
      {Rule::Close, "3xf32=100 1 inf", "3xf32=100 1.9 inf", "3xf32=100 2.1 inf"},
      {Rule::Close, "2xi32=1000 1", "2xi32=1000 1", "2xi32=1000 2"},
      {Rule::Rms, "2xf32=300 400", "2xf32=303 403", "2xf32=304 404"},
      {Rule::Rms, "2xf32=300 400", "2xf32=300 400", "2xf32=300 nan"},
      {Rule::Mostly, "1x4xf32=100 2 4 6", "1x3xf32=6.5 100 2", "1x4xf32=100 100 100 2"},
      {Rule::Mostly, "1x2x1xf32=1 2", "1x2x1xf32=2 1", "1x1x2xf32=1 2"},
      {Rule::Mostly, "1x1xi64=9007199254740992", "1x1xi64=9007199254740992",
       "1x1xi64=9007199254740993"},
      {Rule::Finite, "2xf32=1 2", "2xf32=7 8", "2xf32=1 inf"},
      {Rule::Finite, "2xf32=1 2", "2xf32=7 8", "f32=1"},
      {Rule::Typical, "2xf32=3 4", "2xf32=3.06 4", "2xf32=3.07 4"},
      {Rule::Typical, "2xf32=3 inf", "2xf32=3 inf", "2xf32=3 1e30"},
  };
  for (const auto& [rule, expected, near, far] : cases) {
    const Tolerance tolerance = {.relative = 0.01, .rule = rule, .share = 0.7};
    EXPECT_EQ(mismatch(value(near), value(expected), tolerance), std::nullopt) << near;
    EXPECT_NE(mismatch(value(far), value(expected), tolerance), std::nullopt) << far;
    EXPECT_EQ(mismatch(value(far), value(expected), {.rule = Rule::Ignore}), std::nullopt);
  }
}

}  // namespace
}  // namespace onnxc::inline base

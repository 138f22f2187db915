#include "base/tensor/tensor.h"

#include <cmath>
#include <limits>
#include <thread>

#include "base/tensor/raw.h"
#include "base/tensor/rows.h"
#include "base/tensor/runtime_value.h"
#include "base/tensor/small_float.h"
#include "unit/base/support/fixtures.h"

namespace onnxc::inline base {
namespace {

using enum DType;
using Integers = std::vector<int64_t>;

constexpr double kInf = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

TEST(DType, NamesAndSizes) {
  for (int number = 1; number <= 28; ++number)
    EXPECT_EQ(dtype_from_name(name_of(dtype_from_onnx(number).value())),
              static_cast<DType>(number));
  EXPECT_FALSE(dtype_from_onnx(0) || dtype_from_onnx(29) || dtype_from_onnx(257));
  EXPECT_EQ(byte_size(I4, 5), 3);
  EXPECT_EQ(byte_size(U2, 9), 3);
  EXPECT_EQ(byte_size(F6E2M3, 5), 4);
  EXPECT_EQ(byte_size(U8, INT64_MAX), INT64_MAX);
}

TEST(Tensor, RefusesImpossibleSizes) {
  EXPECT_TRUE(refuses([] { Tensor::zeros(F32, {2, -1}); }, Kind::InvalidValue, {"-1"}));
  EXPECT_TRUE(refuses([] { Tensor::zeros(F32, {INT64_MAX / 2}); }, Kind::LimitExceeded, {}));
  EXPECT_TRUE(refuses([] { Tensor::zeros(U8, {0, INT64_MAX, 2}); }, Kind::LimitExceeded, {}));
  EXPECT_TRUE(refuses([] { Tensor::zeros(U8, {INT64_MAX / 2}); }, Kind::OutOfMemory, {"u8["}));
}

TEST(Tensor, ReadsAndAlignsElementsAtOddAddresses) {
  alignas(8) const char bytes[] = "_\0\0\x80\x3f\0\0\0\xc0";
  const Tensor odd = Tensor::borrow(F32, {2}, bytes + 1, nullptr);
  EXPECT_EQ(odd.to_floats(), (std::vector<double>{1, -2}));
  const Tensor aligned = odd.aligned();
  EXPECT_EQ(reinterpret_cast<uintptr_t>(aligned.bytes()) % 64, 0U);
  EXPECT_EQ(aligned.aligned().bytes(), aligned.bytes());
  EXPECT_TRUE(aligned == odd);
}

TEST(Tensor, EqualityIgnoresPadding) {
  const Tensor dirty = Tensor::borrow(U4, {5}, "\x21\x43\xf5", nullptr);
  EXPECT_TRUE(dirty == Tensor::of_integers(U4, {5}, {1, 2, 3, 4, 5}));
  EXPECT_FALSE(dirty == Tensor::of_integers(U4, {5}, {1, 2, 3, 4, 6}));
  EXPECT_FALSE(dirty == Tensor::of_integers(U4, {5}, {1, 2, 3, 0, 5}));
  EXPECT_FALSE(dirty == dirty.reshaped({1, 5}));
}

TEST(Rows, PackLowBitsFirst) {
  const struct {
    DType dtype;
    std::vector<double> values;
    std::string_view bytes;
  } cases[] = {
      {I4, {-8, 7, -1}, "\x78\x0f"},
      {U2, {0, 1, 2, 3, 1}, "\xe4\x01"},
      {I2, {-2, -1, 0, 1}, "\x4e"},
      {F4E2M1, {0.5, -6}, "\xf1"},
      {F6E2M3, {0.125, 7.5, -1, 2, 1}, "\xc1\x87\x42\x08"},  // Codes 1, 31, 40, 16 and 8.
  };
  for (const auto& [dtype, values, bytes] : cases) {
    const Tensor tensor = Tensor::of_floats(dtype, {std::ssize(values)}, values);
    EXPECT_EQ(raw_bytes(tensor), bytes) << name_of(dtype);
    EXPECT_EQ(tensor.to_floats(), values) << name_of(dtype);
  }
}

TEST(Rows, IntegersAreCutAndWrapped) {
  EXPECT_EQ(Tensor::of_floats(I64, {5}, {2.9, -2.9, kNan, 1e30, -kInf}).to_integers(),
            (Integers{2, -2, 0, INT64_MAX, INT64_MIN}));
  EXPECT_EQ(Tensor::of_floats(U64, {3}, {0x1p63, 0x1p64, -1}).to_integers(),
            (Integers{INT64_MIN, -1, -1}));
  EXPECT_EQ(Tensor::of_integers(U64, {1}, {-1}).to_floats().front(), 0x1p64);
  EXPECT_EQ(Tensor::of_integers(I8, {2}, {200, -129}).to_integers(), (Integers{-56, 127}));
  EXPECT_EQ(Tensor::of_integers(I64, {1}, {INT64_MAX - 1}).to_integers().front(), INT64_MAX - 1);
  EXPECT_EQ(Tensor::of_floats(Bool, {4}, {-0.0, 0.1, kNan, 256}).to_integers(),
            (Integers{0, 1, 1, 1}));
}

TEST(Rows, CopyEveryTypeWithEveryStep) {
  for (int number = 1; number <= 28; ++number) {
    const auto dtype = static_cast<DType>(number);
    // Each element is unlike its neighbours, in any width.
    const auto make = [dtype](const Integers& values) {
      const Extents extents = {std::ssize(values)};
      if (is_float(dtype) || is_integer(dtype)) return Tensor::of_integers(dtype, extents, values);
      std::vector<std::string> strings;
      std::string bytes;
      for (const int64_t value : values) {
        strings.push_back(std::to_string(value));
        bytes.append(byte_size(dtype, 1), static_cast<char>(value % 2));
      }
      return dtype == String ? Tensor::of_strings(extents, strings)
                             : from_raw_bytes(dtype, extents, bytes);
    };
    const Tensor from = make({1, 2, 3, 4, 6});
    Tensor to = make(Integers(11, 4));
    copy_elements(to, 1, from, 1, 2);
    copy_elements(to, 3, from, 4, 3, -2);
    copy_elements(to, 6, from, 0, 2, 0);
    copy_elements(to, 8, from, 1, 2, 3);
    EXPECT_TRUE(to == make({4, 2, 3, 6, 3, 1, 1, 1, 2, 6, 4})) << name_of(dtype);
    EXPECT_THROW(copy_elements(to, 0, from, 1, 2, -2), InternalError);
  }
}

TEST(SmallFloat, RoundsToNearestEvenBetweenAllNeighbours) {
  const struct {
    DType dtype;
    double smallest;
    double largest;
  } cases[] = {
      {F16, 0x1p-24, 65504},      {BF16, 0x1p-133, 0x1.fep127}, {F8E4M3FN, 0x1p-9, 448},
      {F8E4M3FNUZ, 0x1p-10, 240}, {F8E5M2, 0x1p-16, 57344},     {F8E5M2FNUZ, 0x1p-17, 57344},
      {F6E2M3, 0.125, 7.5},       {F6E3M2, 0.0625, 28},         {F4E2M1, 0.5, 6}};
  for (const auto& [dtype, smallest, largest] : cases) {
    SCOPED_TRACE(name_of(dtype));
    const uint32_t sign = 1U << (bit_width(dtype) - 1);
    const uint32_t top = encode_small_float(dtype, largest, {});
    EXPECT_EQ(decode_small_float(dtype, 1), smallest);
    EXPECT_EQ(decode_small_float(dtype, sign | top), -largest);
    for (uint32_t code = 0; code < top; ++code) {
      const double middle =
          (decode_small_float(dtype, code) + decode_small_float(dtype, code + 1)) / 2;
      ASSERT_EQ(encode_small_float(dtype, middle, {}), code + (code % 2));
      ASSERT_EQ(encode_small_float(dtype, std::nextafter(middle, 0), {}), code);
      ASSERT_EQ(encode_small_float(dtype, -std::nextafter(middle, kInf), {}), sign | (code + 1));
    }
  }
}

TEST(SmallFloat, FollowsTheTablesOfCast) {
  const struct {
    DType dtype;
    double value;
    double saturated;
    double unsaturated;
  } cases[] = {
      {F16, 65519, 65504, 65504},
      {F16, 65520, kInf, kInf},
      {F16, kNan, kNan, kNan},
      {BF16, -1e39, -kInf, -kInf},
      {F8E4M3FN, 464, 448, 448},
      {F8E4M3FN, 465, 448, kNan},
      {F8E4M3FN, -kInf, -448, kNan},
      {F8E4M3FN, -0.0, -0.0, -0.0},
      {F8E4M3FN, kNan, kNan, kNan},
      {F8E4M3FNUZ, kInf, 240, kNan},
      {F8E4M3FNUZ, -1e-9, 0, 0},
      {F8E4M3FNUZ, kNan, kNan, kNan},
      {F8E5M2, -kInf, -57344, -kInf},
      {F8E5M2, 61440, 57344, kInf},
      {F8E5M2, kNan, kNan, kNan},
      {F8E5M2FNUZ, 1e6, 57344, kNan},
      {F8E5M2FNUZ, -0.0, 0, 0},
      {F4E2M1, -kInf, -6, -6},
      {F6E3M2, 1e6, 28, 28},
      {F8E8M0, 0, 0x1p-127, kNan},
      {F8E8M0, kInf, 0x1p127, kNan},
      {F8E8M0, kNan, kNan, kNan},
      {F8E8M0, 0x1p127, 0x1p127, 0x1p127},
  };
  for (const auto& [dtype, value, saturated, unsaturated] : cases) {
    for (const bool saturate : {true, false}) {
      const double cast = decode_small_float(dtype, encode_small_float(dtype, value, {saturate}));
      const double expected = saturate ? saturated : unsaturated;
      EXPECT_TRUE(std::isnan(expected)
                      ? std::isnan(cast)
                      : cast == expected && std::signbit(cast) == std::signbit(expected))
          << name_of(dtype) << " of " << value << " is " << cast;
    }
  }
}

TEST(SmallFloat, PowersOfTwoRoundAsAsked) {
  using enum Narrowing::Round;
  const std::pair<Narrowing::Round, Integers> cases[] = {
      {Up, {4, 8, 8, 8}}, {Down, {4, 4, 4, 4}}, {Nearest, {4, 4, 8, 8}}};
  for (const auto& [round, expected] : cases) {
    Tensor tensor = Tensor::zeros(F8E8M0, {4});
    write_row(tensor, 0, std::vector<double>{4, 5.9, 6, 7.9}, {.exponent = round});
    EXPECT_EQ(tensor.to_integers(), expected);
  }
}

RuntimeValue scalar(int64_t value) { return Tensor::of_integers(I64, {}, {value}); }

TEST(RuntimeValue, AppendingCopiesRarely) {
  RuntimeValue sequence = RuntimeValue::sequence({});
  int copies = 0;
  for (int64_t i = 0; i < 4096; ++i) {
    const RuntimeValue longer = sequence.appended(scalar(i));
    copies += longer.items().data() != sequence.items().data() ? 1 : 0;
    ASSERT_EQ(std::ssize(sequence.items()), i);
    sequence = longer;
  }
  EXPECT_LE(copies, 12);
  EXPECT_EQ(sequence.items()[1234].tensor().to_integers(), Integers{1234});
  EXPECT_EQ(describe(RuntimeValue::some(sequence)), "an optional holding a sequence of 4096");
}

TEST(RuntimeValue, ThreadsAppendToOneSequenceIndependently) {
  std::vector<RuntimeValue> shared(20000);
  for (RuntimeValue& sequence : shared) sequence = RuntimeValue::sequence({}).appended(scalar(0));
  std::vector<RuntimeValue> results[2];
  const auto append = [&](int thread) {
    for (const RuntimeValue& sequence : shared)
      results[thread].push_back(sequence.appended(scalar(thread + 1)));
  };
  std::thread other(append, 1);
  append(0);
  other.join();
  for (const int thread : {0, 1}) {
    for (const RuntimeValue& sequence : results[thread])
      ASSERT_EQ(read_element<int64_t>(sequence.items()[1].tensor(), 0), thread + 1);
  }
}

}  // namespace
}  // namespace onnxc::inline base

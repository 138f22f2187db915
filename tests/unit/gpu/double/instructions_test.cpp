// The simulator's instructions, against values worked out from the PTX manual.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <functional>
#include <numeric>
#include <random>

#include "unit/gpu/double/card.h"

namespace onnxc {
namespace {

struct Case {
  const char* text;  // Leaves its result in %h0, %r0, %d0 or %p0, whichever it names last.
  uint64_t expected;
};

constexpr Case kCases[] = {
    {"add.s16 %h0, 0xFFFF, 2;", 1},
    {"mul.hi.s32 %r0, -2, 0x40000000;", 0xFFFFFFFF},
    {"mul.hi.u16 %h0, 0xFFFF, 0xFFFF;", 0xFFFE},
    {"mul.hi.u64 %d0, -1, 3;", 2},
    {"mul.wide.s16 %r0, -3, 1000;", 0xFFFFF448},
    {"mad.wide.s32 %d0, -1, 5, 0x100000000;", 0xFFFFFFFB},
    {"div.s32 %r0, -7, 2;", 0xFFFFFFFD},
    {"div.s32 %r0, 0x80000000, -1;", 0x80000000},
    {"rem.s64 %d0, -7, 4;", ~uint64_t{2}},
    {"min.s16 %h0, 0x8000, 1;", 0x8000},
    {"min.u16 %h0, 0x8000, 1;", 1},
    {"abs.s32 %r0, -5;", 5},
    {"shl.b32 %r0, 1, 32;", 0},
    {"shr.s16 %h0, 0x8000, 99;", 0xFFFF},
    {"shr.u64 %d0, -1, 63;", 1},
    {"shf.l.wrap.b32 %r0, 0xAB000000, 0x12345678, 40;", 0x345678AB},
    {"shf.r.clamp.b32 %r0, 1, 2, 40;", 2},
    {"bfe.u32 %r0, 0xABCD, 4, 8;", 0xBC},
    {"bfe.s32 %r0, 0xABCD, 4, 8;", 0xFFFFFFBC},
    {"bfe.s32 %r0, 0x90000000, 28, 8;", 0xFFFFFFF9},
    {"bfi.b32 %r0, 0xFFF, 0x10000, 4, 8;", 0x10FF0},
    {"prmt.b32 %r0, 0x83221100, 0x77665544, 0xB741U;", 0xFF774411},
    {"dp4a.u32.s32 %r0, 0x000002FF, 0x000003FF, 1000;", 1000 - 255 + 6},
    {"dp4a.s32.s32 %r0, 0x000002FF, 0x000003FF, 1000;", 1000 + 1 + 6},
    {"mov.b32 %r0, {0x1111, 0x2222};", 0x22221111},
    {"mov.b64 {_, %r0}, 0x1234567800000000;", 0x12345678},
    {"{ .reg .b16 %r1; mov.b32 {%r1, %h0}, 0xABCD0123; }", 0xABCD},
    {"setp.lt.u32 %p0, -1, 1;", 0},
    {"setp.lt.s32 %p1|%p0, -1, 1;", 0},
    {"setp.eq.s32 %p1, 0, 0; setp.lt.and.s32 %p0, -1, 1, !%p1;", 0},
    {"setp.ne.f32 %p0, 0f7FC00000, 0f00000000;", 0},
    {"setp.neu.f32 %p0, 0f7FC00000, 0f00000000;", 1},
    {"setp.gt.f16x2 %p1|%p0, 0x40000000, 0x3C003C00;", 1},
    {"fma.rn.f32 %r0, 0f3F800800, 0f3F800800, 0fBF801000;", 0x33800000},  // 2^-24, unrounded.
    {"mul.rn.f32 %r0, 0f00000002, 0f3F000000;", 1},
    {"mul.ftz.f32 %r0, 0f00000002, 0f3F000000;", 0},
    {"add.rn.f32 %r0, 0fFFC12345, 0f00000000;", 0x7FFFFFFF},
    {"min.f32 %r0, 0f7FC00000, 0f3F800000;", 0x3F800000},
    {"min.NaN.f32 %r0, 0f7FC00000, 0f3F800000;", 0x7FFFFFFF},
    {"max.f32 %r0, 0f80000000, 0f00000000;", 0},
    {"copysign.f32 %r0, 0f80000000, 0f3F800000;", 0xBF800000},
    {"sqrt.rn.f64 %d0, 0d4010000000000000;", 0x4000000000000000},
    {"add.rn.f16x2 %r0, 0x3C007BFF, 0x3C007BFF;", 0x40007C00},
    {"cvt.s32.s8 %r0, 0x180;", 0xFFFFFF80},
    {"cvt.s8.s32 %h0, 0x180;", 0xFF80},
    {"mov.b64 %d1, 0x1FFFFFFFE; cvt.s64.s32 %d0, %d1;", ~uint64_t{1}},
    {"cvt.rni.s32.f32 %r0, 0f40200000;", 2},  // 2.5
    {"cvt.rpi.s32.f32 %r0, 0f40200000;", 3},
    {"cvt.rmi.f32.f32 %r0, 0fC0200000;", 0xC0400000},
    {"cvt.rzi.s32.f32 %r0, 0f7F800000;", 0x7FFFFFFF},
    {"cvt.rzi.u16.f32 %h0, 0fC0200000;", 0},
    {"cvt.rzi.s32.f32 %r0, 0f7FC00000;", 0},
    {"cvt.rn.f32.s32 %r0, 0x1000003;", 0x4B800002},  // A tie.
    {"cvt.rz.f32.s32 %r0, 0x1000003;", 0x4B800001},
    {"cvt.rm.f32.s32 %r0, -16777217;", 0xCB800001},
    {"cvt.rz.f16.f32 %h0, 0f7F000000;", 0x7BFF},
    {"cvt.rp.f16.f32 %h0, 0f00000001;", 1},
    {"cvt.rn.f16.f64 %h0, 0d3FF0020000000001;", 0x3C01},  // Through f32 it would be a tie.
    {"cvt.rn.bf16x2.f32 %r0, 0f3F808000, 0f3F818000;", 0x3F803F82},
    {"cvt.rn.bf16.f32 %h0, 0fFFC00000;", 0x7FFF},
    {"cvt.rna.tf32.f32 %r0, 0f3F801000;", 0x3F802000},
    {"st.global.b8 [%data+5], 0x80; ld.global.s8 %d0, [%data+5];", ~uint64_t{127}},
    {".local .align 4 .b8 depot[8]; mov.u64 %d1, depot; cvta.local.u64 %d1, %d1;"
     "st.b32 [%d1+4], 7; ld.local.b32 %r0, [depot+4];",
     7},
    {"atom.global.min.s32 %r1, [%data], -4; atom.global.cas.b32 %r1, [%data], -4, 9;"
     "atom.global.add.u32 %r0, [%data], 1;",
     9},
};

std::string with_store(const std::string& text) {
  size_t last = 0;
  for (const char* name : {"%h0", "%r0", "%d0", "%p0"})
    if (text.rfind(name) != std::string::npos) last = std::max(last, text.rfind(name));
  const std::string result = text.substr(last, 3);
  if (result == "%p0") return text + "selp.b64 %d0, 1, 0, %p0; st.global.b64 [%data], %d0;";
  const int bits = result == "%h0" ? 16 : (result == "%r0" ? 32 : 64);
  return fmt::format("{} st.global.b64 [%data], 0; st.global.b{} [%data], {};", text, bits, result);
}

Words each_lane(const std::function<uint32_t(uint32_t)>& value, size_t count = 32) {
  Words words(count);
  for (uint32_t lane = 0; lane < count; ++lane) words[lane] = value(lane);
  return words;
}

TEST_F(Card, InstructionsGiveTheManualsValues) {
  for (const auto& [text, expected] : kCases) {
    const Words words = run(with_store(text), {0, 0}, {.threads = 1});
    EXPECT_EQ(words[0] | (uint64_t{words[1]} << 32), expected) << text;
  }
}

TEST_F(Card, LanesFollowTheirOwnPathsAndMeetAgain) {
  // The loop's body stands after the shuffle, so the lanes that leave first must wait there.
  const char* body = R"(
    mov.b32 %r0, 0; mov.b32 %r1, %t;
    test: setp.ne.s32 %p0, %r1, 0; @%p0 bra more;
    shfl.sync.bfly.b32 %r0, %r0, 1, 31, -1; st.global.b32 [%mine], %r0; ret;
    more: add.s32 %r0, %r0, %r1; sub.s32 %r1, %r1, 1; bra test;)";
  EXPECT_EQ(run(body, Words(64), {.threads = 64}),
            each_lane([](uint32_t t) { return (t ^ 1) * ((t ^ 1) + 1) / 2; }, 64));
}

TEST_F(Card, ShufflesAndVotes) {
  const auto after = [](const std::string& text) {
    return run(text + "st.global.b32 [%mine], %r0;", Words(32));
  };
  EXPECT_EQ(after("shfl.sync.up.b32 %r0, %t, 3, 0, -1;"),
            each_lane([](uint32_t t) { return t < 3 ? t : t - 3; }));
  EXPECT_EQ(after("shfl.sync.down.b32 %r0, %t, 3, 31, -1;"),
            each_lane([](uint32_t t) { return t > 28 ? t : t + 3; }));
  EXPECT_EQ(after("shfl.sync.idx.b32 %r0, %t, 37, 31, -1;"), Words(32, 5));
  EXPECT_EQ(after("shfl.sync.idx.b32 %r0, %t, 1, 0x181F, -1;"),
            each_lane([](uint32_t t) { return (t / 8 * 8) + 1; }));
  EXPECT_EQ(after("setp.lt.u32 %p0, %t, 5; vote.sync.ballot.b32 %r0, %p0, -1;"), Words(32, 31));
}

TEST_F(Card, AsyncCopiesFillTheRestWithZeros) {
  const char* body = R"(
    rem.u32 %r1, %t, 5; cp.async.ca.shared.global [%slot], [%mine], 4, %r1; cp.async.wait_all;
    ld.shared.b32 %r0, [%slot]; st.global.b32 [%mine], %r0;)";
  EXPECT_EQ(run(body, Words(32, ~0U)),
            each_lane([](uint32_t t) { return (uint64_t{1} << (t % 5 * 8)) - 1; }));
}

TEST_F(Card, LoadsMatrices) {
  // Halfword i holds i, and lane l names the row that starts at 8 * (31 - l).
  const std::string start = R"(
    mad.lo.u32 %r4, %t, 0x80008, 0x10000; add.u32 %r5, %r4, 0x20002; add.u32 %r6, %r5, 0x20002;
    add.u32 %r7, %r6, 0x20002; mad.lo.u32 %r8, %t, 16, %shared;
    st.shared.v4.b32 [%r8], {%r4, %r5, %r6, %r7}; bar.warp.sync -1;
    sub.u32 %r8, 31, %t; mad.lo.u32 %r8, %r8, 16, %shared; ldmatrix.sync.aligned.m8n8.x4)";
  const std::string end = R"(.shared.b16 {%r0, %r1, %r2, %r3}, [%r8];
    mad.wide.u32 %d0, %t, 16, %data; st.global.v4.b32 [%d0], {%r0, %r1, %r2, %r3};)";
  for (const bool is_transposed : {false, true}) {
    const auto word = [&](uint32_t index) {
      const auto element = [&](uint32_t column) {
        const uint32_t row = index / 16;
        return (8 * (31 - (8 * (index % 4)) - (is_transposed ? column : row))) +
               (is_transposed ? row : column);
      };
      const uint32_t column = index / 4 % 4 * 2;
      return element(column) | (element(column + 1) << 16);
    };
    EXPECT_EQ(run(fmt::format("{}{}{}", start, is_transposed ? ".trans" : "", end), Words(128)),
              each_lane(word, 128));
  }
}

// Each lane has 12 words: A, B, two unused, and C, which becomes the result.
std::string multiply(const std::string& form) {
  return R"(mad.wide.u32 %d0, %t, 48, %data; ld.global.v4.b32 {%r0, %r1, %r2, %r3}, [%d0];
    ld.global.v2.b32 {%r4, %r5}, [%d0+16]; ld.global.v4.b32 {%r6, %r7, %r8, %r9}, [%d0+32];
    mma.sync.aligned.)" +
         form + R"( {%r6, %r7, %r8, %r9}, {%r0, %r1, %r2, %r3}, {%r4, %r5}, {%r6, %r7, %r8, %r9};
    st.global.v4.b32 [%d0+32], {%r6, %r7, %r8, %r9};)";
}

constexpr const char* kTf32 = "m16n8k8.row.col.f32.tf32.tf32.f32";
uint32_t bits_of(float value) { return std::bit_cast<uint32_t>(value); }

// The manual's formulas for element i of a lane, with g = lane / 4 and t = lane % 4.
struct Layout {
  const char* form;
  const char* type;
  int depth;
  uint32_t (*encode)(int value);
  bool (*is_lower_row)(int i);
  int (*column_of_a)(int t, int i);
  int (*row_of_b)(int t, int i);
};

constexpr auto kHalvesRow = [](int i) { return !(i < 2 || (i >= 4 && i < 6)); };
constexpr auto kHalvesA = [](int t, int i) { return (t * 2) + (i & 1) + (i >= 4 ? 8 : 0); };
constexpr auto kHalvesB = [](int t, int i) { return (t * 2) + (i & 1) + (i >= 2 ? 8 : 0); };
constexpr auto kByte = [](int value) -> uint32_t { return value & 0xFF; };
constexpr auto kBytesRow = [](int i) { return !(i < 4 || (i >= 8 && i < 12)); };
constexpr auto kBytesA = [](int t, int i) { return (t * 4) + (i & 3) + (i >= 8 ? 16 : 0); };
constexpr auto kBytesB = [](int t, int i) { return (t * 4) + (i & 3) + (i >= 4 ? 16 : 0); };
constexpr Layout kLayouts[] = {
    {kTf32, "tf32", 8, [](int value) { return bits_of(value) | 0x1FFF; },
     [](int i) { return i == 1 || i == 3; }, [](int t, int i) { return i < 2 ? t : t + 4; },
     [](int t, int i) { return i == 0 ? t : t + 4; }},
    {"m16n8k16.row.col.f32.f16.f16.f32", "f16", 16,
     [](int value) -> uint32_t { return std::bit_cast<uint16_t>(static_cast<_Float16>(value)); },
     kHalvesRow, kHalvesA, kHalvesB},
    {"m16n8k16.row.col.f32.bf16.bf16.f32", "bf16", 16,
     [](int value) { return bits_of(value) >> 16; }, kHalvesRow, kHalvesA, kHalvesB},
    {"m16n8k32.row.col.s32.s8.s8.s32", "s8", 32, kByte, kBytesRow, kBytesA, kBytesB},
    {"m16n8k32.row.col.s32.u8.s8.s32", "u8", 32, kByte, kBytesRow, kBytesA, kBytesB},
};

TEST_F(Card, MultipliesMatrices) {
  std::mt19937 random(1);
  for (const Layout& layout : kLayouts) {
    SCOPED_TRACE(layout.form);
    std::array<std::array<int, 32>, 16> a{};
    std::array<std::array<int, 32>, 8> b{};
    for (auto& row : a)
      for (int& each : row) each = (random() % 256) - (layout.type[0] == 'u' ? 0 : 128);
    for (auto& column : b)
      for (int& each : column) each = (random() % 256) - 128;
    const int per_word = layout.depth / 8;
    const auto sum_bits = [&](int sum) { return per_word == 4 ? sum : bits_of(sum); };
    Words words(32 * 12);
    Words expected = words;
    for (int lane = 0; lane < 32; ++lane) {
      const int g = lane / 4;
      const int t = lane % 4;
      const auto put = [&](int first, int i, int value) {
        const int at = (12 * lane) + first + (i / per_word);
        expected[at] = words[at] |= layout.encode(value) << (i % per_word * 32 / per_word);
      };
      for (int i = 0; i < 4 * per_word; ++i)
        put(0, i, a[layout.is_lower_row(i) ? g + 8 : g][layout.column_of_a(t, i)]);
      for (int i = 0; i < 2 * per_word; ++i) put(4, i, b[g][layout.row_of_b(t, i)]);
      for (int i = 0; i < 4; ++i) {
        const auto& row = a[i < 2 ? g : g + 8];
        words[(12 * lane) + 8 + i] = sum_bits(lane - i);
        expected[(12 * lane) + 8 + i] = sum_bits(std::inner_product(
            row.begin(), row.begin() + layout.depth, b[(t * 2) + (i & 1)].begin(), lane - i));
      }
    }
    EXPECT_EQ(run(multiply(layout.form), words), expected);
    cuda_double_set("CORRUPT_MMA", layout.type);
    EXPECT_NE(run(multiply(layout.form), words), expected);
  }
}

TEST_F(Card, TensorCoresTruncateTheirSums) {
  const auto sum_of = [](float c, float a, float b) {
    Words words(32 * 12);
    words[0] = bits_of(a);
    words[4] = bits_of(b);
    words[8] = bits_of(c);
    return run(multiply(kTf32), words)[8];
  };
  EXPECT_EQ(sum_of(1, 0x1.cp-24F, 1), bits_of(1));  // The nearest is the next float.
  EXPECT_EQ(sum_of(1, 0x1.8p-23F, 1), bits_of(1) + 1);
  EXPECT_EQ(sum_of(-1, 0x1.8p-23F, -1), bits_of(-1) + 1);
  EXPECT_EQ(sum_of(0, 0x1p-70F, 0x1p-70F), bits_of(0x1p-140F));
  EXPECT_EQ(sum_of(1, 0x1p-23F, 1), bits_of(1) + 1);
  EXPECT_EQ(sum_of(0, 0x1.004p0F, 0x1.004p0F), bits_of(0x1.00801p0F));
  EXPECT_EQ(sum_of(1, 0x1p127F, 4), 0x7F800000);
  EXPECT_EQ(sum_of(1, HUGE_VALF, 0), 0x7FFFFFFF);
}

}  // namespace
}  // namespace onnxc

#include "base/target/host_features.h"

#include <array>
#include <cstdint>

#include "base/target/target.h"

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#else
#error "onnxc runs on x86-64 and AArch64"
#endif

namespace onnxc::inline base {

#if defined(__x86_64__)

namespace {

struct Leaf {
  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;
};

// All zeros if the CPU lacks the leaf.
Leaf cpuid(unsigned number, unsigned part = 0) {
  Leaf leaf;
  __get_cpuid_count(number, part, &leaf.eax, &leaf.ebx, &leaf.ecx, &leaf.edx);
  return leaf;
}

// XCR0: the registers that the operating system saves when it switches threads.
uint32_t saved_state(const Leaf& basic) {
  if ((basic.ecx & bit_OSXSAVE) == 0) return 0;
  uint32_t low = 0;
  asm volatile("xgetbv" : "=a"(low) : "c"(0) : "edx");
  return low;
}

struct Feature {
  std::string_view name;
  unsigned present;
  uint32_t needed_state = 0;
};

constexpr unsigned kAvxVnniBit = 1U << 4;
constexpr unsigned kAvx512Bf16Bit = 1U << 5;
constexpr uint32_t kYmmState = 0x06;
constexpr uint32_t kZmmState = 0xe6;
constexpr unsigned kAmxBf16Bit = 1U << 22;
constexpr unsigned kAmxTileBit = 1U << 24;
constexpr unsigned kAmxInt8Bit = 1U << 25;
constexpr uint32_t kTileState = 0x60000;

// Whether palette 1 has 8 tiles of 16 rows by 64 bytes. A hypervisor may hide it and not the flags.
bool has_whole_tiles() {
  constexpr unsigned kPalettes = 0x1d;
  const Leaf palette = cpuid(kPalettes, 1);
  return cpuid(kPalettes).eax >= 1 && palette.ebx >> 16 >= 8 && (palette.ecx & 0xffff) >= 16 &&
         (palette.ebx & 0xffff) >= 64;
}

}  // namespace

Architecture host_architecture() { return Architecture::X86; }

std::vector<std::string_view> host_features() {
  const Leaf basic = cpuid(1);
  const Leaf structured = cpuid(7);
  const Leaf newer = structured.eax >= 1 ? cpuid(7, 1) : Leaf();
  const unsigned amx =
      (structured.edx & kAmxTileBit) != 0 && has_whole_tiles() ? structured.edx : 0;
  const auto features = std::to_array<Feature>({
      {"sse4.2", basic.ecx & bit_SSE4_2},
      {"popcnt", basic.ecx & bit_POPCNT},
      {"movbe", basic.ecx & bit_MOVBE},
      {"lzcnt", cpuid(0x80000001).ecx & bit_LZCNT},
      {"bmi", structured.ebx & bit_BMI},
      {"bmi2", structured.ebx & bit_BMI2},
      {"avx", basic.ecx & bit_AVX, kYmmState},
      {"fma", basic.ecx & bit_FMA, kYmmState},
      {"f16c", basic.ecx & bit_F16C, kYmmState},
      {"avx2", structured.ebx & bit_AVX2, kYmmState},
      {"avx512f", structured.ebx & bit_AVX512F, kZmmState},
      {"avx512bw", structured.ebx & bit_AVX512BW, kZmmState},
      {"avx512dq", structured.ebx & bit_AVX512DQ, kZmmState},
      {"avx512vl", structured.ebx & bit_AVX512VL, kZmmState},
      {"avx512cd", structured.ebx & bit_AVX512CD, kZmmState},
      {"avx512vnni", structured.ecx & bit_AVX512VNNI, kZmmState},
      {"avxvnni", newer.eax & kAvxVnniBit, kYmmState},
      {"avx512bf16", newer.eax & kAvx512Bf16Bit, kZmmState},
      {"amx-tile", amx & kAmxTileBit, kTileState},
      {"amx-int8", amx & kAmxInt8Bit, kTileState},
      {"amx-bf16", amx & kAmxBf16Bit, kTileState},
  });
  const uint32_t state = saved_state(basic);
  std::vector<std::string_view> names;
  for (const Feature& feature : features)
    if (feature.present != 0 && (feature.needed_state & ~state) == 0) names.push_back(feature.name);
  return names;
}

#else

Architecture host_architecture() { return Architecture::Arm; }

std::vector<std::string_view> host_features() {
  if ((::getauxval(AT_HWCAP) & HWCAP_ASIMD) == 0) return {};
  std::vector<std::string_view> names = {"neon"};
  if ((::getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0) names.emplace_back("dotprod");
  if ((::getauxval(AT_HWCAP2) & HWCAP2_I8MM) != 0) names.emplace_back("i8mm");
  if ((::getauxval(AT_HWCAP2) & HWCAP2_BF16) != 0) names.emplace_back("bf16");
  return names;
}

#endif

}  // namespace onnxc::inline base

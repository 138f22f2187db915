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

}  // namespace

Architecture host_architecture() { return Architecture::X86; }

std::vector<std::string_view> host_features() {
  const Leaf basic = cpuid(1);
  const Leaf structured = cpuid(7);
  const Leaf newer = structured.eax >= 1 ? cpuid(7, 1) : Leaf();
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
  if ((::getauxval(AT_HWCAP) & HWCAP_ASIMDDP) == 0) return {"neon"};
  return {"neon", "dotprod"};
}

#endif

}  // namespace onnxc::inline base

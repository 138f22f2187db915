#include "runtime/cuda/kernel.h"

#include <fmt/core.h>

#include <array>
#include <map>
#include <mutex>
#include <utility>

#include "runtime/format/gpu_abi.h"

namespace onnxc::runtime::cuda {
namespace {

constexpr const char* kWrite = R"(.version 7.8
.target sm_80
.address_size 64

.visible .entry onnxc_write(
  .param .u64 to, .param .u64 bytes,
  .param .u64 word0, .param .u64 word1, .param .u64 word2, .param .u64 word3,
  .param .u64 word4, .param .u64 word5, .param .u64 word6, .param .u64 word7
)
{
  .reg .pred %p<2>;
  .reg .b16 %rs<2>;
  .reg .b32 %r<3>;
  .reg .b64 %rd<5>;

  mov.u32 %r1, %tid.x;
  cvt.u64.u32 %rd1, %r1;
  ld.param.u64 %rd2, [word0];
  ld.param.u64 %rd3, [word1];
  setp.ge.u32 %p1, %r1, 8;
  selp.b64 %rd2, %rd3, %rd2, %p1;
  ld.param.u64 %rd3, [word2];
  setp.ge.u32 %p1, %r1, 16;
  selp.b64 %rd2, %rd3, %rd2, %p1;
  ld.param.u64 %rd3, [word3];
  setp.ge.u32 %p1, %r1, 24;
  selp.b64 %rd2, %rd3, %rd2, %p1;
  ld.param.u64 %rd3, [word4];
  setp.ge.u32 %p1, %r1, 32;
  selp.b64 %rd2, %rd3, %rd2, %p1;
  ld.param.u64 %rd3, [word5];
  setp.ge.u32 %p1, %r1, 40;
  selp.b64 %rd2, %rd3, %rd2, %p1;
  ld.param.u64 %rd3, [word6];
  setp.ge.u32 %p1, %r1, 48;
  selp.b64 %rd2, %rd3, %rd2, %p1;
  ld.param.u64 %rd3, [word7];
  setp.ge.u32 %p1, %r1, 56;
  selp.b64 %rd2, %rd3, %rd2, %p1;
  and.b32 %r2, %r1, 7;
  shl.b32 %r2, %r2, 3;
  shr.u64 %rd2, %rd2, %r2;
  cvt.u16.u64 %rs1, %rd2;
  ld.param.u64 %rd3, [bytes];
  setp.lt.u64 %p1, %rd1, %rd3;
  ld.param.u64 %rd4, [to];
  cvta.to.global.u64 %rd4, %rd4;
  add.s64 %rd4, %rd4, %rd1;
  @%p1 st.global.u8 [%rd4], %rs1;
  ret;
}
)";

constexpr int kCopyThreads = 256;
constexpr const char* kCopyWords = R"(.version 7.8
.target sm_80
.address_size 64

.visible .entry onnxc_copy_words(
  .param .u64 to, .param .u64 from, .param .u64 count
)
{
  .reg .pred %p<2>;
  .reg .b32 %r<4>;
  .reg .b64 %rd<5>;

  mov.u32 %r1, %ctaid.x;
  mov.u32 %r2, %ntid.x;
  mov.u32 %r3, %tid.x;
  mad.lo.s32 %r1, %r1, %r2, %r3;
  cvt.u64.u32 %rd1, %r1;
  ld.param.u64 %rd2, [count];
  setp.lt.u64 %p1, %rd1, %rd2;
  shl.b64 %rd1, %rd1, 2;
  ld.param.u64 %rd3, [from];
  cvta.to.global.u64 %rd3, %rd3;
  add.s64 %rd3, %rd3, %rd1;
  ld.param.u64 %rd4, [to];
  cvta.to.global.u64 %rd4, %rd4;
  add.s64 %rd4, %rd4, %rd1;
  @%p1 ld.global.b32 %r2, [%rd3];
  @%p1 st.global.b32 [%rd4], %r2;
  ret;
}
)";

Owned<api::Module> load_module(const Card& card, const char* ptx, std::string_view name) {
  std::array<char, 2048> log{};
  std::array options = {api::JitOption::ErrorLog, api::JitOption::ErrorLogBytes};
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the driver takes a number in a pointer's place.
  std::array<void*, 2> values = {log.data(), reinterpret_cast<void*>(log.size() - 1)};
  try {
    return make_owned(card, card.driver.unload_module, card.driver.load_module, ptx, options.size(),
                      options.data(), values.data());
  } catch (const Error& error) {
    if (log.front() == '\0') throw;
    Diagnostic diagnostic = error.diagnostics().front();
    diagnostic.message += fmt::format("\nin the kernel '{}': {}", name, log.data());
    throw Error(std::move(diagnostic));
  }
}

}  // namespace

Kernel compile_kernel(const Card& card, const char* ptx, std::string_view name, int threads,
                      int64_t shared_bytes) {
  constexpr int64_t kSharedBytesUnasked = int64_t{48} << 10;
  Kernel kernel = {load_module(card, ptx, name), nullptr, static_cast<unsigned>(threads),
                   static_cast<unsigned>(shared_bytes)};
  card.driver.get_function(&kernel.function, kernel.module.get(), gpu_entry_name(name).c_str());
  if (shared_bytes > kSharedBytesUnasked) {
    card.driver.set_function_attribute(kernel.function,
                                       api::FunctionAttribute::MaxDynamicSharedBytes,
                                       static_cast<int>(shared_bytes));
  }
  return kernel;
}

const CopyKernels& copy_kernels(const Card& card) {
  static std::mutex mutex;
  static auto& by_card = *new std::map<int, CopyKernels>;
  const std::lock_guard lock(mutex);
  if (const auto found = by_card.find(card.number); found != by_card.end()) return found->second;
  Kernel write = compile_kernel(card, kWrite, "write", 8 * CopyKernels::kWrittenWords, 0);
  Kernel copy_words = compile_kernel(card, kCopyWords, "copy words", kCopyThreads, 0);
  return by_card[card.number] = {std::move(write), std::move(copy_words)};
}

}  // namespace onnxc::runtime::cuda

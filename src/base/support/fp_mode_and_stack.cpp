#include "base/support/fp_mode_and_stack.h"

#include <pthread.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <cfenv>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <new>

namespace onnxc::inline base {
namespace {

constexpr size_t kNeededStackBytes = size_t{2} << 20;
constexpr size_t kSpareStackBytes = size_t{8} << 20;
constexpr size_t kGuardBytes = size_t{64} << 10;

// <cfenv> would take as long as a small model does.
class DefaultFloatMode {
 public:
  DefaultFloatMode() {
    if (rounding_ != FE_TONEAREST) std::fesetround(FE_TONEAREST);  // The C library asks the x87.
    if ((control_ & ~kFlags) != kDefault) write(kDefault);
  }
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;
  ~DefaultFloatMode() {
    if (rounding_ != FE_TONEAREST) std::fesetround(rounding_);
    if (read() != control_) write(control_);
  }

  static void flush_denormals() { write(read() | kFlushing); }

 private:
#if defined(__x86_64__)
  static constexpr uint64_t kDefault = 0x1f80;
  static constexpr uint64_t kFlags = 0x3f;
  static constexpr uint64_t kFlushing = 0x8040;  // FTZ and DAZ.
  static uint64_t read() { return __builtin_ia32_stmxcsr(); }
  static void write(uint64_t control) { __builtin_ia32_ldmxcsr(static_cast<unsigned>(control)); }
#else  // FPCR in the low half, and FPSR in the high one.
  static constexpr uint64_t kDefault = 0;
  static constexpr uint64_t kFlags = ~uint64_t{0xffffffff};
  static constexpr uint64_t kFlushing = uint64_t{1} << 24;  // FZ.
  static uint64_t read() {
    uint64_t mode = 0;
    uint64_t flags = 0;
    asm volatile("mrs %0, fpcr; mrs %1, fpsr" : "=r"(mode), "=r"(flags));
    return mode | (flags << 32);
  }
  static void write(uint64_t control) {
    asm volatile("msr fpcr, %0; msr fpsr, %1" ::"r"(control & ~kFlags), "r"(control >> 32));
  }
#endif

  uint64_t control_ = read();
  int rounding_ = std::fegetround();
};

struct Stack {
  uintptr_t lowest = 0;
  size_t bytes = 0;
};

Stack stack_of_this_thread() {
  pthread_attr_t attributes;
  if (::pthread_getattr_np(::pthread_self(), &attributes) != 0) return {};
  void* lowest = nullptr;
  size_t bytes = 0;
  ::pthread_attr_getstack(&attributes, &lowest, &bytes);
  ::pthread_attr_destroy(&attributes);
  return {reinterpret_cast<uintptr_t>(lowest), bytes};
}

// A coroutine's stack is not the thread's, and nothing is known of it.
bool has_ample_stack() {
  thread_local const Stack kStack = stack_of_this_thread();
  const uintptr_t left = reinterpret_cast<uintptr_t>(__builtin_frame_address(0)) - kStack.lowest;
  return left >= kNeededStackBytes && left < kStack.bytes;
}

struct Unmap {
  void operator()(void* stack) const { ::munmap(stack, kSpareStackBytes); }
};
using SpareStack = std::unique_ptr<void, Unmap>;

SpareStack map_stack() {
  void* stack = ::mmap(nullptr, kSpareStackBytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
  if (stack == MAP_FAILED) throw std::bad_alloc();
  ::mprotect(stack, kGuardBytes, PROT_NONE);
  return SpareStack(stack);
}

struct Task {
  void (*call)(void*);
  void* argument;
  std::exception_ptr failure;
};
thread_local Task* task_on_spare_stack = nullptr;

void run_task() {
  Task& task = *task_on_spare_stack;
  try {
    task.call(task.argument);
  } catch (...) {
    task.failure = std::current_exception();
  }
}

void call_on_spare_stack(Task task) {
  thread_local SpareStack stack;
  if (!stack) stack = map_stack();
  const auto contexts = std::make_unique<std::pair<ucontext_t, ucontext_t>>();  // They are large.
  auto& [caller, callee] = *contexts;
  ::getcontext(&callee);
  callee.uc_stack.ss_sp = stack.get();
  callee.uc_stack.ss_size = kSpareStackBytes;
  callee.uc_link = &caller;
  ::makecontext(&callee, run_task, 0);
  task_on_spare_stack = &task;
  ::swapcontext(&caller, &callee);
  task_on_spare_stack = nullptr;
  if (task.failure) std::rethrow_exception(task.failure);
}

}  // namespace

void flush_denormals() { DefaultFloatMode::flush_denormals(); }

void call_with_fp_mode_and_stack(void (*call)(void*), void* argument) {
  // The C++ library's state of a thread is allocated at its first use, which is fatal if that is
  // the throwing of bad_alloc.
  [[maybe_unused]] thread_local const volatile int kUsedEarly = std::uncaught_exceptions();
  const DefaultFloatMode mode;
  if (has_ample_stack() || task_on_spare_stack != nullptr) return call(argument);
  call_on_spare_stack({call, argument});
}

}  // namespace onnxc::inline base

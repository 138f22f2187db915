// Sets the default floating-point mode and ensures 2 MB of stack, whatever the calling thread has.
#pragma once

#include <optional>
#include <type_traits>
#include <utility>

namespace onnxc::inline base {

void call_with_fp_mode_and_stack(void (*call)(void*), void* argument);

// Makes this thread take denormals as zero, and give zero for them, until its
// `with_fp_mode_and_stack` returns.
void flush_denormals();

// Calls `work` in the default floating-point mode, and puts back the caller's mode and flags. If
// the thread's stack has under 2 MB left, the work runs on a larger one, still on this thread.
template <class Work>
auto with_fp_mode_and_stack(Work work) {
  if constexpr (std::is_void_v<decltype(work())>) {
    call_with_fp_mode_and_stack([](void* erased) { (*static_cast<Work*>(erased))(); }, &work);
  } else {
    std::optional<decltype(work())> result;
    with_fp_mode_and_stack([&] { result.emplace(work()); });
    return std::move(*result);
  }
}

}  // namespace onnxc::inline base

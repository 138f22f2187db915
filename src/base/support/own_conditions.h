// Shields onnxc's work from the thread that happens to call it, and that thread from the work.
#pragma once

#include <optional>
#include <type_traits>
#include <utility>

namespace onnxc::inline base {

void call_in_own_conditions(void (*call)(void*), void* argument);

// Makes this thread take denormals as zero, and give zero for them, until its `in_own_conditions`
// returns.
void flush_denormals();

// Calls `work` in the default floating-point mode, and puts back the caller's mode and flags. If
// the thread's stack has under 2 MB left, the work runs on a larger one, still on this thread.
template <class Work>
auto in_own_conditions(Work work) {
  if constexpr (std::is_void_v<decltype(work())>) {
    call_in_own_conditions([](void* erased) { (*static_cast<Work*>(erased))(); }, &work);
  } else {
    std::optional<decltype(work())> result;
    in_own_conditions([&] { result.emplace(work()); });
    return std::move(*result);
  }
}

}  // namespace onnxc::inline base

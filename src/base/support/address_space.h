// Memory straight from the system.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace onnxc::inline base {

// At least `bytes` of zeros, to be freed with `munmap`; empty if there is no room. Large blocks are
// aligned to huge pages, and ask for them.
std::span<std::byte> map_pages(int64_t bytes);

// Whether so much could be allocated just now, under `ulimit -v`, `ulimit -d` or strict overcommit.
// For work that cannot recover from an allocation that fails.
bool has_room_for(int64_t bytes);

int64_t thread_stack_bytes();  // Of a new thread.

}  // namespace onnxc::inline base

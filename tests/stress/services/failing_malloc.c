/* Preloaded, it fails one allocation after onnxc has made sure of room for LLVM, as if another
 * thread had taken that room. For one thread. */
#define _GNU_SOURCE /* NOLINT */
#include <stddef.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

void* __libc_malloc(size_t bytes); /* NOLINT */

long allocations_to_failure; /* The test sets it. */
static int counting;

void* mmap(void* address, size_t bytes, int protection, int flags, int file, off_t offset) {
  if (flags & MAP_NORESERVE) counting = 1;
  return (void*)syscall(SYS_mmap, address, bytes, protection, flags, file, offset); /* NOLINT */
}

void* malloc(size_t bytes) {
  return counting && --allocations_to_failure == 0 ? NULL : __libc_malloc(bytes);
}

#include "base/target/amx.h"

#if defined(__x86_64__)
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

#include "base/support/posix.h"
#endif

namespace onnxc::inline base {

std::string request_amx() {
#if defined(__x86_64__)
  constexpr long kRequestPermission = 0x1023;  // ARCH_REQ_XCOMP_PERM, which older headers lack.
  constexpr long kTileData = 18;               // Its number in XCR0.
  // To ask again changes nothing, so there is nothing to remember.
  if (::syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0) return {};
  if (errno == ENOSPC) return "a thread's signal stack (sigaltstack) is too small for its tiles";
  return "arch_prctl(ARCH_REQ_XCOMP_PERM) fails: " + last_error();
#else
  return "this is no x86 CPU";
#endif
}

}  // namespace onnxc::inline base

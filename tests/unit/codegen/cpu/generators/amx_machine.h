// Two ways to run real AMX code on an x86 CPU that lacks it.
#pragma once

#include <csignal>
#include <cstdint>
#include <string>

#include "runtime/format/executable.h"

namespace onnxc::codegen::cpu {

// Replaces each kernel that has tiles with what LLVM's scalar lowering makes of its intrinsics.
// `llvm_listing` is that of the same compile. Returns how many there were.
int lower_amx_to_scalars(runtime::Executable& executable, const std::string& llvm_listing);

// While it lives, AMX's instructions trap and are carried out as Intel's manual defines them, with
// a state for each thread. So the machine code itself is tested: its configuration and registers.
class AmxEmulator {
 public:
  struct Counts {
    int64_t configurations = 0;
    int64_t releases = 0;
    int64_t products = 0;
    const char* fault = nullptr;  // Why a CPU would have raised an exception.
  };

  AmxEmulator();
  AmxEmulator(const AmxEmulator&) = delete;
  AmxEmulator& operator=(const AmxEmulator&) = delete;
  ~AmxEmulator();

  static Counts take_counts();  // Since the last call.

 private:
  struct sigaction previous_ = {};
};

}  // namespace onnxc::codegen::cpu

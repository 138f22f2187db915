#include "runtime/cuda/driver.h"

#include <dlfcn.h>
#include <fmt/core.h>
#include <pthread.h>

#include <atomic>
#include <string>
#include <string_view>
#include <utility>

namespace onnxc::runtime::cuda {
namespace {

using api::Result;

constexpr const char* kLibrary = "libcuda.so.1";
constexpr int kOldestVersion = 11080;  // The first that takes PTX 7.8.

constexpr const char* kInstall =
    "Install NVIDIA's driver, version 520 or later; a container needs it passed in, as by "
    "`docker run --gpus all`. Or run on the CPU.";
constexpr const char* kUpgrade = "Upgrade NVIDIA's driver to version 520 or later.";
constexpr const char* kSpawn =
    "Fork before the first use of a GPU, which includes asking whether there is one, or start the "
    "process anew, as Python's multiprocessing does with the method 'spawn'.";

std::atomic<bool>& forked() {
  static std::atomic<bool> flag = false;
  return flag;
}

[[noreturn]] void refuse(std::string message, std::string advice, std::string found = {},
                         std::string expected = {}) {
  throw Error({Kind::UnsupportedGpu, std::move(message), std::move(found), std::move(expected),
               std::move(advice)});
}

template <class Function>
void find(void* library, const char* name, Function& function) {
  function = {name, reinterpret_cast<decltype(function.attempt)>(dlsym(library, name))};
  if (function.attempt == nullptr)
    refuse(fmt::format("the NVIDIA driver is too old: {} lacks {}", kLibrary, name), kUpgrade);
}

void check_version(void* library) {
  decltype(Driver::version) ask;
  find(library, "cuDriverGetVersion", ask);
  int version = 0;
  // If it fails, so will cuInit, with a better account.
  if (ask.attempt(&version) != Result::Success || version >= kOldestVersion) return;
  refuse("the NVIDIA driver is too old", kUpgrade,
         fmt::format("a driver for CUDA {}.{}", version / 1000, version % 1000 / 10),
         "one for CUDA 11.8 or later");
}

Driver open_library() {
  void* library = dlopen(kLibrary, RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    const char* cause = dlerror();
    refuse(fmt::format("there is no NVIDIA driver\n{}", cause == nullptr ? kLibrary : cause),
           kInstall);
  }
  check_version(library);
  Driver opened;
#define ONNXC_FIND(member, symbol, ...) find(library, #symbol, opened.member);
  ONNXC_CUDA_FUNCTIONS(ONNXC_FIND)
#undef ONNXC_FIND
  return opened;
}

const Driver& functions() {
  static const Driver kDriver = open_library();
  return kDriver;
}

bool initialise() {
  functions().init(0);
  return pthread_atfork(nullptr, nullptr, [] { forked() = true; }) == 0;
}

std::string describe(const char* function, Result result) {
  const char* name = nullptr;
  const char* text = nullptr;
  if (functions().error_name.attempt(result, &name) != Result::Success ||
      functions().error_text.attempt(result, &text) != Result::Success)
    return fmt::format("{} gave error {}", function, static_cast<int>(result));
  return fmt::format("{} gave {}: {}", function, name, text);
}

}  // namespace

Diagnostic diagnose(const char* function, Result result) {
  const auto say = [&](Kind kind, const char* message, const char* advice) -> Diagnostic {
    return {.kind = kind,
            .message = fmt::format("{}\n{}", message, describe(function, result)),
            .advice = advice};
  };
  const bool is_starting = std::string_view(function) == functions().init.name;
  switch (result) {
    case Result::OutOfMemory:
      if (is_starting) {
        return say(Kind::OutOfMemory, "the NVIDIA driver has no room to start",
                   "It reserves many gigabytes of addresses: lift any limit on them (ulimit -v).");
      }
      return say(Kind::OutOfMemory, "the GPU's driver has run out of memory",
                 "Free some of the GPU's memory: nvidia-smi shows what holds it.");
    case Result::NotInitialized:
      return say(Kind::UnsupportedGpu,
                 "the NVIDIA driver cannot start, as happens in a process that was forked after "
                 "its parent had used a GPU",
                 kSpawn);
    case Result::StubLibrary:
      return say(Kind::UnsupportedGpu, "the libcuda.so.1 that was found is a stub, not a driver",
                 "Take CUDA's folder of stubs out of LD_LIBRARY_PATH.");
    case Result::DeviceUnavailable:
      return say(Kind::UnsupportedGpu, "the GPU takes no more processes",
                 "Choose another, or see its compute mode with nvidia-smi.");
    case Result::NoDevice:
      return say(Kind::UnsupportedGpu, "there is no NVIDIA GPU",
                 "See what nvidia-smi lists and what CUDA_VISIBLE_DEVICES hides, or run on the "
                 "CPU.");
    case Result::InvalidPtx:
      return say(
          Kind::GpuFailed, "the NVIDIA driver cannot compile one of onnxc's kernels",
          "Try a newer driver, or run on the CPU. Report this with the output of nvidia-smi.");
    case Result::JitCompilerNotFound:
      return say(Kind::UnsupportedGpu, "the NVIDIA driver lacks its compiler for PTX",
                 "Install the whole driver, with libnvidia-ptxjitcompiler.");
    case Result::JitCompilationDisabled:
      return say(Kind::UnsupportedGpu, "the NVIDIA driver is told not to compile PTX",
                 "Unset CUDA_DISABLE_PTX_JIT and CUDA_DISABLE_JIT.");
    case Result::UnsupportedPtxVersion:
      return say(Kind::UnsupportedGpu, "the NVIDIA driver is too old", kUpgrade);
    case Result::SystemDriverMismatch:
      return say(Kind::UnsupportedGpu,
                 "the NVIDIA driver's library and its kernel module differ in version",
                 "Restart the machine, or install the driver again.");
    case Result::SystemNotReady:
      return say(Kind::UnsupportedGpu, "the machine's GPUs are not ready",
                 "Start the service nvidia-fabricmanager, in the driver's version.");
    case Result::CompatNotSupportedOnDevice:
      return say(Kind::UnsupportedGpu,
                 "the libcuda.so.1 that was found is for forward compatibility, which this GPU "
                 "lacks",
                 "Remove the package cuda-compat, or take its folder out of the loader's path.");
    case Result::EccUncorrectable:
    case Result::IllegalAddress:
    case Result::LaunchTimeout:
    case Result::Assert:
    case Result::HardwareStackError:
    case Result::IllegalInstruction:
    case Result::MisalignedAddress:
    case Result::InvalidAddressSpace:
    case Result::InvalidPc:
    case Result::LaunchFailed:
      return say(Kind::GpuFailed, "the GPU has failed, and this process can no longer use it",
                 "Restart the process. If it recurs, check the addresses and sizes of the device "
                 "memory that you pass, and run under compute-sanitizer to find the kernel.");
    case Result::Success:
    case Result::NotReady:
      break;
  }
  if (is_starting) {
    return say(Kind::UnsupportedGpu, "the NVIDIA driver cannot start",
               "Check nvidia-smi, CUDA_VISIBLE_DEVICES, and that /dev/nvidia-uvm can be opened. "
               "After a suspend, load the module nvidia_uvm again. Or run on the CPU.");
  }
  return say(Kind::GpuFailed, "the NVIDIA driver refused a call",
             "See the GPU's state with nvidia-smi, and check any stream or device memory that you "
             "pass.");
}

const Driver& driver() {
  if (is_forked())
    refuse("this process was forked after its parent had used a GPU, and so cannot use one",
           kSpawn);
  [[maybe_unused]] static const bool kInitialised = initialise();
  return functions();
}

bool is_forked() { return forked().load(std::memory_order_relaxed); }

}  // namespace onnxc::runtime::cuda

#include "codegen/llvm/emit.h"

#include <llvm-c/Analysis.h>
#include <llvm-c/Core.h>
#include <llvm-c/ErrorHandling.h>
#include <llvm-c/Support.h>
#include <llvm-c/Target.h>
#include <llvm-c/TargetMachine.h>
#include <llvm/Support/ErrorHandling.h>

#include <array>
#include <atomic>
#include <memory>
#include <mutex>
#include <new>
#include <numeric>
#include <tuple>

#include "base/support/diagnostic.h"
#include "base/support/interruption.h"
#include "base/support/thread_pool.h"
#include "codegen/llvm/link.h"
#include "codegen/llvm/memory_reserve.h"
#include "codegen/llvm/to_llvm_ir.h"

namespace onnxc::codegen {
namespace {

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

std::string take_message(char* message) {
  const Owned<char> owned(message, LLVMDisposeMessage);
  return message == nullptr ? "" : message;
}

void start_llvm() {
  static std::once_flag once;
  std::call_once(once, [] {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
    // LLVM would end the process when one of these handlers returns.
    llvm::install_bad_alloc_error_handler([](void*, const char*, bool) { throw std::bad_alloc(); });
    LLVMInstallFatalErrorHandler(
        [](const char* reason) { throw InternalError(std::string("LLVM failed: ") + reason); });
    // Loop strength reduction takes most of the time, and generators write their own counters.
    // Clustering moves loads ahead of their uses, which spills a full register tile, and so does
    // the combiner when it reassociates integer sums. Pointers into shared memory take 32 bits.
    constexpr std::array kArguments = {"onnxc", "-disable-lsr", "-misched-cluster=false",
                                       "-x86-machine-combiner=false", "-nvptx-short-ptr"};
    LLVMParseCommandLineOptions(kArguments.size(), kArguments.data(), nullptr);
  });
}

const char* triple_of(const Target& target) {
  switch (target.architecture) {
    case Architecture::X86:
      return "x86_64-unknown-linux-gnu";
    case Architecture::Arm:
      return "aarch64-unknown-linux-gnu";
    case Architecture::Nvptx:
      return "nvptx64-nvidia-cuda";
  }
  ONNXC_UNREACHABLE();
}

// Only for its model of timing: every x86 target has its features. The generic x86 model predates
// FMA, and orders a register tile's loads so that they spill.
const char* cpu_of(const Target& target) {
  if (target.gpu) return "sm_80";  // The driver compiles its PTX for every later card.
  return target.architecture == Architecture::X86 ? "x86-64-v3" : "generic";
}

// Compiles functions one at a time, on one thread.
class Backend {
 public:
  explicit Backend(const Target& target) : target_(target) {}

  std::string print(const loop::Function& function, const std::string& name) {
    return with_module(function, name, [](LLVMModuleRef module) {
      return take_message(LLVMPrintModuleToString(module));
    });
  }

  std::string compile(const loop::Function& function, const std::string& name,
                      LLVMCodeGenFileType form) {
    return with_module(function, name, [&](LLVMModuleRef module) {
      char* message = nullptr;
      LLVMMemoryBufferRef buffer = nullptr;
      if (LLVMTargetMachineEmitToMemoryBuffer(machine_.get(), module, form, &message, &buffer) != 0)
        throw InternalError("LLVM failed: " + take_message(message));
      const Owned<LLVMOpaqueMemoryBuffer> owned(buffer, LLVMDisposeMemoryBuffer);
      return std::string(LLVMGetBufferStart(buffer), LLVMGetBufferSize(buffer));
    });
  }

 private:
  // All work of LLVM's goes through this.
  template <class Work>
  std::string with_module(const loop::Function& function, const std::string& name,
                          const Work& work) {
    const MemoryReserve room(function);
    try {
      if (!machine_) start();
      LLVMModuleRef module = lower(function, name);
      std::string result = work(module);
      LLVMDisposeModule(module);
      return result;
    } catch (const std::bad_alloc&) {
      retire_llvm();
      abandon();
      throw;
    } catch (...) {
      abandon();
      throw;
    }
  }

  // Objects that an exception has left half changed cannot be freed.
  void abandon() {
    std::ignore = machine_.release();
    std::ignore = context_.release();
  }

  void start() {
    start_llvm();
    context_.reset(LLVMContextCreate());
    LLVMTargetRef known = nullptr;
    ONNXC_CHECK(LLVMGetTargetFromTriple(triple_of(target_), &known, nullptr) == 0);
    std::string features;
    for (const std::string& feature : target_.features)
      features += (features.empty() ? "+" : ",+") + feature;
    machine_.reset(LLVMCreateTargetMachine(known, triple_of(target_), cpu_of(target_),
                                           features.c_str(), LLVMCodeGenLevelLess, LLVMRelocPIC,
                                           LLVMCodeModelSmall));
  }

  LLVMModuleRef lower(const loop::Function& function, const std::string& name) const {
    LLVMModuleRef module = LLVMModuleCreateWithNameInContext("onnxc", context_.get());
    LLVMSetTarget(module, triple_of(target_));
    const Owned<LLVMOpaqueTargetData> layout(LLVMCreateTargetDataLayout(machine_.get()),
                                             LLVMDisposeTargetData);
    LLVMSetModuleDataLayout(module, layout.get());
    to_llvm_ir(function, name, target_, module);
    char* message = nullptr;
    const bool broken = LLVMVerifyModule(module, LLVMReturnStatusAction, &message) != 0;
    if (const std::string why = take_message(message); broken)
      throw InternalError("a kernel is not valid LLVM IR: " + why);
    return module;
  }

  const Target& target_;
  Owned<LLVMOpaqueContext> context_{nullptr, LLVMContextDispose};
  Owned<LLVMOpaqueTargetMachine> machine_{nullptr, LLVMDisposeTargetMachine};
};

std::vector<std::string> compile_all(std::span<const loop::Function> functions,
                                     std::span<const std::string> names, const Target& target,
                                     LLVMCodeGenFileType form) {
  std::vector<std::string> objects(functions.size());
  std::atomic<size_t> next = 0;  // Kernels differ too much in size to share them out beforehand.
  // The longest first, so that the threads end together.
  std::vector<size_t> order(functions.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::greater(),
                    [&](size_t i) { return functions[i].instructions.size(); });
  const auto wanted = std::min<int64_t>(available_threads(), std::ssize(functions));
  ThreadPool pool(threads_that_fit(functions, static_cast<int>(wanted)));
  pool.run(pool.threads(), [&](int, int64_t, int64_t) {
    try {
      Backend backend(target);
      for (size_t i = next++; i < functions.size(); i = next++) {
        check_interruption();
        objects[order[i]] = backend.compile(functions[order[i]], names[order[i]], form);
      }
    } catch (...) {
      next = functions.size();  // The other threads stop too.
      throw;
    }
  });
  return objects;
}

}  // namespace

MachineCode emit_code(std::span<const loop::Function> functions, const Target& target) {
  const std::vector<std::string> names(functions.size(), "kernel");
  MachineCode code;
  for (const std::string& object : compile_all(functions, names, target, LLVMObjectFile))
    code.entries.push_back(link_object(object, code.bytes));
  return code;
}

std::vector<std::string> emit_ptx(std::span<const loop::Function> functions,
                                  std::span<const std::string> names, const Target& target) {
  return compile_all(functions, names, target, LLVMAssemblyFile);
}

std::string emit_llvm_text(const loop::Function& function, const std::string& name,
                           const Target& target) {
  return Backend(target).print(function, name);
}

std::string emit_assembly(const loop::Function& function, const std::string& name,
                          const Target& target) {
  return Backend(target).compile(function, name, LLVMAssemblyFile);
}

}  // namespace onnxc::codegen

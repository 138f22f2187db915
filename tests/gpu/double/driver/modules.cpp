// Modules, their functions, and launches.
#include <algorithm>
#include <cstdio>
#include <cstring>
#include <span>

#include "driver/driver.h"

namespace onnxc::cuda_double {
namespace {

// Blanks the statements that start with `start`, to plant a fault.
std::string without_statements(std::string text, const std::string& start) {
  for (size_t at = 0; !start.empty() && (at = text.find('\t' + start, at)) != std::string::npos;) {
    const size_t length = text.find(';', at) + 1 - at;
    text.replace(at, length, length, ' ');
    ++driver().counts["dropped_statements"];
  }
  return text;
}

CUmodule load(const void* image) {
  Driver& state = driver();
  const auto module = std::make_shared<const Module>(parse_module(
      without_statements(&out(static_cast<const char*>(image)), state.settings.text("DROP"))));
  // PTX 7.8 came with CUDA 11.8.
  const int needed = (((module->version / 10) + 4) * 1000) + (module->version % 10 * 10);
  require(needed <= state.settings.number("DRIVER"), CUDA_ERROR_UNSUPPORTED_PTX_VERSION,
          "the PTX needs a driver of version {}", needed);
  require(module->architecture <= state.settings.card().capability, CUDA_ERROR_INVALID_PTX,
          "the card is older than sm_{}", module->architecture);
  LoadedModule loaded{&current_context()};
  for (const Kernel& kernel : module->kernels)
    loaded.functions[kernel.name] =
        state.functions.add({loaded.context, module, &kernel,
                             kDefaultSharedBytes - static_cast<int>(kernel.static_shared_bytes)});
  return state.modules.add(std::move(loaded));
}

void write_log(std::span<CUjit_option> options, void** values, const char* message) {
  const size_t buffer = std::ranges::find(options, CU_JIT_ERROR_LOG_BUFFER) - options.begin();
  const size_t size =
      std::ranges::find(options, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES) - options.begin();
  if (buffer == options.size() || size == options.size()) return;
  char* log = static_cast<char*>(values[buffer]);
  std::snprintf(log, static_cast<unsigned>(reinterpret_cast<uintptr_t>(values[size])), "%s",
                message);
  values[size] = reinterpret_cast<void*>(std::strlen(log));  // NOLINT(performance-no-int-to-ptr)
}

void check_limits(const Function& function, const Launch& launch) {
  constexpr CUresult kInvalid = CUDA_ERROR_INVALID_VALUE;
  const Kernel& kernel = *function.kernel;
  for (int axis = 0; axis < 3; ++axis) {
    require(launch.grid[axis] >= 1 && launch.grid[axis] <= kMaxGrid[axis], kInvalid,
            "{}: a grid of {} along axis {}", kernel.name, launch.grid[axis], axis);
    require(launch.threads[axis] >= 1 && launch.threads[axis] <= kMaxBlock[axis], kInvalid,
            "{}: a block of {} along axis {}", kernel.name, launch.threads[axis], axis);
  }
  require(volume(launch.threads) <= kernel.max_threads &&
              (volume(kernel.required_threads) == 0 || kernel.required_threads == launch.threads),
          kInvalid, "{} does not allow a block of {} threads", kernel.name, volume(launch.threads));
  require(launch.shared_bytes <= static_cast<unsigned>(function.max_dynamic_shared_bytes), kInvalid,
          "{} asks for {} bytes of shared memory, and its attribute allows {}", kernel.name,
          launch.shared_bytes, function.max_dynamic_shared_bytes);
}

void run(const Function& function, const Launch& launch) {
  Driver& state = driver();
  const Kernel& kernel = *function.kernel;
  require(function.is_loaded, CUDA_ERROR_ILLEGAL_INSTRUCTION, "the module of {} was unloaded",
          kernel.name);
  ++state.counts["launches"];
  ++state.counts["launches." + kernel.name];
  const std::string& order = state.settings.text("ORDER");
  require(order == "forward" || order == "reverse", CUDA_ERROR_UNKNOWN, "unknown order {}", order);
  const bool is_profiled = !state.settings.text("PROFILE").empty();
  run_kernel(*function.module, kernel, launch, state.memory,
             {.device = function.context->device,
              .is_reversed = order == "reverse",
              .corrupt_matrix = state.settings.text("CORRUPT_MMA"),
              .max_branches = static_cast<uint64_t>(state.settings.number("MAX_BRANCHES")),
              .profile = is_profiled ? &state.profiles[{function.module, &kernel}] : nullptr});
}

}  // namespace

Task kernel_task(CUfunction handle, const Extents& grid, const Extents& threads,
                 unsigned shared_bytes, void** parameters, void** extra) {
  const std::shared_ptr<Function> function = driver().functions[handle];
  require(function->context == &current_context(), CUDA_ERROR_INVALID_HANDLE,
          "the function is of another context");
  require(extra == nullptr, CUDA_ERROR_NOT_SUPPORTED, "the double takes only kernelParams");
  Launch launch{grid, threads, shared_bytes,
                std::vector<std::byte>(function->kernel->parameter_bytes)};
  check_limits(*function, launch);
  for (int i = 0; const auto [offset, bytes] : function->kernel->parameters)
    std::memcpy(&launch.parameters[offset], &out(static_cast<char*>((&out(parameters))[i++])),
                bytes);
  return {CU_GRAPH_NODE_TYPE_KERNEL,
          [function, launch = std::move(launch)] { run(*function, launch); }};
}

extern "C" {

CUresult cuModuleLoadData(CUmodule* handle, const void* image) {
  return call(__func__, Needs::Context, [&] { out(handle) = load(image); });
}

CUresult cuModuleLoadDataEx(CUmodule* handle, const void* image, unsigned count,
                            CUjit_option* options, void** values) {
  return call(__func__, Needs::Context, [&] {
    try {
      out(handle) = load(image);
    } catch (const Fault& fault) {
      write_log({options, count}, values, fault.what());
      throw;
    }
  });
}

CUresult cuModuleUnload(CUmodule handle) {
  return call(__func__, Needs::Init, [&] {
    const LoadedModule module = *driver().modules[handle];
    require(module.context == &current_context(), CUDA_ERROR_INVALID_HANDLE,
            "the module is of another context");
    const CUresult sticky = synchronize(*module.context);
    for (const auto& [name, function] : module.functions) {
      driver().functions[function]->is_loaded = false;
      driver().functions.remove(function);
    }
    driver().modules.remove(handle);
    return sticky;
  });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule handle, const char* name) {
  return call(__func__, Needs::Context, [&] {
    const auto& functions = driver().modules[handle]->functions;
    require(functions.contains(&out(name)), CUDA_ERROR_NOT_FOUND, "there is no entry {}", name);
    out(function) = functions.at(name);
  });
}

CUresult cuFuncSetAttribute(CUfunction handle, CUfunction_attribute attribute, int value) {
  return call(__func__, Needs::Context, [&] {
    Function& function = *driver().functions[handle];
    if (attribute == CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT) {
      require(value >= -1 && value <= 100, CUDA_ERROR_INVALID_VALUE, "{} is no percentage", value);
      return;
    }
    require(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, CUDA_ERROR_INVALID_VALUE,
            "the attribute cannot be set");
    const int limit = driver().settings.card().shared_bytes_per_block -
                      static_cast<int>(function.kernel->static_shared_bytes);
    require(value >= 0 && value <= limit, CUDA_ERROR_INVALID_VALUE,
            "{} asks for {} bytes of shared memory, and the card has {}", function.kernel->name,
            value, limit);
    function.max_dynamic_shared_bytes = value;
  });
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction handle) {
  return call(__func__, Needs::Context, [&] {
    const Function& function = *driver().functions[handle];
    const std::map<CUfunction_attribute, int> values = {
        {CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, function.kernel->max_threads},
        {CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function.kernel->static_shared_bytes},
        {CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, function.kernel->local_bytes},
        {CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, function.max_dynamic_shared_bytes}};
    require(values.contains(attribute), CUDA_ERROR_INVALID_VALUE,
            "the double does not know attribute {}", static_cast<int>(attribute));
    out(value) = values.at(attribute);
  });
}

CUresult cuLaunchKernel(CUfunction handle, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream on, void** parameters, void** extra) {
  return call(__func__, Needs::Context, [&] {
    Stream& stream = stream_of(on);
    require(stream.context == &current_context(), CUDA_ERROR_INVALID_HANDLE,
            "the stream is of another context");
    submit(stream, kernel_task(handle, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z},
                               shared_bytes, parameters, extra));
  });
}

}  // extern "C"
}  // namespace onnxc::cuda_double

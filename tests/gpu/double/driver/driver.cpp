#include "driver/driver.h"

#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <sstream>

#include "cuda_double.h"

namespace onnxc::cuda_double {
namespace {

std::atomic<pid_t> initialising_process = 0;

bool is_forked() { return initialising_process != 0 && initialising_process != getpid(); }

std::atomic<int64_t> calls_after_fork = 0;

// FAIL is function:N or function:N:code, where the function may be *.
CUresult planted_failure(std::string_view function) {
  const std::string& wish = driver().settings.text("FAIL");
  if (wish.empty() || function.starts_with("cuGetError")) return CUDA_SUCCESS;
  std::istringstream fields(wish);
  std::string name;
  std::string ordinal;
  std::string code;
  std::getline(std::getline(std::getline(fields, name, ':'), ordinal, ':'), code);
  if ((name != "*" && name != function) || ++driver().calls_towards_failure != std::stoll(ordinal))
    return CUDA_SUCCESS;
  ++driver().counts["planted_failures"];
  return code.empty() ? CUDA_ERROR_UNKNOWN : static_cast<CUresult>(std::stoi(code));
}

std::map<std::string, int64_t> all_counts() {
  const Driver& state = driver();
  std::map<std::string, int64_t> counts = state.counts;
  for (const auto& [address, each] : state.memory.allocations()) {
    ++counts[each.is_pinned ? "live.pinned" : "live.allocations"];
    counts[each.is_pinned ? "live.pinned_bytes" : "live.bytes"] += each.bytes;
  }
  counts["live.modules"] = state.modules.live.size();
  counts["live.streams"] = state.streams.live.size();
  counts["live.events"] = state.events.live.size();
  counts["live.graphs"] = state.graphs.live.size();
  counts["live.executables"] = state.executables.live.size();
  return counts;
}

[[gnu::destructor]] void report_at_exit() {
  if (initialising_process != getpid()) return;
  const std::scoped_lock guard(driver().lock);
  for (const auto& [key, profile] : driver().profiles)
    std::fputs(profile.describe(*key.first, *key.second).c_str(), stderr);
  const std::string& path = driver().settings.text("COUNTS");
  if (std::FILE* file = path.empty() ? nullptr : std::fopen(path.c_str(), "a")) {
    for (const auto& [name, count] : all_counts()) fmt::print(file, "{} {}\n", name, count);
    std::fclose(file);
  }
}

}  // namespace

Driver& driver() {
  static auto* state = new Driver;  // Destructors of other statics may still call.
  return *state;
}

void* new_handle() {
  static uintptr_t last = uintptr_t{1} << 60;
  return reinterpret_cast<void*>(last += 16);  // NOLINT(performance-no-int-to-ptr)
}

void report(std::string_view where, const Fault& fault) {
  ++driver().counts["faults"];
  driver().last_message = fmt::format("{}: {}", where, fault.what());
  if (driver().settings.text("QUIET").empty())
    fmt::print(stderr, "cuda double: {}\n", driver().last_message);
}

CUresult enter(std::string_view function, Needs needs, const std::function<CUresult()>& body) {
  if (is_forked()) {  // The lock may be held by a thread that the child lacks.
    ++calls_after_fork;
    if (needs == Needs::Nothing && function != "cuInit") return body();
    return CUDA_ERROR_NOT_INITIALIZED;
  }
  function = function.substr(0, function.find("_v"));
  Driver& state = driver();
  const std::scoped_lock guard(state.lock);
  try {
    ++state.counts["calls"];
    ++state.counts["calls." + std::string(function)];
    if (const CUresult planted = planted_failure(function); planted != CUDA_SUCCESS) return planted;
    require(needs == Needs::Nothing || state.is_initialised, CUDA_ERROR_NOT_INITIALIZED,
            "cuInit has not succeeded");
    if (needs == Needs::Context && current_context().sticky != CUDA_SUCCESS)
      return current_context().sticky;
    return body();
  } catch (const Fault& fault) {
    report(function, fault);
    return fault.code;
  } catch (const std::exception& error) {
    report(function, Fault(CUDA_ERROR_UNKNOWN, error.what()));
    return CUDA_ERROR_UNKNOWN;
  }
}

extern "C" {

CUresult cuInit(unsigned flags) {
  return call(__func__, Needs::Nothing, [&] {
    require(flags == 0, CUDA_ERROR_INVALID_VALUE, "the flags must be 0");
    if (driver().settings.number("CARDS") == 0) return CUDA_ERROR_NO_DEVICE;
    driver().is_initialised = true;
    initialising_process = getpid();
    return CUDA_SUCCESS;
  });
}

CUresult cuDriverGetVersion(int* version) {
  return call(__func__, Needs::Nothing, [&] { out(version) = driver().settings.number("DRIVER"); });
}

bool cuda_double_set(const char* name, const char* value) {
  const std::scoped_lock guard(driver().lock);
  if (std::string_view(name) == "FAIL") driver().calls_towards_failure = 0;
  return driver().settings.set(name, value);
}

int64_t cuda_double_count(const char* name) {
  if (std::string_view(name) == "calls_after_fork") return calls_after_fork;
  const std::scoped_lock guard(driver().lock);
  return all_counts()[name];
}

const char* cuda_double_last_message() {
  thread_local std::string message;
  const std::scoped_lock guard(driver().lock);
  return (message = driver().last_message).c_str();
}

void cuda_double_reset() {
  Driver& state = driver();
  const std::scoped_lock guard(state.lock);
  for (auto& [device, context] : state.contexts) {
    synchronize(context);
    context.sticky = CUDA_SUCCESS;
  }
  state.settings = {};
  state.calls_towards_failure = 0;
  state.last_message.clear();
  state.counts.clear();
}

}  // extern "C"
}  // namespace onnxc::cuda_double

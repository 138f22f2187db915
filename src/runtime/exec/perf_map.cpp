#include "runtime/exec/perf_map.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <map>
#include <system_error>

#include "runtime/format/steps.h"

namespace onnxc::runtime {
namespace {

// By offset in the code. Alike steps share a kernel, which is named after the first.
std::map<int64_t, std::string> kernel_names(const plan::Plan& plan) {
  std::map<int64_t, std::string> names;
  for (const plan::Region& region : plan.regions) {
    for (const plan::Step& step : region.steps) {
      const auto* call = std::get_if<plan::CallKernel>(&step.action);
      if (call == nullptr) continue;
      const plan::Kernel& kernel = plan.kernels[call->kernel];
      const SourceNode node = plan::source_of(plan, step);
      names.try_emplace(kernel.code_offset,
                        fmt::format("onnxc {} {} '{}'", kernel.name, node.op_type, node.name));
    }
  }
  return names;
}

std::string symbol_lines(const Program& program) {
  if (program.plan().is_for_gpu) return {};
  const std::map<int64_t, std::string> names = kernel_names(program.plan());
  const auto base = reinterpret_cast<uintptr_t>(program.code().data());
  std::string lines;
  for (const auto& [offset, name] : names) {
    const auto next = names.upper_bound(offset);
    const int64_t end = next == names.end() ? std::ssize(program.code()) : next->first;
    lines += fmt::format("{:x} {:x} {}\n", base + offset, end - offset, printable(name));
  }
  return lines;
}

}  // namespace

std::string perf_map_path() { return fmt::format("/tmp/perf-{}.map", ::getpid()); }

void write_perf_map(const Program& program, const std::string& path) {
  const std::string lines = symbol_lines(program);
  ::unlink(path.c_str());
  const int file = ::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  int cause = errno;
  if (file >= 0) {
    const ssize_t written = ::write(file, lines.data(), lines.size());
    cause = written < 0 ? errno : ENOSPC;
    ::close(file);
    if (written == std::ssize(lines)) return;
    ::unlink(path.c_str());
  }
  throw Error({.kind = Kind::WriteFailed,
               .message = fmt::format("cannot write '{}': {}", path,
                                      std::generic_category().message(cause)),
               .stage = Stage::Write});
}

}  // namespace onnxc::runtime

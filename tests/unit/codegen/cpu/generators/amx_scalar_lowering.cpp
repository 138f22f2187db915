#include <fmt/core.h>

#include <cstdlib>
#include <sstream>
#include <string>
#include <vector>

#include "base/support/text.h"
#include "codegen/llvm/link.h"
#include "unit/base/support/fixtures.h"
#include "unit/codegen/cpu/generators/amx_machine.h"

namespace onnxc::codegen::cpu {
namespace {

constexpr std::string_view kTile = "x86_amx";
constexpr std::string_view kVector = "<256 x i32>";

// The pass wants tiles to be vectors, and cast only where an intrinsic takes or gives them.
std::string with_tiles_as_vectors(const std::string& module) {
  std::istringstream lines(module);
  std::string text;
  int casts = 0;
  for (std::string line; std::getline(lines, line);) {
    if (const size_t phi = line.find("phi x86_amx"); phi != std::string::npos)
      line.replace(line.find(kTile, phi), kTile.size(), kVector);
    for (size_t at = 0; (at = line.find("x86_amx %", at)) != std::string::npos;) {
      at += kTile.size() + 1;
      const size_t length = line.find_first_of(",)", at) - at;
      const std::string name = fmt::format("%tile{}", casts++);
      text +=
          fmt::format("{} = bitcast {} {} to x86_amx\n", name, kVector, line.substr(at, length));
      line.replace(at, length, name);
    }
    if (const size_t at = line.find(" = call x86_amx"); at != std::string::npos) {
      line = fmt::format("%tile{0}{1}\n{2} = bitcast x86_amx %tile{0} to {3}", casts++,
                         line.substr(at), line.substr(0, at), kVector);
    }
    text += line + '\n';
  }
  return text;
}

}  // namespace

int lower_amx_to_scalars(runtime::Executable& executable, const std::string& llvm_listing) {
  // Without the features, no real instruction can remain.
  std::vector<std::string> features;
  for (const std::string& name : executable.plan.cpu_features)
    if (!name.starts_with("amx-")) features.push_back('+' + name);
  int lowered = 0;
  for (size_t i = 0; i < executable.plan.kernels.size(); ++i) {
    const size_t start = llvm_listing.find(fmt::format("; kernel_{}:", i));
    const size_t end = llvm_listing.find(fmt::format("; kernel_{}:", i + 1));
    const std::string module = llvm_listing.substr(start, end - start);
    if (module.find(kTile) == std::string::npos) continue;
    const ScratchFolder folder;
    const std::string command = fmt::format(
        "'{}' -O0 -enable-x86-scalar-amx -mattr={} -relocation-model=pic -filetype=obj '{}' -o "
        "'{}'",
        ONNXC_LLC, join(features, ","), folder.write("kernel.ll", with_tiles_as_vectors(module)),
        folder / "kernel.o");
    // NOLINTNEXTLINE(bugprone-command-processor): the paths are our own.
    ONNXC_CHECK(std::system(command.c_str()) == 0);
    executable.plan.kernels[i].code_offset =
        link_object(MappedFile::open(folder / "kernel.o")->text(), executable.code);
    ++lowered;
  }
  return lowered;
}

}  // namespace onnxc::codegen::cpu

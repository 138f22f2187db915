// Stands in for libFuzzer in an ordinary build: gives a fuzzer each file in the folders named.
#include <fmt/core.h>

#include <cstdio>
#include <exception>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "base/support/file.h"
#include "fuzzer.h"

namespace {

std::vector<std::string> files_in(std::span<char*> folders) {
  std::vector<std::string> paths;
  for (const char* folder : folders)
    for (const auto& entry : std::filesystem::directory_iterator(folder))
      paths.push_back(std::filesystem::absolute(entry));
  return paths;
}

}  // namespace

int main(int argc, char** argv) {
  std::string current;
  try {
    const std::vector<std::string> paths = files_in(std::span(argv, argc).subspan(1));
    int taken = 0;
    for (const std::string& path : paths) {
      current = path;
      taken += onnxc::fuzz::try_input(onnxc::MappedFile::read(path)->text()) ? 1 : 0;
    }
    fmt::print("{} inputs, {} taken\n", paths.size(), taken);
    return paths.empty() ? 1 : 0;
  } catch (const std::exception& finding) {
    std::fprintf(stderr, "%s: %s\n", current.c_str(), finding.what());
    return 1;
  }
}

// What the tests of files and refusals share.
#pragma once

#include <gtest/gtest.h>
#include <stdlib.h>

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/support/diagnostic.h"
#include "base/support/file.h"

namespace onnxc::inline base {

// A new folder that is removed with all it holds. Its name has a space and a non-ASCII letter.
class ScratchFolder {
 public:
  ScratchFolder() { ONNXC_CHECK(::mkdtemp(path_.data()) != nullptr); }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::string& path() const { return path_; }
  std::string operator/(std::string_view name) const { return path_ + "/" + std::string(name); }

  // These make the folders on the way, and return the full path.
  std::string write(std::string_view name, std::string_view contents) const {
    write_file(prepare(name), contents);
    return *this / name;
  }
  std::string link(std::string_view name, const std::string& target) const {
    std::filesystem::create_symlink(target, prepare(name));
    return *this / name;
  }

 private:
  std::string prepare(std::string_view name) const {
    std::filesystem::create_directories(std::filesystem::path(*this / name).parent_path());
    return *this / name;
  }

  std::string path_ = testing::TempDir() + "onnxc tést XXXXXX";
};

// Whether `action` throws an Error of this kind whose text has all of `words`.
inline testing::AssertionResult refuses(const std::function<void()>& action, Kind kind,
                                        const std::vector<std::string>& words) {
  try {
    action();
  } catch (const Error& error) {
    const std::string text = error.what();
    if (error.diagnostics().front().kind != kind)
      return testing::AssertionFailure() << "not " << name_of(kind) << ": " << text;
    for (const std::string& word : words) {
      if (text.find(word) == std::string::npos)
        return testing::AssertionFailure() << "no '" << word << "' in: " << text;
    }
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "it was accepted";
}

}  // namespace onnxc::inline base

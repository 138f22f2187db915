// Environment variables, errno and file descriptors, as C++ values.
#pragma once

#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <string>
#include <system_error>
#include <utility>

namespace onnxc::inline base {

// A variable that is empty counts as unset. So do all in a set-user-ID process.
inline std::string environment_variable(const char* name, const std::string& by_default = {}) {
  const char* value = ::secure_getenv(name);
  return value == nullptr || *value == '\0' ? by_default : value;
}

inline std::string last_error() { return std::generic_category().message(errno); }

// Owns a file descriptor. It is false for the -1 of a call that failed.
class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  ~Descriptor() {
    if (number_ >= 0) ::close(number_);
  }

  explicit operator bool() const { return number_ >= 0; }
  int number() const { return number_; }

 private:
  int number_;
};

}  // namespace onnxc::inline base

// Runs another program, within limits. A child never outlives the thread that started it.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace onnxc::tools {

// For a child that must lead a group all the same.
inline constexpr double kNoTimeLimit = 1e9;

struct ProcessRequest {
  std::vector<std::string> argv;  // The program is looked up in PATH, unless it has a slash.
  std::string log_path;           // Made anew, for standard output and standard error.
  // With a limit, the child leads a process group, and all of that is ended with it.
  double seconds = 0;
  int64_t memory_bytes = 0;              // Of its own data. An allocation beyond that fails.
  std::vector<std::string> environment;  // "NAME=value", over this process's own.
};

struct ProcessResult {
  enum class End : uint8_t { Exited, Signalled, TimedOut };
  End end = End::Exited;
  int code = 0;        // The exit status, or the signal.
  std::string output;  // The log; of a long one, its start and its end.

  bool succeeded() const { return end == End::Exited && code == 0; }
  std::string ending() const;  // "exit status 1", "signal SIGSEGV", "the time limit"
};

// Throws Kind::FileUnreadable if there is no such program, and Kind::WriteFailed for the log. An
// interruption ends the child.
ProcessResult run_process(const ProcessRequest& request);

std::optional<std::string> find_program(const std::string& name);
std::string own_executable();  // To run, and not to show.

// For people to copy into a shell. Control characters are written as escapes.
std::string shell_quoted(std::string_view word);
std::string shell_command(std::span<const std::string> words);

}  // namespace onnxc::tools

// What commands print with. Results go to standard output; errors and progress to standard error.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/support/diagnostic.h"
#include "base/support/text.h"

namespace onnxc::tools::cli {

void print(std::string_view text);  // Throws Kind::WriteFailed, as for a closed pipe.
void note(std::string_view text);   // A failure is ignored: there is nowhere left to report it.

std::string format_bytes(int64_t bytes);  // "97.4 MB"

using Table = std::vector<std::vector<std::string>>;

// Indented lines of padded, printable cells. `alignment` has '<' or '>' for each column.
std::string format_table(const Table& rows, std::string_view alignment);

// Wall-clock time since construction.
class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

enum class DiagnosticsForm : uint8_t { Text, Json };

// Writes errors and notes to standard error: as text, or each as one line of JSON.
class Reporter {
 public:
  explicit Reporter(DiagnosticsForm form) : form_(form) {}

  void error(const Error& error) const;
  std::string text_of(const Error& error) const;  // What `error` writes.
  // For a failure that is no error in a model or an input, and so has no Kind.
  void failure(std::string_view kind, std::string_view message, std::string_view advice) const;
  void remark(std::string_view text) const;

 private:
  DiagnosticsForm form_;
};

}  // namespace onnxc::tools::cli

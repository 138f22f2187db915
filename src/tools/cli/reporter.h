// Writes errors and notes to standard error: as text, or each as one line of JSON.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/support/diagnostic.h"

namespace onnxc::tools::cli {

enum class DiagnosticsForm : uint8_t { Text, Json };

class Reporter {
 public:
  explicit Reporter(DiagnosticsForm form) : form_(form) {}

  void error(const Error& error) const;
  std::string text_of(const Error& error) const;  // What `error` writes.
  void usage_error(std::string_view message) const;
  void internal_error(std::string_view message) const;
  void remark(std::string_view text) const;

 private:
  // For a failure that is no fault of a model or an input, and so has no Kind.
  void failure(std::string_view kind, std::string_view message, std::string_view advice) const;

  DiagnosticsForm form_;
};

}  // namespace onnxc::tools::cli

// The one record of a failure, from the reader to the runtime.
//
// The thrower says what it knows; the loop over nodes or steps adds the stage and the node.
// `Error` is a user's error and `InternalError` is a bug in onnxc.
#pragma once

#include <cstdint>
#include <exception>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace onnxc::inline base {

enum class Stage : uint8_t { Unknown, Read, Define, Compile, Write, Load, Run };

// Programs store these numbers: add at the end only.
enum class Kind : uint8_t {
  FileUnreadable,
  WriteFailed,
  NotOnnx,
  DamagedModel,
  ExternalData,
  InvalidGraph,
  UnsupportedOpset,
  UnsupportedOperator,
  UnsupportedType,
  InvalidAttribute,
  TypeMismatch,
  ShapeMismatch,
  InvalidValue,
  IndexOutOfRange,
  BadInput,
  BadTensorFile,
  BadIrText,
  DamagedProgram,
  UnsupportedCpu,
  LimitExceeded,
  OutOfMemory,
  Cancelled,
  TimedOut,
  BadArgument,
  OutsideLibrary,
  UnsupportedGpu,
  GpuFailed,
};

// A node of the ONNX model. An empty `op_type` means that no node is concerned.
struct SourceNode {
  std::string name;
  std::string op_type;
  int64_t opset = 0;
};

struct Diagnostic {
  Kind kind = Kind::InvalidValue;
  std::string message;  // One sentence, with no full stop. Further lines are details.
  std::string found;
  std::string expected;
  std::string advice;  // What the user can do about it.
  Stage stage = Stage::Unknown;
  SourceNode node;
};

std::string_view name_of(Kind kind);    // "shape-mismatch"
std::string_view name_of(Stage stage);  // "run"

// The text for a terminal. Control characters from the model are escaped.
std::string render(const Diagnostic& diagnostic);

// `text` with control characters and invalid UTF-8 written as escapes.
std::string printable(std::string_view text);

// ---- Nodes that have the same error are reported once, together

struct DiagnosticGroup {
  Diagnostic first;
  std::vector<std::string> nodes;  // The names of all that have the error.
};

// Errors are the same if their kinds, their operators and the first lines of their messages are.
// The groups are in the order of their first members.
std::vector<DiagnosticGroup> group_alike(std::span<const Diagnostic> diagnostics);

std::string render(const DiagnosticGroup& group);

// "'a', 'b', 'c' and 12 more", or "none".
std::string name_list(const std::vector<std::string>& names);

// ---- Exceptions

// One or more independent errors in a model, an input or a file.
class Error : public std::exception {
 public:
  explicit Error(Diagnostic diagnostic);
  explicit Error(std::vector<Diagnostic> diagnostics);
  Error(Kind kind, std::string message);

  // Fills in the stage and the node wherever they are still unknown.
  void locate(Stage stage, const SourceNode& node = {});

  const std::vector<Diagnostic>& diagnostics() const { return diagnostics_; }
  const char* what() const noexcept override { return text_.c_str(); }

 private:
  std::vector<Diagnostic> diagnostics_;
  std::string text_;
};

class InternalError : public std::logic_error {
 public:
  using std::logic_error::logic_error;
};

InternalError at_node(const InternalError& error, const SourceNode& node);  // Adds the node.

[[noreturn]] void fail_check(const char* condition, const char* file, int line);

}  // namespace onnxc::inline base

// Throws InternalError, in release builds too.
#define ONNXC_CHECK(condition) \
  (static_cast<bool>(condition) ? void() : ::onnxc::fail_check(#condition, __FILE__, __LINE__))
#define ONNXC_UNREACHABLE() ::onnxc::fail_check("unreachable", __FILE__, __LINE__)

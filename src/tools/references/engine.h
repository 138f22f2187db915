// What runs a model, be it onnxc or another engine, and how another engine fails.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "base/support/diagnostic.h"
#include "tools/inputs/inputs.h"

namespace onnxc::tools {

// Its functions are called in this order, and throw Error.
class Runner {
 public:
  virtual ~Runner() = default;
  virtual void import() {}
  virtual void compile() = 0;
  virtual std::vector<std::vector<RuntimeValue>> run(const std::vector<GivenInputs>& sets) = 0;
  virtual double milliseconds(const GivenInputs& inputs, double seconds) = 0;  // For a run.
};

// In the engine's own words.
class EngineError : public Error {
 public:
  enum class Cause : uint8_t {
    Refused,  // It judged the model or the inputs.
    Crashed,
    Starved,  // Of memory, threads or disk, which says nothing about the model.
  };

  // `op_type` is the operator that the engine blames, if any.
  EngineError(std::string message, std::string op_type, Cause cause = Cause::Refused)
      : Error({.kind = Kind::OutsideLibrary, .message = std::move(message)}),
        op_type_(std::move(op_type)),
        cause_(cause) {}

  const std::string& op_type() const { return op_type_; }
  Cause cause() const { return cause_; }

 private:
  std::string op_type_;
  Cause cause_;
};

class EngineMissing : public Error {
 public:
  EngineMissing(std::string message, std::string advice)
      : Error({.kind = Kind::OutsideLibrary,
               .message = std::move(message),
               .advice = std::move(advice)}) {}
};

}  // namespace onnxc::tools

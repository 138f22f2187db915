// The failure of another engine, in its own words.
#pragma once

#include <string>
#include <utility>

#include "support/diagnostic.h"

namespace onnxc {

class PeerError : public Error {
 public:
  // `op_type` is the operator that the peer blames, if any.
  PeerError(std::string message, std::string op_type)
      : Error({.kind = Kind::OutsideLibrary, .message = std::move(message)}),
        op_type_(std::move(op_type)) {}

  const std::string& op_type() const { return op_type_; }

 private:
  std::string op_type_;
};

class PeerMissing : public Error {
 public:
  PeerMissing(std::string message, std::string advice)
      : Error({.kind = Kind::OutsideLibrary,
               .message = std::move(message),
               .advice = std::move(advice)}) {}
};

}  // namespace onnxc

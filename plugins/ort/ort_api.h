// ONNX Runtime's C API, with failures as exceptions. The provider links nothing of it.
#pragma once

#include <onnxruntime_c_api.h>

#include <memory>
#include <string>
#include <vector>

#include "base/support/diagnostic.h"

namespace onnxc::ort {

class Api {
 public:
  Api(const OrtApiBase& base, const OrtApi& functions) : base_(&base), functions_(&functions) {}

  const OrtApi* operator->() const { return functions_; }

  bool is_older_than(int minor_version) const;  // Than release 1.MINOR.

  void check(OrtStatus* status) const;  // Throws Kind::OutsideLibrary.

  // Calls a function whose last parameter takes its result.
  template <class Result, class Function, class... Arguments>
  Result get(Function function, Arguments... arguments) const {
    Result result = {};
    check(function(arguments..., &result));
    return result;
  }

  // Calls a pair of functions that count and list the parts of `whole`.
  template <class Part, class Count, class List, class Whole>
  std::vector<const Part*> list(Count count, List list, const Whole* whole) const {
    std::vector<const Part*> parts(get<size_t>(count, whole));
    if (!parts.empty()) check(list(whole, parts.data(), parts.size()));
    return parts;
  }

  // Every function that ONNX Runtime calls runs through this.
  template <class Work>
  OrtStatus* status_of(const Work& work) const noexcept {
    try {
      work();
      return nullptr;
    } catch (...) {
      return current_status();
    }
  }

 private:
  OrtStatus* current_status() const noexcept;

  const OrtApiBase* base_;
  const OrtApi* functions_;
};

}  // namespace onnxc::ort

// A plugin that runs parts of a graph, as include/onnxc/backend.h describes it.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "onnxc/backend.h"
#include "runtime/format/plan.h"

namespace onnxc::runtime {

// Values as a back end sees them, and the lists that they point at.
class BackendValues {
 public:
  // `kind` and `operands` must outlive it.
  void add(const std::string& kind, DType dtype, std::span<const int32_t> operands);
  void set_sizes(size_t index, Extents shape, Extents parameters);
  void set_strides(size_t index, Extents strides);

  onnxc_backend_value& operator[](size_t index) { return values_[index]; }
  std::span<const onnxc_backend_value> all() const { return values_; }

 private:
  struct Lists {
    Extents shape;
    Extents parameters;
    Extents strides;
  };
  std::vector<onnxc_backend_value> values_;
  std::vector<Lists> lists_;
};

struct BackendFailure {
  int32_t value = plan::kNone;  // Else the index of one.
  std::string message;
};

// The library is never unloaded.
class Backend {
 public:
  // Looks in the folders of ONNXC_BACKEND_PATH, and then beside onnxc's own library. Throws Error.
  static Backend named(const std::string& name);
  // The one that a program was compiled for. The last place to look is where it lay then.
  static Backend needed_by(const plan::BackendRecord& record);

  const plan::BackendRecord& record() const { return record_; }
  std::string path() const;
  bool takes_any_order() const { return table_->takes_any_order != 0; }

  using Values = std::span<const onnxc_backend_value>;
  using Subgraph = std::shared_ptr<void>;
  std::optional<std::string> why_declined(Values values, size_t index) const;
  std::optional<BackendFailure> prepare(Values values, Subgraph& subgraph) const;
  std::optional<BackendFailure> run(const Subgraph& subgraph, Values values,
                                    onnxc_backend_host& host) const;

  // The failure as a diagnostic that names the nodes of the value that failed.
  Error blame(const BackendFailure& failure, const plan::Plan& plan,
              const plan::Offload& subgraph) const;

 private:
  Backend(const std::string& name, const std::string& folder);

  plan::BackendRecord record_;
  const onnxc_backend* table_ = nullptr;
};

}  // namespace onnxc::runtime

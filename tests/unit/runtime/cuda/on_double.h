// Runs small programs on the driver's double, and reads what that has counted.
#pragma once

#include <cuda.h>
#include <cuda_double.h>
#include <gtest/gtest.h>

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "api/session/session.h"
#include "harness/compiled_graph.h"
#include "runtime/cuda/card.h"
#include "unit/ir/evaluator/literals.h"

namespace onnxc::runtime {

using Inputs = std::vector<std::optional<RuntimeValue>>;

// Several kernels in a row, with a weight, and with values between them in the arena.
extern const char* const kChain;
Tensor chain_input(int64_t rows);
std::string chain_output(int64_t rows);  // As `show` gives it.

Executable compile_text(const std::string& text, const std::vector<int>& overwritten_inputs = {});
std::shared_ptr<const Program> load_text(const std::string& text,
                                         const std::vector<int>& overwritten_inputs = {});

Inputs on_host(const Literals& texts);
Tensor on_card(const std::string& text);
std::string show_anywhere(const std::vector<RuntimeValue>& values);

// The caller's memory for the outputs, by number. Outputs with none come to the host.
class Destinations final : public OutputMemory {
 public:
  explicit Destinations(std::map<size_t, Tensor> tensors) : tensors_(std::move(tensors)) {}
  std::byte* for_output(size_t output, DType /*dtype*/,
                        std::span<const int64_t> /*extents*/) override {
    return tensors_.contains(output) ? tensors_.at(output).mutable_bytes() : nullptr;
  }
  bool is_on_gpu(size_t output) const override {
    return tensors_.contains(output) && tensors_.at(output).is_on_device();
  }

 private:
  std::map<size_t, Tensor> tensors_;
};

// After each test, nothing may be left on the card, and the double may have seen no fault.
class OnDouble : public testing::Test {
 protected:
  void SetUp() override;
  void TearDown() override;

  static void set(const char* name, const std::string& value);
  static int64_t count(const std::string& name) { return cuda_double_count(name.c_str()); }
  // By how much `action` raises a count.
  static int64_t counted(const std::string& name, const std::function<void()>& action);
  static int64_t waits_of(const std::function<void()>& action);
  static std::map<std::string, int64_t> live();

  std::map<std::string, int64_t> live_at_start;
};

// A stream of the caller's, on card 0.
class CallersStream {
 public:
  CallersStream();
  CallersStream(const CallersStream&) = delete;
  CallersStream& operator=(const CallersStream&) = delete;
  ~CallersStream();

  cuda::Stream get() const { return stream_; }
  void copy(const Tensor& to, const Tensor& from) const;  // On the device, without waiting.

 private:
  cuda::Stream stream_{};
};

}  // namespace onnxc::runtime

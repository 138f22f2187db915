#include "unit/runtime/cuda/on_double.h"

#include <cstdlib>

#include "runtime/cuda/kernel.h"

namespace onnxc::runtime {

// A scan is a kernel of its own, whatever fusion does.
const char* const kChain = R"(
  x = input f32[n,4]; w = constant f32[4] [1,2,3,4]
  a = add x w; b = scan a add 1; c = negate b; d = scan c add 1; y = add d d
  return y)";

Tensor chain_input(int64_t rows) {
  std::vector<double> values(4 * rows);
  for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = static_cast<double>((i + rows) % 7);
  return Tensor::of_floats(DType::F32, {rows, 4}, values);
}

std::string chain_output(int64_t rows) {
  return show(evaluate_text(kChain, std::vector<RuntimeValue>{chain_input(rows)}));
}

Executable compile_text(const std::string& text, const std::vector<int>& overwritten_inputs) {
  std::unique_ptr<Graph> graph = parse_graph(text);
  graph->info().inputs.resize(graph->root().inputs.size());
  for (const int input : overwritten_inputs) graph->info().inputs[input].overwritten = true;
  return api::compile(std::move(graph), {.target = named_target("sm_90"), .verify = true})
      .executable;
}

std::shared_ptr<const Program> load_text(const std::string& text,
                                         const std::vector<int>& overwritten_inputs) {
  return api::load_program(compile_text(text, overwritten_inputs));
}

Inputs on_host(const Literals& texts) {
  const std::vector<RuntimeValue> values = literals(texts);
  return {values.begin(), values.end()};
}

Tensor on_card(const std::string& text) { return cuda::to_device(literal(text), 0); }

std::string show_anywhere(const std::vector<RuntimeValue>& values) {
  std::vector<RuntimeValue> copies;
  for (const RuntimeValue& value : values)
    copies.push_back(value.is_tensor() ? cuda::to_host(value.tensor()) : value);
  return show(copies);
}

void OnDouble::SetUp() {
  unsetenv("ONNXC_GUARD_PAGES");  // Allocations are counted.
  cuda_double_reset();
  set("CARDS", "2");
  for (const int number : {0, 1}) {
    const cuda::Current current(cuda::Card::get(number));
    cuda::copy_kernels(cuda::Card::get(number));  // They last as long as the process.
  }
  live_at_start = live();
}

void OnDouble::TearDown() {
  EXPECT_EQ(count("faults"), 0) << cuda_double_last_message();
  EXPECT_EQ(live(), live_at_start);
  CUcontext current = nullptr;
  EXPECT_EQ(cuCtxGetCurrent(&current), CUDA_SUCCESS);
  EXPECT_EQ(current, nullptr);
}

void OnDouble::set(const char* name, const std::string& value) {
  ASSERT_TRUE(cuda_double_set(name, value.empty() ? nullptr : value.c_str()));
}

int64_t OnDouble::counted(const std::string& name, const std::function<void()>& action) {
  const int64_t before = count(name);
  action();
  return count(name) - before;
}

int64_t OnDouble::waits_of(const std::function<void()>& action) {
  const auto waits = [] {
    return count("calls.cuEventSynchronize") + count("calls.cuStreamSynchronize") +
           count("calls.cuCtxSynchronize");
  };
  const int64_t before = waits();
  action();
  return waits() - before;
}

std::map<std::string, int64_t> OnDouble::live() {
  std::map<std::string, int64_t> counts;
  for (const std::string name :
       {"allocations", "pinned", "modules", "streams", "events", "graphs", "executables"})
    counts[name] = count("live." + name);
  return counts;
}

CallersStream::CallersStream() {
  const cuda::Current current(cuda::Card::get(0));
  cuda::driver().create_stream(&stream_, cuda::api::kStreamNonBlocking);
}

CallersStream::~CallersStream() {
  cuda::Card::get(0).quietly([&] { cuda::driver().destroy_stream.attempt(stream_); });
}

void CallersStream::copy(const Tensor& to, const Tensor& from) const {
  const cuda::Current current(cuda::Card::get(0));
  cuda::driver().copy(Tensor(to).mutable_bytes(), from.bytes(), from.byte_size(), stream_);
}

}  // namespace onnxc::runtime

#include "harness/compiled_graph.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <sstream>

#include "base/support/checked.h"
#include "frontend/deferred/fallback.h"
#include "harness/shared_kernels.h"
#include "ir/evaluator/evaluate.h"
#include "ir/text.h"
#include "ir/text/literals.h"

namespace onnxc {
namespace {

constexpr std::string_view kWeights = "weights ";

Tensor before_guard_page(const Tensor& tensor) {
  const int64_t page = ::sysconf(_SC_PAGESIZE);
  const int64_t readable = round_up(tensor.byte_size(), page);
  void* pages =
      ::mmap(nullptr, readable + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  ONNXC_CHECK(pages != MAP_FAILED);
  const std::shared_ptr<void> owner(pages, [=](void* start) { ::munmap(start, readable + page); });
  std::byte* end = static_cast<std::byte*>(pages) + readable;
  std::byte* data = end - tensor.byte_size();
  std::copy_n(tensor.bytes(), tensor.byte_size(), data);
  ONNXC_CHECK(::mprotect(pages, readable, PROT_READ) == 0 && ::mprotect(end, page, PROT_NONE) == 0);
  return Tensor::borrow(tensor.dtype(), tensor.extents(), data, owner);
}

// The span of the type after the first `weights` from `from` on.
std::optional<std::pair<size_t, size_t>> next_weights(const std::string& text, size_t from) {
  const size_t word = text.find(kWeights, from);
  if (word == std::string::npos) return std::nullopt;
  const size_t start = word + kWeights.size();
  return std::pair(start, text.find(']', start) + 1 - start);
}

std::string with_numbers(const std::string& text, const Sizes& sizes) {
  std::string result;
  for (const char c : text) {
    const auto size = sizes.find(std::string(1, c));
    result += size == sizes.end() ? std::string(1, c) : std::to_string(size->second);
  }
  return result;
}

Tolerance tolerance_for(const RuntimeValue& expected) {
  if (!expected.is_tensor() || !is_float(expected.tensor().dtype())) return {};
  double scale = 1;
  for (const double x : expected.tensor().to_floats())
    if (std::isfinite(x)) scale = std::max(scale, std::abs(x));
  const DType dtype = expected.tensor().dtype();
  if (dtype == DType::F16) return {.absolute = scale * 0x1p-9};
  if (dtype == DType::BF16) return {.absolute = scale * 0x1p-6};
  return {.absolute = scale * (dtype == DType::F64 ? 0x1p-46 : 0x1p-18)};
}

}  // namespace

Sizes parse_sizes(const std::string& text) {
  Sizes sizes;
  std::istringstream words(text);
  for (std::string word; words >> word;) sizes[word.substr(0, 1)] = std::stoll(word.substr(2));
  return sizes;
}

Tensor random_tensor(DType dtype, Extents extents, std::mt19937& random, int64_t bound) {
  const int64_t count = element_count(extents);
  if (is_float(dtype)) {
    std::vector<double> values(count);
    for (double& x : values) x = (static_cast<double>(random()) * 0x1p-31) - 1;
    return Tensor::of_floats(dtype, std::move(extents), values);
  }
  if (dtype == DType::Bool) bound = 1;
  std::vector<int64_t> values(count);
  for (int64_t& x : values) x = static_cast<int64_t>(random() % (2 * bound)) - bound;
  return Tensor::of_integers(dtype, std::move(extents), values);
}

std::vector<RuntimeValue> random_inputs(const Graph& graph, const Sizes& sizes, uint32_t seed) {
  std::vector<int64_t> symbols;
  for (int number = 0; number < graph.dims().symbol_count(); ++number) {
    const auto size = sizes.find(graph.dims().symbol(number).name);
    symbols.push_back(size == sizes.end() ? 0 : size->second);
  }
  std::mt19937 random(seed);
  std::vector<RuntimeValue> inputs;
  for (const ValueId id : graph.root().inputs) {
    const Type& type = graph.at(id).type;
    Extents extents;
    for (const Dim dim : type.shape) extents.push_back(evaluate(dim, symbols));
    inputs.emplace_back(
        random_tensor(type.dtype, extents, random, sizes.contains("I") ? sizes.at("I") : 100));
  }
  return inputs;
}

std::string instantiate(std::string text, const Sizes& sizes, Shapes shapes) {
  Sizes fixed = shapes == Shapes::Static ? sizes : Sizes();
  for (auto type = next_weights(text, 0); type; type = next_weights(text, type->first))
    for (const auto& size : sizes)
      if (text.substr(type->first, type->second).find(size.first) != std::string::npos)
        fixed.insert(size);
  text = with_numbers(text, fixed);

  std::mt19937 random(2);
  for (size_t done = 0; const auto type = next_weights(text, done);) {
    const auto graph =
        parse_graph("w = input " + text.substr(type->first, type->second) + "; return w");
    const Type& parsed = graph->at(graph->root().results[0]).type;
    const Tensor tensor = random_tensor(parsed.dtype, parsed.extents(), random);
    const std::string_view bytes(reinterpret_cast<const char*>(tensor.bytes()), tensor.byte_size());
    const std::string constant = "constant " + to_string(parsed) + ' ' + text::print_base64(bytes);
    done = type->first - kWeights.size();
    text.replace(done, kWeights.size() + type->second, constant);
  }
  return text;
}

std::vector<RuntimeValue> evaluate_text(const std::string& text,
                                        std::span<const RuntimeValue> inputs) {
  return Evaluator(*parse_graph(text)).run(inputs);
}

testing::AssertionResult all_close(std::span<const RuntimeValue> actual,
                                   std::span<const RuntimeValue> expected) {
  if (actual.size() != expected.size())
    return testing::AssertionFailure() << actual.size() << " results, not " << expected.size();
  for (size_t i = 0; i < actual.size(); ++i) {
    if (const auto difference = mismatch(actual[i], expected[i], tolerance_for(expected[i])))
      return testing::AssertionFailure() << "result " << i << ": " << *difference;
  }
  return testing::AssertionSuccess();
}

CompiledGraph::CompiledGraph(std::unique_ptr<Graph> graph, const std::string& target,
                             double weight_growth, const std::string& backend)
    : CompiledGraph(std::move(graph), {.target = named_target(target),
                                       .code_target = host_target(),
                                       .weight_growth = weight_growth,
                                       .offload = backend,
                                       .offload_threshold = 0,
                                       .verify = true}) {}

CompiledGraph::CompiledGraph(std::unique_ptr<Graph> graph, const api::CompileOptions& options) {
  runtime::Executable executable = api::compile(std::move(graph), options).executable;
  share_every_kernel(executable.plan);
  weights_bytes_ = executable.weights_bytes();
  program_ = runtime::Program::load(std::move(executable), frontend::evaluator_fallback());
}

CompiledGraph::CompiledGraph(const std::string& text, const std::string& target,
                             double weight_growth)
    : CompiledGraph(parse_graph(text), target, weight_growth) {}

std::vector<RuntimeValue> CompiledGraph::run(std::span<const RuntimeValue> inputs, int threads) {
  std::vector<std::optional<RuntimeValue>> guarded;
  for (const RuntimeValue& input : inputs) {
    const bool plain = input.is_tensor() && input.tensor().dtype() != DType::String;
    guarded.emplace_back(plain ? before_guard_page(input.tensor()) : input);
  }
  std::unique_ptr<runtime::Executor>& context = contexts_[threads];
  if (!context)
    context = std::make_unique<runtime::Executor>(program_, std::make_shared<ThreadPool>(threads));
  return context->run(guarded);
}

std::vector<std::string> CompiledGraph::steps() const {
  std::vector<std::string> names;
  for (const plan::Region& region : plan().regions) {
    for (const plan::Step& step : region.steps) {
      if (std::holds_alternative<plan::Evaluate>(step.action) ||
          std::holds_alternative<plan::CallLibrary>(step.action))
        names.emplace_back("evaluate");
      if (std::holds_alternative<plan::Offload>(step.action)) names.emplace_back("offload");
      if (const auto* call = std::get_if<plan::CallKernel>(&step.action)) {
        const std::string& name = plan().kernels[call->kernel].name;
        names.push_back(std::isdigit(name.back()) != 0 ? name.substr(0, name.rfind(' ')) : name);
      }
    }
  }
  return names;
}

}  // namespace onnxc

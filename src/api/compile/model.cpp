#include "api/compile/model.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <vector>

#include "api/compile/precision_choice.h"
#include "api/compile/save.h"
#include "api/session/device.h"
#include "base/support/fp_mode_and_stack.h"
#include "base/support/random_streams.h"
#include "frontend/deferred/fallback.h"
#include "frontend/onnx/watched_files.h"
#include "frontend/onnx/weights.h"

namespace onnxc::api {
namespace {

constexpr size_t kMaxVariants = 16;  // Each has its code, its arenas and any weights of its own.

Names inputs_among(const onnx::Graph& graph, const std::set<std::string_view>& names) {
  Names inputs;
  for (const onnx::ValueInfo& input : graph.inputs)
    if (names.contains(input.name)) inputs.insert(input.name);
  return inputs;
}

Names find_folded_inputs(const onnx::Graph& graph, const Options& options) {
  std::set<std::string_view> constants;
  for (const onnx::NamedTensor& initializer : graph.initializers)
    constants.insert(initializer.name);
  for (const std::string& name : options.compile.import.kept_inputs) constants.erase(name);
  return inputs_among(graph, constants);
}

Names find_updated_inputs(const onnx::Graph& graph) {
  constexpr auto kUpdatedOperands = std::to_array<std::pair<std::string_view, size_t>>({
      {"GroupQueryAttention", 3},
      {"GroupQueryAttention", 4},
      {"ScatterElements", 0},
      {"ScatterND", 0},
      {"TensorScatter", 0},
  });
  std::set<std::string_view> updated;
  for (const onnx::Node& node : graph.nodes) {
    for (const auto& [op_type, operand] : kUpdatedOperands)
      if (node.op_type == op_type && operand < node.inputs.size())
        updated.insert(node.inputs[operand]);
  }
  return inputs_among(graph, updated);
}

std::optional<onnx::ModelFiles> with_other_ranks(const onnx::Model& own, const Variant& variant) {
  if (variant.ranks.empty()) return std::nullopt;
  onnx::Model model = own;
  for (const auto& [input, rank] : variant.ranks) {
    auto& shape = model.graph.inputs.at(input).type.shape;
    shape.reset();
    if (rank) shape.emplace(*rank);
  }
  return onnx::as_files(std::move(model));
}

struct Packing {
  std::vector<std::shared_ptr<const MappedFile>> files;
  std::atomic<size_t> weights_left;
};

}  // namespace

Model::Model(onnx::ModelFiles source, Options options, std::shared_ptr<RandomStreams> streams)
    : source_(std::move(source)),
      options_(with_implied_target(with_precision_map(std::move(options), *source_))),
      folded_inputs_(find_folded_inputs(source_->model.graph, options_)),
      updated_inputs_(find_updated_inputs(source_->model.graph)),
      streams_(streams ? std::move(streams) : std::make_shared<RandomStreams>(options_.run.seed)) {}

// One program serves every subset of the inputs that it keeps.
Variant Model::normal_form(Variant variant) {
  Names& given = variant.given_inputs;
  std::erase_if(given, [&](const std::string& name) { return !folded_inputs_.contains(name); });
  if (given.empty()) return variant;
  const std::lock_guard lock(mutex_);
  given.insert(kept_inputs_.begin(), kept_inputs_.end());
  return variant;
}

Options Model::options_for(const Variant& variant) const {
  Options options = options_;
  frontend::ImportOptions& import = options.compile.import;
  for (const std::string& name : variant.given_inputs)
    if (folded_inputs_.contains(name)) import.kept_inputs.push_back(name);
  for (const std::string& name : variant.overwritten_inputs)
    import.overwritten_inputs.push_back(name);
  return options;
}

std::shared_ptr<const Session> Model::find(const Variant& wanted) {
  const Variant variant = normal_form(wanted);
  const std::lock_guard lock(mutex_);
  if (variant == Variant()) return own_;
  const auto found = std::find_if(variants_.begin(), variants_.end(),
                                  [&](const Entry& entry) { return entry.first == variant; });
  if (found == variants_.end()) return nullptr;
  variants_.splice(variants_.begin(), variants_, found);
  return found->second;
}

std::shared_ptr<const Session> Model::session(const Variant& wanted, const Warn& warn) {
  if (std::shared_ptr<const Session> found = find(wanted)) return found;
  const Variant variant = normal_form(wanted);
  const bool is_own = variant == Variant();
  const Deadline deadline(options_.run.timeout);
  const std::shared_ptr<const runtime::Program> program = with_fp_mode_and_stack(
      [&] { return is_own ? load(variant, warn) : load_variant(variant, warn); });

  const std::lock_guard lock(mutex_);
  auto made =
      program ? std::make_shared<const Session>(program, options_.run, streams_, pool_) : own_;
  pool_ = made->pool();
  if (is_own) return own_ = made;
  // Only now: an input that cannot be kept must not spoil the variants that follow.
  kept_inputs_.insert(variant.given_inputs.begin(), variant.given_inputs.end());
  // Another thread may have compiled it too.
  std::erase_if(variants_, [&](const Entry& entry) { return entry.first == variant; });
  variants_.emplace_front(variant, made);
  if (variants_.size() > kMaxVariants) variants_.pop_back();
  return made;
}

Compilation Model::compile(const Hooks& hooks, const Variant& variant) const {
  return compile_with(options_for(variant).compile, hooks, variant);
}

Compilation Model::compile_to_run(const Hooks& hooks, const Variant& variant) const {
  return compile_with(for_this_machine(options_for(variant)).compile, hooks, variant);
}

Compilation Model::compile_with(const CompileOptions& options, const Hooks& hooks,
                                const Variant& variant) const {
  const onnx::ModelFiles& source = source_.value();
  const std::optional<onnx::ModelFiles> other = with_other_ranks(source.model, variant);
  Compilation made = onnx::while_intact(
      source.files, [&] { return api::compile((other ? *other : source).model, options, hooks); });
  if (!onnx::any_is_mapped(source.files)) return made;
  const auto packing = std::make_shared<Packing>(source.files, made.executable.weights.size());
  for (runtime::LazyConstant& weight : made.executable.weights) {
    weight.fill = [packing, fill = std::move(weight.fill)](std::span<std::byte> place) {
      fill(place);
      if (--packing->weights_left == 0) onnx::require_intact(packing->files);
    };
  }
  return made;
}

std::shared_ptr<const runtime::Program> Model::load(const Variant& variant, const Warn& warn) {
  const onnx::ModelFiles& source = source_.value();
  const std::optional<onnx::ModelFiles> other = with_other_ranks(source.model, variant);
  Options options = for_this_machine(options_for(variant));
  if (warn) options.compile.warn = warn;
  const auto [program, was_found] = load_or_compile(other ? *other : source, options, warn, [&] {
    return compile_with(options.compile, {}, variant).executable;
  });
  if (!was_found) return program;
  ++cache_hits_;
  warn_of_target(options.compile);
  return program;
}

// Null if the source has changed, and the model's own program will do.
std::shared_ptr<const runtime::Program> Model::load_variant(const Variant& variant,
                                                            const Warn& warn) {
  const auto has_changed = [&] {
    if (!may_change_) return false;
    const onnx::ModelFiles& source = source_.value();
    if (fingerprint_ && fingerprint(source) == fingerprint_) return false;
    if (variant == Variant{.overwritten_inputs = variant.overwritten_inputs}) return true;
    onnx::fail_as_changed(source.path);
  };
  std::shared_ptr<const runtime::Program> program;
  try {
    if (!has_changed()) program = load(variant, warn);
  } catch (const Error& error) {
    if (error.diagnostics().front().kind != Kind::FileUnreadable || !has_changed()) throw;
  }
  if (!program || has_changed()) return nullptr;

  std::unique_lock lock(mutex_);
  std::vector<std::shared_ptr<const runtime::Program>> others;
  if (own_) others.push_back(own_->program());
  for (const Entry& entry : variants_) others.push_back(entry.second->program());
  lock.unlock();
  return runtime::Program::share_weights(std::move(program), others,
                                         frontend::evaluator_fallback());
}

void Model::save(const std::string& path, const Warn& warn) const {
  refuse_model_name(path);
  refuse_to_overwrite(source_.value(), path);
  refuse_to_overwrite_map(options_.compile, path);
  CompileOptions options = options_.compile;
  if (warn) options.warn = warn;
  if (is_library(path, options_.library))
    check_library_options(options_.library,
                          options.optimize && options.target ? options.target->name : "");
  const Deadline deadline(options_.run.timeout);
  with_fp_mode_and_stack([&] {
    const runtime::Executable executable = compile_with(options, {}, {}).executable;
    if (options.progress) options.progress("writing weights");
    api::save(executable, path, options_.library);
  });
}

void Model::copy_source() {
  const onnx::ModelFiles& source = source_.value();
  source_ = onnx::while_intact(
      source.files, [&] { return onnx::as_files(onnx::with_own_weights(source.model)); });
}

// A run that overrides an initializer cannot do without the model, so that is copied. An update in
// place only saves time, so a large model stays mapped, and is used only if it is still the same.
bool Model::release_source(bool is_lasting) {
  session();
  const onnx::ModelFiles& source = source_.value();
  if (folded_inputs_.empty() && updated_inputs_.empty()) {
    source_.reset();
    return false;
  }
  if (folded_inputs_.empty() && onnx::any_is_mapped(source.files)) {
    may_change_ = true;
    fingerprint_ = fingerprint(source);
    return true;
  }
  if (!is_lasting) copy_source();
  return is_lasting;
}

}  // namespace onnxc::api

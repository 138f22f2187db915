// A model as every client opens it: its source, its options, and the programs compiled from them.
//
// `session` is the JIT compile, and `save` the AOT one. The model's own program treats initializers
// as constants and inputs as read-only. A run that needs anything else asks for a variant, which is
// compiled once and shares threads, random streams and equal weights with the other programs.
#pragma once

#include <atomic>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "api/compile/cache.h"
#include "api/compile/cache_key.h"
#include "api/compile/pipeline.h"
#include "api/session/session.h"
#include "frontend/onnx/model_files.h"

namespace onnxc::api {

using Names = std::set<std::string>;

// How a program differs from the model's own.
struct Variant {
  Names given_inputs;        // Of these, the ones that have initializers stay inputs.
  Names overwritten_inputs;  // As in ImportOptions.
  std::map<size_t, std::optional<int>> ranks;  // By the number of an input. Its sizes are open.

  bool operator==(const Variant&) const = default;
};

// Threads may ask for sessions at once, and a session may outlive its model.
class Model {
 public:
  // With the `streams` of another model, its random operators go on where that one's are.
  Model(onnx::ModelFiles source, Options options, std::shared_ptr<RandomStreams> streams = nullptr);

  // Compiles, through the compile cache, unless it has the session already.
  std::shared_ptr<const Session> session(const Variant& wanted = {}, const Warn& warn = {});
  std::shared_ptr<const Session> find(const Variant& wanted);         // Null if that would compile.
  const onnx::ModelFiles& source() const { return source_.value(); }  // Until it is released.
  const Options& options() const { return options_; }  // With its precision map read.
  int cache_hits() const { return cache_hits_; }

  // Runs the pipeline, and loads nothing. If the model's files change, this throws
  // Kind::FileUnreadable, or else the last weight to be made does: no program mixes two versions.
  Compilation compile(const Hooks& hooks = {}, const Variant& variant = {}) const;
  // The same for a program that is to run now: on a GPU, for the card that is there.
  Compilation compile_to_run(const Hooks& hooks, const Variant& variant) const;
  void save(const std::string& path, const Warn& warn = {}) const;  // See save.h.

  // Those that the model updates in part, as a decoder does its KV cache, and so would gain from
  // being overwritten.
  const Names& updated_inputs() const { return updated_inputs_; }

  // These two let the model's files and memory change from now on. No other call may be under way.
  void copy_source();
  // Keeps no more than given and overwritten inputs can need. A source `is_lasting` if nothing can
  // write into it. Returns whether the model still refers to the source that it was given.
  bool release_source(bool is_lasting);

 private:
  using Entry = std::pair<Variant, std::shared_ptr<const Session>>;

  Variant normal_form(Variant variant);
  Options options_for(const Variant& variant) const;
  Compilation compile_with(const CompileOptions& options, const Hooks& hooks,
                           const Variant& variant) const;
  std::shared_ptr<const runtime::Program> load(const Variant& variant, const Warn& warn);
  std::shared_ptr<const runtime::Program> load_variant(const Variant& variant, const Warn& warn);

  std::optional<onnx::ModelFiles> source_;  // None once it is released.
  bool may_change_ = false;
  std::optional<Digest> fingerprint_;  // Of a source that may change.
  Options options_;
  Names folded_inputs_;
  Names updated_inputs_;
  std::shared_ptr<RandomStreams> streams_;
  std::atomic<int> cache_hits_ = 0;

  std::mutex mutex_;  // For what follows. It is not held during a compile.
  Names kept_inputs_;
  std::shared_ptr<const Session> own_;
  std::list<Entry> variants_;  // The one that was used last comes first.
  std::shared_ptr<ThreadPool> pool_;
};

}  // namespace onnxc::api

#include "ort/given_initializers.h"

#include "driver/ort_probes.h"
#include "ort/values.h"

namespace onnxc::ort {

GivenInitializers::GivenInitializers(Api api, const OrtSessionOptions* options)
    : api_(api),
      options_(api.get<OrtSessionOptions*>(api->CloneSessionOptions, options),
               api->ReleaseSessionOptions) {
  // A probe writes no file, logs nothing and starts no thread.
  api.check(api->SetOptimizedModelFilePath(options_.get(), ""));
  api.check(api->DisableProfiling(options_.get()));
  api.check(api->SetSessionLogSeverityLevel(options_.get(), ORT_LOGGING_LEVEL_FATAL));
  api.check(api->SetIntraOpNumThreads(options_.get(), 1));
  api.check(api->SetSessionExecutionMode(options_.get(), ORT_SEQUENTIAL));
}

std::optional<std::map<std::string, Tensor>> GivenInitializers::among(
    const std::vector<std::string>& names) const {
  try {
    return run_probe(names);
  } catch (const Error& error) {
    if (error.diagnostics().front().kind != Kind::OutsideLibrary) throw;
    return std::nullopt;
  }
}

std::map<std::string, Tensor> GivenInitializers::run_probe(
    const std::vector<std::string>& names) const {
  // There is one environment in a process, so this is the caller's.
  const std::shared_ptr<OrtEnv> environment(
      api_.get<OrtEnv*>(api_->CreateEnv, ORT_LOGGING_LEVEL_WARNING, "onnxc"), api_->ReleaseEnv);
  const std::string model = probe_model({.constants = names});
  const std::shared_ptr<OrtSession> session(
      api_.get<OrtSession*>(api_->CreateSessionFromArray, environment.get(), model.data(),
                            model.size(), options_.get()),
      api_->ReleaseSession);
  if (names.empty()) return {};

  std::vector<const char*> wanted;
  for (const std::string& name : names) wanted.push_back(name.c_str());
  std::vector<OrtValue*> values(names.size());
  api_.check(api_->Run(session.get(), nullptr, nullptr, nullptr, 0, wanted.data(), wanted.size(),
                       values.data()));
  std::vector<std::shared_ptr<OrtValue>> owned;
  for (OrtValue* value : values) owned.push_back(own(api_, value));
  std::map<std::string, Tensor> given;
  for (size_t i = 0; i < names.size(); ++i) {
    // A copy, since the value's memory may be the session's.
    const Tensor tensor = read_tensor(api_, values[i]);
    if (!(tensor == Tensor())) given[names[i]] = tensor.copy();
  }
  return given;
}

}  // namespace onnxc::ort

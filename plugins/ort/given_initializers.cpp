#include "ort/given_initializers.h"

#include "api/compile/ort_probes.h"
#include "ort/values.h"

namespace onnxc::ort {

GivenInitializers::GivenInitializers(Api api, const OrtSessionOptions* options)
    : api_(api), options_(copy_of(options)) {
  // A probe writes no file, logs nothing and starts no thread.
  api.check(api->SetOptimizedModelFilePath(options_.get(), ""));
  api.check(api->DisableProfiling(options_.get()));
  api.check(api->SetSessionLogSeverityLevel(options_.get(), ORT_LOGGING_LEVEL_FATAL));
  api.check(api->SetIntraOpNumThreads(options_.get(), 1));
  api.check(api->SetSessionExecutionMode(options_.get(), ORT_SEQUENTIAL));
}

std::shared_ptr<OrtSessionOptions> GivenInitializers::copy_of(
    const OrtSessionOptions* options) const {
  return {api_.get<OrtSessionOptions*>(api_->CloneSessionOptions, options),
          api_->ReleaseSessionOptions};
}

std::set<std::string> GivenInitializers::among(const std::set<std::string>& names) const {
  const std::shared_ptr<OrtMemoryInfo> memory(
      api_.get<OrtMemoryInfo*>(api_->CreateCpuMemoryInfo, OrtDeviceAllocator, OrtMemTypeDefault),
      api_->ReleaseMemoryInfo);
  float element = 0;
  const int64_t size = 1;
  const std::shared_ptr<OrtValue> value =
      own(api_, api_.get<OrtValue*>(api_->CreateTensorWithDataAsOrtValue, memory.get(), &element,
                                    sizeof element, &size, size_t{1},
                                    ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT));
  const std::shared_ptr<OrtSessionOptions> copy = copy_of(options_.get());
  std::set<std::string> given;
  for (const std::string& name : names) {
    OrtStatus* refusal = api_->AddInitializer(copy.get(), name.c_str(), value.get());
    if (refusal != nullptr) given.insert(name);
    api_->ReleaseStatus(refusal);
  }
  return given;
}

std::optional<std::map<std::string, Tensor>> GivenInitializers::values_of(
    const std::set<std::string>& given) const {
  if (given.empty()) return std::map<std::string, Tensor>();
  try {
    return run_probe({given.begin(), given.end()});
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
  const std::string model = api::probe_model({.constants = names});
  const std::shared_ptr<OrtSession> session(
      api_.get<OrtSession*>(api_->CreateSessionFromArray, environment.get(), model.data(),
                            model.size(), options_.get()),
      api_->ReleaseSession);

  std::vector<const char*> wanted;
  for (const std::string& name : names) wanted.push_back(name.c_str());
  std::vector<OrtValue*> values(names.size());
  api_.check(api_->Run(session.get(), nullptr, nullptr, nullptr, 0, wanted.data(), wanted.size(),
                       values.data()));
  std::vector<std::shared_ptr<OrtValue>> owned;
  for (OrtValue* value : values) owned.push_back(own(api_, value));
  std::map<std::string, Tensor> given;
  // Copies, since a value's memory may be the session's.
  for (size_t i = 0; i < names.size(); ++i) given[names[i]] = read_tensor(api_, values[i]).copy();
  return given;
}

}  // namespace onnxc::ort

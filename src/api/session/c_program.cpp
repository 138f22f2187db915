// The functions of onnxc.h that load and describe programs.
#include <utility>

#include "api/session/c_api.h"
#include "base/support/random_streams.h"
#include "onnxc/onnxc.h"

namespace onnxc::api {
namespace {

std::vector<onnxc_port> views_of(const std::vector<plan::Port>& ports, bool are_inputs) {
  std::vector<onnxc_port> views;
  for (const plan::Port& port : ports) {
    const onnxc_kind kind = kind_of(port.containers);
    views.push_back({port.name.c_str(), port.declared.c_str(), kind,
                     static_cast<onnxc_type>(port.dtype),
                     port.ranked ? std::ssize(port.extents) : -1, port.extents.data(),
                     are_inputs && (port.optional || kind == ONNXC_OPTIONAL) ? 1 : 0});
  }
  return views;
}

}  // namespace

Settings settings_of(const char* const* options) {
  Settings settings;
  for (; options != nullptr && *options != nullptr; ++options)
    settings.push_back(Setting::parse(*options));
  return settings;
}

onnxc_program* make_handle(std::shared_ptr<const Session> session) {
  const plan::Plan& plan = session->plan();
  return new onnxc_program{std::move(session), views_of(plan.inputs, true),
                           views_of(plan.outputs, false), run_context};
}

}  // namespace onnxc::api

const char* onnxc_version() { return ONNXC_VERSION; }

onnxc_status* onnxc_load(const char* path, const char* const* options, onnxc_program** program) {
  using namespace onnxc;
  using namespace onnxc::api;
  return status_of([&] {
    prepare_result(program, "program");
    require_argument(path, "path");
    const RunOptions parsed = parse_run_options(settings_of(options));
    *program = make_handle(std::make_shared<const Session>(load_program(path, parsed), parsed));
  });
}

void onnxc_set_seed(int64_t seed) { onnxc::set_seed(seed); }

void onnxc_program_destroy(onnxc_program* program) { delete program; }

size_t onnxc_input_count(const onnxc_program* program) {
  return program == nullptr ? 0 : program->inputs.size();
}

size_t onnxc_output_count(const onnxc_program* program) {
  return program == nullptr ? 0 : program->outputs.size();
}

const onnxc_port* onnxc_input(const onnxc_program* program, size_t index) {
  return index < onnxc_input_count(program) ? &program->inputs[index] : nullptr;
}

const onnxc_port* onnxc_output(const onnxc_program* program, size_t index) {
  return index < onnxc_output_count(program) ? &program->outputs[index] : nullptr;
}

const char* onnxc_metadata(const onnxc_program* program, const char* key) {
  if (program == nullptr || key == nullptr) return nullptr;
  for (const auto& entry : program->session->plan().about.metadata)
    if (entry.key == key) return entry.value.c_str();
  return nullptr;
}

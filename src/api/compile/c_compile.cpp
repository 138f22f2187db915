// The functions of onnxc.h that need the compiler.
#include "api/compile/model.h"
#include "api/compile/save.h"
#include "api/session/c_api.h"

using namespace onnxc;
using namespace onnxc::api;

onnxc_status* onnxc_compile(const char* model_path, const char* const* options,
                            onnxc_program** program) {
  return status_of([&] {
    prepare_result(program, "program");
    require_argument(model_path, "model_path");
    const Options parsed = parse_options(settings_of(options));
    *program = make_handle(Model(onnx::read_model_files(model_path), parsed).session());
  });
}

onnxc_status* onnxc_compile_bytes(const void* model, size_t bytes, const char* const* options,
                                  onnxc_program** program) {
  return status_of([&] {
    prepare_result(program, "program");
    require_argument(model, "model");
    const Options parsed = parse_options(settings_of(options));
    onnx::ModelFiles source = onnx::parse_model_file(
        MappedFile::borrow({static_cast<const std::byte*>(model), bytes}, nullptr));
    *program = make_handle(Model(std::move(source), parsed).session());
  });
}

onnxc_status* onnxc_compile_to_file(const char* model_path, const char* const* options,
                                    const char* path) {
  return status_of([&] {
    require_argument(model_path, "model_path");
    require_argument(path, "path");
    const Options parsed = parse_options(settings_of(options));
    Model(onnx::read_model_files(model_path), parsed).save(path);
  });
}

onnxc_status* onnxc_save(const onnxc_program* program, const char* path) {
  return status_of([&] {
    require_argument(program, "program");
    require_argument(path, "path");
    save(program->session->program(), path);
  });
}

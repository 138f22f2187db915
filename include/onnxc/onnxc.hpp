// onnxc.h for C++17: handles that clean up, and exceptions. See docs/c-api.md.
#pragma once

#include <complex>
#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <vector>

#include "onnxc.h"

namespace onnxc {
// Keeps these names apart from those inside the library.
inline namespace v1 {

class Error : public std::runtime_error {
 public:
  explicit Error(onnxc_status* status)
      : std::runtime_error(onnxc_status_text(status)), status_(status, onnxc_status_destroy) {}

  // Null past the last.
  const onnxc_diagnostic* diagnostic(size_t index = 0) const {
    return onnxc_status_diagnostic(status_.get(), index);
  }
  std::string kind() const { return diagnostic()->kind; }

 private:
  std::shared_ptr<onnxc_status> status_;
};

inline void check(onnxc_status* status) {
  if (status != nullptr) throw Error(status);
}

template <class T>
constexpr onnxc_type type_of() {
  if constexpr (std::is_same_v<T, bool>) {
    return ONNXC_BOOL;
  } else if constexpr (std::is_integral_v<T> && std::is_signed_v<T>) {
    return sizeof(T) == 1   ? ONNXC_I8
           : sizeof(T) == 2 ? ONNXC_I16
           : sizeof(T) == 4 ? ONNXC_I32
                            : ONNXC_I64;
  } else if constexpr (std::is_integral_v<T>) {
    return sizeof(T) == 1   ? ONNXC_U8
           : sizeof(T) == 2 ? ONNXC_U16
           : sizeof(T) == 4 ? ONNXC_U32
                            : ONNXC_U64;
  } else if constexpr (std::is_same_v<T, float> || std::is_same_v<T, double>) {
    return sizeof(T) == 4 ? ONNXC_F32 : ONNXC_F64;
  } else if constexpr (std::is_same_v<T, std::complex<float>> ||
                       std::is_same_v<T, std::complex<double>>) {
    return sizeof(T) == 8 ? ONNXC_C64 : ONNXC_C128;
  } else {
    static_assert(std::is_same_v<T, const char*>, "ONNX has no such type: use an onnxc_value");
    return ONNXC_STRING;
  }
}

// The elements of an output. They live until the context's next run has ended.
template <class T>
class Output {
 public:
  explicit Output(const onnxc_value& value) : value_(value) {}

  std::vector<int64_t> shape() const { return {value_.shape, value_.shape + value_.rank}; }
  size_t size() const { return value_.bytes / sizeof(T); }
  const T* begin() const { return static_cast<const T*>(value_.data); }
  const T* end() const { return begin() + size(); }
  const T& operator[](size_t index) const { return begin()[index]; }

 private:
  onnxc_value value_;
};

inline void set_seed(int64_t seed) { onnxc_set_seed(seed); }

using Options = std::vector<std::string>;  // {"threads=4"}

// Copies share one program, and threads may too.
class Program {
 public:
  static Program load(const std::string& path, const Options& options = {}) {
    return made_by(onnxc_load, options, path.c_str());
  }
  static Program compile(const std::string& model_path, const Options& options = {}) {
    return made_by(onnxc_compile, options, model_path.c_str());
  }
  static Program compile(const void* model, size_t bytes, const Options& options = {}) {
    return made_by(onnxc_compile_bytes, options, model, bytes);
  }
  static Program embedded(const Options& options = {},
                          decltype(&onnxc_load_embedded) load = onnxc_load_embedded) {
    return made_by(load, options);
  }

  void save(const std::string& path) const { check(onnxc_save(get(), path.c_str())); }

  std::vector<onnxc_port> inputs() const { return ports(onnxc_input); }
  std::vector<onnxc_port> outputs() const { return ports(onnxc_output); }
  int gpu() const { return onnxc_gpu(get()); }  // -1 for the CPU.
  const onnxc_program* get() const { return program_.get(); }

 private:
  explicit Program(onnxc_program* program) : program_(program, onnxc_program_destroy) {}

  template <class Make, class... Source>
  static Program made_by(Make make, const Options& options, Source... source) {
    std::vector<const char*> list;
    for (const std::string& option : options) list.push_back(option.c_str());
    list.push_back(nullptr);
    onnxc_program* program = nullptr;
    check(make(source..., list.data(), &program));
    return Program(program);
  }

  std::vector<onnxc_port> ports(decltype(&onnxc_input) port_at) const {
    std::vector<onnxc_port> all;
    while (const onnxc_port* port = port_at(get(), all.size())) all.push_back(*port);
    return all;
  }

  std::shared_ptr<onnxc_program> program_;
};

// For one thread at a time, but for `cancel`.
class Context {
 public:
  explicit Context(const Program& program) {
    onnxc_context* context = nullptr;
    check(onnxc_context_create(program.get(), &context));
    context_.reset(context);
  }

  void set_input(const std::string& name, const onnxc_value& value) {
    check(onnxc_set_input(get(), name.c_str(), &value));
  }
  // `elements` is a vector, an array or a span. It is not copied, so it must be no temporary.
  template <class Elements>
  void set_input(const std::string& name, Elements& elements, const std::vector<int64_t>& shape) {
    using T = std::remove_const_t<std::remove_pointer_t<decltype(std::data(elements))>>;
    set_input(name, {type_of<T>(), shape.size(), shape.data(),
                     static_cast<const void*>(std::data(elements)), std::size(elements) * sizeof(T),
                     ONNXC_TENSOR, 0, nullptr});
  }

  template <class Elements>
  void set_output_buffer(const std::string& name, Elements& elements) {
    check(onnxc_set_output_buffer(get(), name.c_str(), std::data(elements),
                                  std::size(elements) * sizeof(*std::data(elements))));
  }

  // Memory on the program's GPU goes through the first `set_input`, and through this.
  void set_output_buffer(const std::string& name, void* data, size_t bytes) {
    check(onnxc_set_output_buffer(get(), name.c_str(), data, bytes));
  }
  void keep_output_on_gpu(const std::string& name) {
    check(onnxc_keep_output_on_gpu(get(), name.c_str()));
  }
  void set_stream(void* stream) { check(onnxc_set_stream(get(), stream)); }

  void run() { check(onnxc_run(get())); }

  const onnxc_value& output(const std::string& name) const {
    const onnxc_value* value = nullptr;
    check(onnxc_get_output(get(), name.c_str(), &value));
    return *value;
  }
  template <class T>
  Output<T> output(const std::string& name) const {
    const onnxc_value& value = output(name);
    if (value.kind != ONNXC_TENSOR || value.type != type_of<T>())
      throw std::invalid_argument("output '" + name + "' is no tensor of the type asked for");
    return Output<T>(value);
  }

  void cancel() { onnxc_cancel(get()); }
  void resume() { onnxc_resume(get()); }
  onnxc_context* get() const { return context_.get(); }

 private:
  std::unique_ptr<onnxc_context, void (*)(onnxc_context*)> context_{nullptr, onnxc_context_destroy};
};

}  // namespace v1
}  // namespace onnxc

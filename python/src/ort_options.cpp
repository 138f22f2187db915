#include "ort_options.h"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <functional>
#include <memory>

#include "api/compile/ort_options.h"
#include "api/compile/ort_probes.h"
#include "conversions.h"

namespace onnxc::python {
namespace {

nb::bytes to_bytes(const std::string& bytes) { return nb::bytes(bytes.data(), bytes.size()); }

nb::tuple read_entries(nb::handle pairs) {
  const api::OrtEntries entries =
      api::read_ort_entries(to_settings(pairs), api::ModelLoader::Onnxc);
  const auto pair = [](const api::Setting& each) {
    return nb::make_tuple(to_str(each.name), to_str(each.value));
  };
  return nb::make_tuple(list_of(entries.settings, pair), to_str(entries.data_folder),
                        list_of(entries.warnings, to_str));
}

nb::bytes make_probe(nb::handle constants, const nb::dict& external, nb::handle dimension_names,
                     nb::handle denotations) {
  api::Probe probe = {to_texts(constants), {}, to_texts(dimension_names), to_texts(denotations)};
  for (const auto [name, tensor] : external) probe.external[to_text(name)] = to_text(tensor);
  return to_bytes(api::probe_model(probe));
}

bool has_custom_operator_library() {
  std::vector<std::string> paths;
  ::dl_iterate_phdr(
      [](dl_phdr_info* library, size_t, void* found) {
        static_cast<std::vector<std::string>*>(found)->emplace_back(library->dlpi_name);
        return 0;
      },
      &paths);
  return std::any_of(paths.begin(), paths.end(), [](const std::string& path) {
    const std::unique_ptr<void, int (*)(void*)> library(
        ::dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD), ::dlclose);
    return library && ::dlsym(library.get(), "RegisterCustomOps") != nullptr;
  });
}

}  // namespace

void define_ort_options(nb::module_& module) {
  module.def("read_entries", read_entries);
  module.def("known_keys", [] { return list_of(api::known_ort_keys(), to_str); });
  module.def("probe_model", make_probe);
  module.attr("absent_shape") = list_of(api::kAbsentShape, std::identity());
  module.def("absent_data_model", [] { return to_bytes(api::absent_data_model()); });
  module.def("random_model", [] { return to_bytes(api::random_model()); });
  module.def(
      "operator_model", [](nb::handle domain, nb::handle op_type, int64_t opset, int inputs) {
        return to_bytes(api::operator_model(to_text(domain), to_text(op_type), opset, inputs));
      });
  module.def("has_custom_operator_library", has_custom_operator_library);
}

}  // namespace onnxc::python

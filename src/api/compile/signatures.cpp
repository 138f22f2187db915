#include "api/compile/signatures.h"

#include <nlohmann/json.hpp>

#include "api/session/version.h"

namespace onnxc::api {
namespace {

using Json = nlohmann::ordered_json;

std::string mlir_name(DType dtype) {
  if (dtype == DType::Bool) return "i1";
  std::string name(name_of(dtype));
  return name.starts_with('u') ? name.insert(1, "i") : name;
}

std::string text_of(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace

std::string signature_json(std::span<const plan::Port> ports) {
  Json list = Json::array();
  for (const plan::Port& port : ports) {
    list.push_back({{"type", port.containers.empty() ? mlir_name(port.dtype) : port.declared},
                    {"dims", port.ranked ? Json(port.extents) : Json()},
                    {"name", port.name}});
  }
  return text_of(list);
}

std::string compilation_json(const plan::Plan& plan) {
  Json counts = Json::object();
  for (const plan::Node& node : plan.nodes)
    counts[node.source.op_type] = counts.value(node.source.op_type, 0) + 1;
  return text_of({{"compiler_version", std::string("onnxc ") + version()},
                  {"compile_options", plan.target.empty() ? "-O0" : "--target " + plan.target},
                  {"op_stats", counts}});
}

}  // namespace onnxc::api

#include "api/session/version.h"

namespace onnxc::api {

const char* version() { return ONNXC_VERSION; }

}  // namespace onnxc::api

#include "api/session/version.h"

namespace onnxc {

const char* version() { return ONNXC_VERSION; }

}  // namespace onnxc

// One call of a session from Python.
#pragma once

#include <atomic>

#include "api/session.h"
#include "texts.h"

namespace onnxc::python {

// Gives a list of the outputs that `names` lists, or of all if it is None or empty. `destinations`
// is None, or a dict of arrays to write outputs into; each stands in the list for its output.
nb::list call(const Session& session, nb::handle names, nb::handle inputs, nb::handle destinations,
              const std::atomic<bool>* cancelled);

}  // namespace onnxc::python

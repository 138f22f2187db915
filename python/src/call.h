// One call of a session from Python.
#pragma once

#include "api/session/session.h"
#include "texts.h"

namespace onnxc::python {

// Gives a list of the outputs that `names` lists, or of all if it is None or empty. `destinations`
// is None, or a dict of arrays to write outputs into; each stands in the list for its output. Those
// that `if_they_fit` names are passed over if they do not. `stop` is as for `without_gil`.
//
// Of the other outputs, `keep_on_device` names those that stay on the GPU. It may be a bool, for
// all, or None, for all if an input is there. `stream` is the caller's CUDA stream, or 0.
nb::list call(const api::Session& session, nb::handle names, nb::handle inputs,
              nb::handle destinations, nb::handle if_they_fit, nb::handle stop,
              nb::handle keep_on_device, uintptr_t stream);

}  // namespace onnxc::python

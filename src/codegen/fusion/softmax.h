// The parts of a softmax along the rows of an attention's scores.
#pragma once

#include <vector>

namespace onnxc::codegen {

// Values or terms. The factors that lead from the exponential to the weights are the same along a
// row, and one of them is NaN whenever the total is.
template <class Id>
struct Softmax {
  Id logits = 0;
  Id maximum = 0;      // Of a row's logits.
  Id top = 0;          // The largest of that and of some numbers for each row, such as a sink.
  Id exponential = 0;  // Of logits less top.
  Id total = 0;        // Of a row's exponentials.
  Id weights = 0;
  std::vector<Id> casts;   // Among those factors, in order.
  bool drops_nan = false;  // So is a choice of 0 for NaN.
};

}  // namespace onnxc::codegen

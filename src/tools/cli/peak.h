// Measures what this machine can do at best: the two sides of its roofline.
#pragma once

#include "base/support/thread_pool.h"

namespace onnxc::tools::cli {

struct Peak {
  int threads = 0;
  double fma_gflops = 0;  // In float32, on the host target's vectors; 0 if there is no such target.
  double read_gb_per_s = 0;  // From main memory.
  double copy_gb_per_s = 0;  // Bytes read and bytes written both count.
};

// Each figure is the best of several short trials. Takes about a third of a second.
Peak measure_peak(ThreadPool& pool);

}  // namespace onnxc::tools::cli

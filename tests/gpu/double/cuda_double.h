// What the driver's test double exports beside the driver's API. tests/gpu/README.md has the names
// of its settings and counts. CMake's target cuda_double brings this header and cuda.h.
#pragma once

#include <cstdint>

extern "C" {

// As the environment's CUDA_DOUBLE_<name> would; null for the default. False for an unknown name.
bool cuda_double_set(const char* name, const char* value);

int64_t cuda_double_count(const char* name);

// Why the last call or kernel failed. The text is the calling thread's until it asks again.
const char* cuda_double_last_message();

// Runs the queued work, clears sticky errors and counts of events, and reads the environment
// again. Contexts and what lives in them stay.
void cuda_double_reset();
}

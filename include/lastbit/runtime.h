// What lastbit runs on.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "lastbit/view.h"

namespace lastbit {

// The most threads that a call uses. Until it is set, OpenMP's own limit holds.
int get_num_threads();
void set_num_threads(int count);

// The instruction sets that this CPU can run, best first. The environment variable LASTBIT_TARGET
// picks another than the first; it is read once, at first use.
std::vector<std::string_view> targets();
std::string_view target();

// Returns when the work queued on a CUstream of that GPU is done.
void wait_for(Device device, void* stream = nullptr);

// The version, the CPU target and threads, and the GPUs or the reason that there are none.
std::string info();

}  // namespace lastbit

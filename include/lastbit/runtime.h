// What lastbit runs on.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "lastbit/view.h"

namespace lastbit {

// The most threads that a call uses. Until it is set, the least of these holds: OpenMP's setting on
// the main thread, as of that thread's last call; one made on the calling thread; and a container's
// CPU quota, unless OMP_NUM_THREADS is set. A forked child starts with 1.
int get_num_threads();
void set_num_threads(int count);

// The instruction sets that this CPU can run, best first. The environment variable LASTBIT_TARGET
// picks another than the first; it is read once, at first use.
std::vector<std::string_view> targets();
std::string_view target();

// Returns when the work queued on a CUstream of that GPU is done.
void wait_for(Device device, void* stream = nullptr);

// Whether work on a CUstream of that GPU goes into a graph.
bool is_capturing(Device device, void* stream);

// The version, the CPU target and threads, and the GPUs or the reason that there are none.
std::string info();

namespace detail {

// The limit that every thread takes from the main thread. Setting it stands for a change there.
int get_process_thread_limit();
void set_process_thread_limit(int count);
// Also sets OpenMP's on this thread, for a library that may have set it in another runtime.
void follow_thread_limit(int count);

// Says that an array library starts OpenMP teams on this thread. Calls from it then use that pool,
// and never shrink it.
void share_openmp_pool();

}  // namespace detail

}  // namespace lastbit

// What Linux tells of this process and its threads.
#pragma once

#include <cstddef>

namespace lastbit::cpu {

// In a forked child, that is the thread that forked.
bool is_main_thread();

// Whether the process forked and did not exec, perhaps before lastbit was loaded.
bool started_by_fork();

// How many of `wanted` more threads the system would run at once, found by starting them. They are
// gone again on return. A `stack_bytes` of 0 is the default size.
int count_startable_threads(int wanted, std::size_t stack_bytes);

}  // namespace lastbit::cpu

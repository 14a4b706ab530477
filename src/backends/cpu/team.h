// Runs the parts of some work on OpenMP's threads, which PyTorch uses too. This is the one place
// that starts them, and it works round the ways of GNU's runtime:
//
// | GNU OpenMP                                         | So here                                |
// |----------------------------------------------------|----------------------------------------|
// | ends the threads that a smaller team leaves out    | the team's size ignores the work's     |
// | keeps a pool for each thread that starts a team    | most callers share one thread's pool   |
// | ends the process if a thread cannot start          | a pool grows only after a trial        |
// | waits in a forked child for the parent's threads   | they are ended before the fork         |
#pragma once

#include <functional>

namespace lastbit::cpu {

// Calls run(0) to run(parts - 1), which do not throw, side by side and on `limit` threads at most.
// Returns false, having done nothing, if another call has the threads or none can start.
bool run_on_team(int parts, int limit, const std::function<void(int)>& run);

}  // namespace lastbit::cpu

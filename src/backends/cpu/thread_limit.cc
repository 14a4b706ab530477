// The most threads that a call uses. OpenMP keeps its setting for each thread, so the main thread's
// is copied to a limit for the whole process, which an interface may also set.
#include <omp.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <system_error>
#include <thread>

#include "backends/cpu/process.h"
#include "backends/cpu/quota.h"
#include "lastbit/runtime.h"
#include "refuse.h"

namespace lastbit {
namespace {

constexpr int kMaxThreads = 1024;

// Each is 0 until it is known.
std::atomic<int> process_limit = 0;
std::atomic<int> main_setting = 0;  // OpenMP's on the main thread, when that last called
std::atomic<int> default_setting = 0;

// Forked children usually work side by side, so each starts with one thread.
std::atomic<int> chosen = [] {
  pthread_atfork(nullptr, nullptr, [] { chosen = 1; });
  return cpu::started_by_fork() ? 1 : 0;
}();

// OpenMP's own default counts the machine's CPUs, of which a container may get a small share.
const int kQuota =
    std::getenv("OMP_NUM_THREADS") != nullptr ? 0 : cpu::cpu_quota().value_or(0);  // NOLINT(*-mt-*)

// What OpenMP gives a thread on which nothing was set. Only a new thread can tell.
int openmp_default() {
  try {
    if (default_setting == 0) std::thread([] { default_setting = omp_get_max_threads(); }).join();
  } catch (const std::system_error&) {
    return 0;
  }
  return default_setting;
}

}  // namespace

int detail::get_process_thread_limit() {
  if (main_setting == 0 || cpu::is_main_thread()) {
    if (const int own = omp_get_max_threads(); own != main_setting) {
      process_limit = own;
      main_setting = own;
    }
  }
  return std::min<int>(process_limit, kQuota > 0 ? kQuota : kMaxThreads);
}

void detail::set_process_thread_limit(int count) {
  get_process_thread_limit();  // so that an earlier change on the main thread does not replace it
  if (count > 0) process_limit = count;
}

void detail::follow_thread_limit(int count) {
  omp_set_num_threads(count);
  set_process_thread_limit(count);
}

int get_num_threads() {
  if (const int count = chosen; count > 0) return count;
  const int limit = detail::get_process_thread_limit();
  const int own = omp_get_max_threads();
  return own < limit && !cpu::is_main_thread() && own != openmp_default() ? own : limit;
}

void set_num_threads(int count) {
  if (count < 1 || count > kMaxThreads) {
    refuse<ValueError>("set_num_threads", "count must be from 1 to ", kMaxThreads, ", not ", count);
  }
  chosen = count;
}

}  // namespace lastbit

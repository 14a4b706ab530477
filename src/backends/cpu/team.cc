#include "backends/cpu/team.h"

#include <omp.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <cctype>
#include <condition_variable>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <new>
#include <sstream>
#include <string_view>
#include <system_error>
#include <thread>
#include <utility>

#include "backends/cpu/process.h"
#include "lastbit/runtime.h"

namespace lastbit {
namespace cpu {
namespace {

// Of the workers, or 0 for the default. The variables hold a number and B, K, M or G; K if none.
std::size_t stack_bytes() {
  for (const char* name : {"OMP_STACKSIZE", "GOMP_STACKSIZE", "KMP_STACKSIZE"}) {
    const char* text = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
    if (text == nullptr) continue;
    std::size_t count = 0;
    unsigned char unit = 'k';
    std::istringstream(text) >> count >> unit;
    const std::size_t power = std::string_view("bkmg").find(static_cast<char>(std::tolower(unit)));
    if (power != std::string_view::npos) return count << 10 * power;
  }
  return 0;
}

// The workers that OpenMP keeps for one thread.
struct Pool {
  // Runs parts [first, end) on a team of `wanted` threads, or of as many as can start.
  void run(int first, int end, int wanted, const std::function<void(int)>& part) {
    size = std::min(std::max(size, 1), wanted);
    if (size < wanted) {
      try {
        // One more than is needed, to leave the process some room.
        size += std::max(count_startable_threads(wanted - size + 1, stack_bytes()) - 1, 0);
      } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the team stays as it is
      }
    }
#pragma omp parallel num_threads(size)
    for (int k = first + omp_get_thread_num(); k < end; k += omp_get_num_threads()) part(k);
  }

  int size = 0;            // of the last team, or 0 if this thread has never started one
  bool is_shared = false;  // with an array library, which keeps it whatever lastbit does
};

thread_local Pool pool;

// Besides the main thread, the first to ask gets a pool of its own, for as long as it lives.
std::atomic<const Pool*> second_pool = nullptr;

bool claim_second_pool() {
  const auto give_up = [](const Pool* own) { second_pool.compare_exchange_strong(own, nullptr); };
  thread_local const std::unique_ptr<const Pool, decltype(give_up)> kUntilExit(&pool);
  const Pool* holder = nullptr;
  return second_pool.compare_exchange_strong(holder, &pool) || holder == &pool;
}

// A thread that starts teams for the callers that have no pool. It is never destroyed.
class Relay {
 public:
  // The caller runs the first part, and the rest too if the relay has not woken by then.
  void run(int parts, int limit, const std::function<void(int)>& part) {
    const auto rest = [&] { pool.run(1, parts, limit - 1, part); };
    const std::function<void()> job = std::cref(rest);
    std::unique_lock lock(mutex_);
    posted_ = &job;
    lock.unlock();
    changed_.notify_all();
    part(0);
    lock.lock();
    const bool was_taken = std::exchange(posted_, nullptr) == nullptr;
    changed_.wait(lock, [&] { return !is_working_; });
    lock.unlock();
    for (int k = 1; k < parts && !was_taken; ++k) part(k);
  }

  // Null if its thread cannot start.
  static Relay* start() {
    auto relay = std::make_unique<Relay>();
    try {
      std::thread(&Relay::serve, relay.get()).detach();
    } catch (const std::system_error&) {
      return nullptr;
    }
    return relay.release();
  }

 private:
  void serve() {
    for (std::unique_lock lock(mutex_);;) {
      changed_.wait(lock, [&] { return posted_ != nullptr; });
      const std::function<void()>& job = *std::exchange(posted_, nullptr);
      is_working_ = true;
      lock.unlock();
      job();
      lock.lock();
      is_working_ = false;
      changed_.notify_all();
    }
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  const std::function<void()>* posted_ = nullptr;
  bool is_working_ = false;
};

std::atomic<bool> is_busy = false;  // some call has the threads, and with them `relay`
Relay* relay = nullptr;

// In a forked child, OpenMP may count on workers that only the parent has.
std::atomic<bool> is_main_pool_lost = started_by_fork();

// A pool that lastbit never used is left as it is. One that is ended starts again when needed.
void before_fork() {
  if (pool.size != 0) pool.size = omp_pause_resource_all(omp_pause_soft) == 0 ? 1 : 0;
}

void in_child() {
  is_main_pool_lost = pool.size == 0;
  second_pool = nullptr;
  is_busy = false;
  relay = nullptr;
}

[[maybe_unused]] const int kAtFork = pthread_atfork(before_fork, nullptr, in_child);

bool has_own_pool() {
  if (is_main_thread()) return !is_main_pool_lost;
  return pool.is_shared || claim_second_pool();
}

}  // namespace

bool run_on_team(int parts, int limit, const std::function<void(int)>& run) {
  if (omp_in_parallel() != 0 || is_busy.exchange(true)) return false;
  const auto clear = [](std::atomic<bool>* flag) { *flag = false; };
  const std::unique_ptr<std::atomic<bool>, decltype(clear)> until_return(&is_busy);
  if (has_own_pool()) {
    pool.run(0, parts, pool.is_shared ? std::max(limit, omp_get_max_threads()) : limit, run);
    return true;
  }
  if (relay == nullptr) relay = Relay::start();
  if (relay != nullptr) relay->run(parts, limit, run);
  return relay != nullptr;
}

}  // namespace cpu

void detail::share_openmp_pool() { cpu::pool.is_shared = true; }

}  // namespace lastbit

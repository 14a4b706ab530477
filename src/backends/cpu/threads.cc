#include "backends/cpu/threads.h"

#include <algorithm>
#include <chrono>
#include <exception>
#include <mutex>

#include "backends/cpu/team.h"
#include "backends/cpu/thresholds.h"
#include "lastbit/runtime.h"
#include "runtime/float_mode.h"

namespace lastbit::cpu {
namespace {

constexpr double kFirstRoundNanoseconds = 4e6;
constexpr std::chrono::duration<double> kRound(0.05);
constexpr double kMostGrowth = 16;

i64 rounds_for(double nanoseconds, int threads) {
  return 1 + static_cast<i64>(nanoseconds * (1 / kFirstRoundNanoseconds)) / threads;
}

}  // namespace

ParallelFor::ParallelFor(double nanoseconds, Library* polled)
    : limit_(nanoseconds < 2 * thresholds().nanoseconds_per_thread ? 1 : get_num_threads()),
      threads_(static_cast<int>(
          std::clamp<double>(nanoseconds / thresholds().nanoseconds_per_thread, 1, limit_))),
      rounds_(rounds_for(nanoseconds, threads_)),
      polled_(polled) {}

i64 ParallelFor::tasks_wanted() const {
  return threads_ * std::max<i64>(rounds_, threads_ == 1 ? 1 : 8);
}

void ParallelFor::in_parallel(i64 begin, i64 end, const std::function<void(i64, i64)>& work) const {
  const i64 count = end - begin;
  const auto parts = static_cast<int>(std::min<i64>(threads_, count));
  const auto edge = [&](i64 part) {
    return begin + count / parts * part + std::min(part, count % parts);
  };
  std::exception_ptr failure;
  std::once_flag first_failure;
  const auto run = [&](int part) {
    try {
      const DefaultFloatMode mode;
      work(edge(part), edge(part + 1));
    } catch (...) {
      std::call_once(first_failure, [&] { failure = std::current_exception(); });
    }
  };
  if (parts < 2 || !run_on_team(parts, limit_, std::cref(run))) work(begin, end);
  if (failure) std::rethrow_exception(failure);
}

// The estimate can be far off, so each round is sized by the time that the last one took.
void ParallelFor::in_rounds(i64 count, const std::function<void(i64, i64)>& work) const {
  if (rounds_ == 1 || polled_ == nullptr) return in_parallel(0, count, work);
  using Clock = std::chrono::steady_clock;
  i64 each = count / rounds_ / threads_ + 1;
  for (i64 done = 0;;) {
    const Clock::time_point start = Clock::now();
    const i64 end = std::min(count, done + each * threads_);
    in_parallel(done, end, work);
    if (end == count) return;
    const double growth = kRound / (Clock::now() - start + Clock::duration(1));
    each = static_cast<i64>(static_cast<double>(each) * std::min(growth, kMostGrowth)) + 1;
    if (done != 0) polled_->poll_unless_updating();
    done = end;
  }
}

}  // namespace lastbit::cpu

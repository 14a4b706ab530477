// Cuts work into parts for threads, and into rounds between which it can be stopped.
#pragma once

#include <functional>

#include "lastbit/library.h"

namespace lastbit::cpu {

// The threads that pay for work that would take one about `nanoseconds`. Long work is done in
// rounds, between which the library, if there is one, is polled.
class ParallelFor {
 public:
  ParallelFor(double nanoseconds, Library* polled);

  int threads() const { return threads_; }
  // So many tasks keep the threads busy and the rounds short.
  i64 tasks_wanted() const;

  // work(begin, end) over [0, count), in the default floating-point mode. Runs inline if another
  // call has the threads.
  template <class Work>
  void run(i64 count, const Work& work) const {
    if (threads_ == 1 && rounds_ == 1) {
      work(0, count);
    } else {
      in_rounds(count, std::cref(work));
    }
  }

 private:
  void in_parallel(i64 begin, i64 end, const std::function<void(i64, i64)>& work) const;
  void in_rounds(i64 count, const std::function<void(i64, i64)>& work) const;

  int limit_;
  int threads_;
  i64 rounds_;  // if each were as long as the first
  Library* polled_;
};

}  // namespace lastbit::cpu

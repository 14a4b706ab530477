#include "runtime/backend.h"

#include <algorithm>
#include <atomic>
#include <future>

namespace lastbit {

void run_jobs(const Executable::Jobs& jobs, Library& library) {
  constexpr std::size_t kMostThreads = 8;  // a compiler may take a few hundred MB
  if (jobs.empty()) return;
  std::atomic<std::size_t> next = 0;
  const auto work = [&] {
    for (std::size_t k = next++; k < jobs.size(); k = next++) jobs[k]();
  };
  library.compute([&] {
    std::vector<std::future<void>> others;
    while (others.size() + 1 < std::min(jobs.size(), kMostThreads))
      others.push_back(std::async(work));
    work();
    for (auto& other : others) other.get();
  });
}

}  // namespace lastbit

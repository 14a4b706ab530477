#include "backends/cpu/process.h"

#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <mutex>
#include <span>
#include <sstream>
#include <string>
#include <vector>

#include "lastbit/lanes/format.h"

namespace lastbit::cpu {
namespace {

thread_local bool is_main = false;
thread_local bool is_known = false;  // asking takes two system calls

[[maybe_unused]] const int kAtFork = pthread_atfork(nullptr, nullptr, [] { is_known = false; });

// Not a std::thread, which takes no stack size, and whose first `free` reserves an arena of 64 MiB.
struct Probe {
  static void* wait(void* self) {
    auto& probe = *static_cast<Probe*>(self);
    probe.id = gettid();
    const std::scoped_lock lock(*probe.gate);
    return nullptr;
  }

  std::mutex* gate;
  pthread_t thread{};
  pid_t id = 0;
};

}  // namespace

bool is_main_thread() {
  if (!is_known) is_main = gettid() == getpid();
  is_known = true;
  return is_main;
}

bool started_by_fork() {
  constexpr u64 kForkedWithoutExec = 0x40;  // PF_FORKNOEXEC
  std::string line;
  std::getline(std::ifstream("/proc/self/stat"), line);
  std::istringstream fields(line.substr(line.rfind(')') + 1));
  std::string skipped;
  for (int field = 3; field < 9; ++field) fields >> skipped;
  u64 flags = 0;
  fields >> flags;
  return (flags & kForkedWithoutExec) != 0;
}

int count_startable_threads(int wanted, std::size_t stack_bytes) {
  std::mutex gate;
  std::vector<Probe> probes(wanted, Probe{&gate});
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  if (stack_bytes != 0) pthread_attr_setstacksize(&attributes, stack_bytes);
  int started = 0;
  {
    const std::scoped_lock lock(gate);
    while (started < wanted &&
           pthread_create(&probes[started].thread, &attributes, Probe::wait, &probes[started]) == 0)
      ++started;
  }
  pthread_attr_destroy(&attributes);
  for (const Probe& probe : std::span(probes).first(started)) {
    pthread_join(probe.thread, nullptr);
    // A joined thread counts against the limits until the kernel has removed it.
    while (tgkill(getpid(), probe.id, 0) == 0) sched_yield();
  }
  return started;
}

}  // namespace lastbit::cpu

#include "signals.h"

#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>

namespace lastbit::python {
namespace {

struct Held {
  int number;
  struct sigaction action{};  // the one to put back
  std::atomic<bool> has_come = false;
};

// Blocking a signal would not do: another thread would take it, and tell the interpreter.
std::array<Held, 3> held{{{SIGINT}, {SIGTERM}, {SIGALRM}}};
bool is_holding = false;

void note(int number) {
  for (Held& each : held) {
    if (each.number == number) each.has_come = true;
  }
}

// Python's own handlers are of this kind.
bool is_plain_handler(const struct sigaction& action) {
  return (action.sa_flags & SA_SIGINFO) == 0 && action.sa_handler != SIG_DFL &&
         action.sa_handler != SIG_IGN;
}

}  // namespace

HeldSignals::HeldSignals(bool wanted) : holds_(wanted && !is_holding && gettid() == getpid()) {
  if (!holds_) return;
  is_holding = true;
  for (Held& each : held) {
    sigaction(each.number, nullptr, &each.action);
    if (!is_plain_handler(each.action)) continue;
    struct sigaction noting = each.action;
    noting.sa_handler = note;
    sigaction(each.number, &noting, nullptr);
  }
}

HeldSignals::~HeldSignals() {
  if (!holds_) return;
  is_holding = false;
  for (Held& each : held) {
    if (!is_plain_handler(each.action)) continue;
    struct sigaction meanwhile{};
    sigaction(each.number, &each.action, &meanwhile);
    if (meanwhile.sa_handler != note) sigaction(each.number, &meanwhile, nullptr);
    if (each.has_come.exchange(false)) kill(getpid(), each.number);
  }
}

}  // namespace lastbit::python

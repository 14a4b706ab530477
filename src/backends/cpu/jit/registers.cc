#include "backends/cpu/jit/registers.h"

#include <algorithm>
#include <span>

namespace lastbit::cpu::jit {
namespace {

// Numbers the values so that two that are alive at once differ, lowest numbers first. Stores and
// invariants get -1.
std::vector<int> colours_of(const Loop& loop) {
  const auto count = static_cast<int>(loop.body.size());
  std::vector<int> last_use(count, -1);
  for (int k = 0; k < count; ++k) {
    for (const int value : std::span(loop.body[k].args).first(loop.body[k].arity))
      last_use[value] = k;
  }
  std::vector<int> colours(count, -1);
  std::vector<int> busy_until;  // by colour
  for (int k = 0; k < count; ++k) {
    const Code code = loop.body[k].code;
    if (is_invariant(loop.body[k]) || code == Code::store || code == Code::store_float16) continue;
    const auto free = std::ranges::find_if(busy_until, [k](int end) { return end <= k; });
    colours[k] = static_cast<int>(free - busy_until.begin());
    (free == busy_until.end() ? busy_until.emplace_back() : *free) = last_use[k];
  }
  return colours;
}

}  // namespace

Allocation::Allocation(const Loop& loop, int registers, int most_ways) : ways(most_ways) {
  using enum Place::Kind;
  const std::vector<int> colours = colours_of(loop);
  const int alive = std::ranges::max(colours) + 1;
  while (ways > 1 && ways * alive > registers) ways /= 2;
  stack_slots = std::max(alive - registers, 0);
  int next_register = ways * alive;

  for (auto at = loop.body.begin(); at != loop.body.end(); ++at) {
    const int colour = colours[at - loop.body.begin()];
    if (!is_invariant(*at)) {
      for (int way = 0; way < ways; ++way) {
        const int index = colour * ways + way;
        places_.push_back(colour < 0          ? Place{}
                          : index < registers ? Place{vector, index}
                                              : Place{stack, index - registers});
      }
      continue;
    }
    const auto same = std::find_if(loop.body.begin(), at, [&](const Instruction& other) {
      return other.code == at->code && other.detail == at->detail;
    });
    const Place place = same != at ? of(static_cast<int>(same - loop.body.begin()), 0)
                        : next_register < registers ? Place{vector, next_register++}
                        : at->code == Code::literal ? Place{literal}
                                                    : Place{stack, stack_slots++};
    places_.insert(places_.end(), ways, place);
  }
}

}  // namespace lastbit::cpu::jit

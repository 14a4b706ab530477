#include "backends/cpu/half_tables.h"

#include <array>
#include <atomic>
#include <memory>
#include <numeric>

#include "backends/cpu/map_executable.h"
#include "layout/plan.h"

namespace lastbit::cpu {
namespace {

using Entries = std::array<u16, 1 << 16>;

// No lock, which a fork could leave held: racing threads each fill a table, and one is kept.
std::array<std::array<std::atomic<const Entries*>, 2>, 256> tables;

}  // namespace

const u16* half_table(const Node& node) {
  auto& slot = tables[static_cast<int>(node.op)][node.dtype == DType::float16 ? 0 : 1];
  const Entries* known = slot;
  if (known != nullptr) return known->data();

  auto entries = std::make_unique<Entries>();
  std::iota(entries->begin(), entries->end(), u16{0});
  const View view(*entries);
  const std::array views = {&view, &view};
  MapExecutable(table_program(node)).run(Plan(view.shape, views, 1), {}, true);
  return slot.compare_exchange_strong(known, entries.get()) ? entries.release()->data()
                                                            : known->data();
}

}  // namespace lastbit::cpu

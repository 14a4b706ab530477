#include "backends/cpu/backend.h"

#include <limits>

#include "backends/cpu/estimate.h"
#include "backends/cpu/indexed.h"
#include "backends/cpu/map_executable.h"
#include "backends/cpu/rows.h"
#include "backends/cpu/thresholds.h"

namespace lastbit::cpu {
namespace {

class RowExecutable final : public Executable {
 public:
  explicit RowExecutable(const lastbit::Kernel& kernel) : schedule_(kernel), kernel_(kernel) {}

  void run(const Pass& pass, Library& library) const override {
    const Plan plan(pass.shape, pass.views, kernel_.input_count, pass.rows);
    const int fastest = plan.rows_lie_across() ? plan.row_rank() : 0;
    const double time = nanoseconds(schedule_.cost_with(pass.numbers), plan, fastest);
    compute(time, library, [&] {
      for (int k = kernel_.input_count; pass.outputs_are_fresh && k < std::ssize(pass.views); ++k) {
        if (!kernel_.operands[k].is_per_row) ask_for_huge_pages(plan, k);
      }
      run_rows(schedule_, plan, pass.numbers, ParallelFor(time, &library));
    });
  }

 private:
  RowSchedule schedule_;
  const lastbit::Kernel& kernel_;
};

class Cpu final : public Backend {
 public:
  Traits traits(Device /*device*/) const override {
    return {.most_operands = 768,  // or their buffers would crowd the cache
            .most_depth = std::numeric_limits<int>::max(),
            .runs_together = false,
            .compiles = false,
            .hoisted_bytes = thresholds().hoisted_bytes,
            .longest_row_bytes = thresholds().longest_row_bytes,
            .longest_row_across = thresholds().longest_row_across,
            .short_row = 8192,
            .least_long_rows = 1,
            .kept_cost = 1};
  }

  std::unique_ptr<Executable> compile(const lastbit::Kernel& kernel) const override {
    if (kernel.is_indexed()) return std::make_unique<IndexedExecutable>(kernel);
    if (kernel.has_rows) return std::make_unique<RowExecutable>(kernel);
    return std::make_unique<MapExecutable>(kernel.phases[0].body);
  }
};

}  // namespace

const Backend& backend() {
  static const Backend* const kBackend = new Cpu;
  return *kBackend;
}

}  // namespace lastbit::cpu

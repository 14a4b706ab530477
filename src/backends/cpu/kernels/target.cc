// Gathers this target's kernels.
#include "backends/cpu/target.h"

#include "backends/cpu/kernels/families.h"

namespace lastbit::cpu::LASTBIT_TARGET {

extern const Reducers kReducers;
extern const ChainKernels kChains;
extern const Casts kCasts;
extern const Movers kMovers;
extern const Packers kPackers;
extern constexpr Target kTarget = {kKernelsByOp, &kCasts,  &kMovers,
                                   &kReducers,   &kChains, &kPackers};

}  // namespace lastbit::cpu::LASTBIT_TARGET
